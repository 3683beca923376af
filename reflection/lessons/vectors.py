"""Cached sentence vectors, so that comparing again under the project's lock is quick."""

from functools import lru_cache

from memory.search import embeddings
from memory.search.embeddings import Vectors


def load() -> None:
    """Fetch the model if need be. Nothing else here waits for a download."""
    embeddings.embed([])


def available() -> bool:
    return embeddings.embed([], download=False) is not None


@lru_cache(maxsize=8192)
def vector_of(text: str) -> Vectors:
    """The text's unit vector. Call it only where `available()` is true."""
    vectors = embeddings.embed([text], download=False)
    assert vectors is not None
    return vectors.reshape(-1)


def cosine(first: str, second: str) -> float:
    return float(vector_of(first) @ vector_of(second))
