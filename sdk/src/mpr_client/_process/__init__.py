"""What a client needs of its process: threads, private files, and hooks for fork and exit."""
