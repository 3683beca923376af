"""The sentences of the agent's written policy that bear on a text."""

from functools import lru_cache

from memory.search.bm25 import Bm25
from reflection.lessons.clauses import sentences_of
from reflection.lessons.words import topics_in


def nearest_passages(policy: str, text: str, count: int) -> list[str]:
    """The policy's sentences that come nearest to the text, best first. Each shares at least two topics with it."""
    sentences, index = _index_of(policy)
    topics, scores = topics_in(text).keys(), index.scores(text)
    best = [sentences[row] for row in (-scores).argsort(kind="stable")[: count * 2]]
    return [sentence for sentence in best if len(topics & topics_in(sentence).keys()) >= 2][:count]


@lru_cache(maxsize=8)
def _index_of(policy: str) -> tuple[list[str], Bm25]:
    sentences = [each for each in dict.fromkeys(sentences_of(policy)) if not each.startswith("#")]
    return sentences, Bm25(sentences)
