"""Episodes: their common shape, their storage and counts, and what their transcripts show."""
