"""Episodes, feedback, uploads and live traces coming in, and their erasure."""
