"""Proposals, their reviews, and publishing the approved ones."""
