"""A project's rules in the agent: the bundle, its cache, search, and their text for a prompt."""
