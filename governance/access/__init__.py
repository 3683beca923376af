"""Accounts, projects, members, roles and tokens."""
