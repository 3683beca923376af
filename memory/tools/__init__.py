"""A project's tools: their catalogue, and whether each changes anything."""
