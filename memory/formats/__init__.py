"""Bytes into values: text, JSON, JSON streams, times and tables."""
