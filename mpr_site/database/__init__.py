"""Upgrading, backing up and restoring the database."""
