"""Checking and recording an episode's calls, and asking a person about those that are held."""
