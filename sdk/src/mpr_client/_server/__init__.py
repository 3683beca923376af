"""The requests that a client makes of a server."""
