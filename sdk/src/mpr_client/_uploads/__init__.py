"""Sending decisions and episodes to the server, through a spool on disk while it is away."""
