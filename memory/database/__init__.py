"""Database helpers: the project's lock, fast inserts, and removing what SQLite keeps of erased rows."""
