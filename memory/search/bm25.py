"""Ranking by shared words, with BM25."""

import copy
import math
import re
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import Stemmer
from numpy.typing import NDArray

Weights = tuple[NDArray[np.intp], NDArray[np.float32]]

K1 = 1.2
B = 0.75
NO_POSTINGS = np.zeros((0, 2), dtype=np.intp)
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
STOP_WORDS = frozenset(
    WORD.findall(
        "a am an and are as at be been but by can could d did do does for from had has have he her hi hello his how i "
        "if in into is it its like ll m me my of on or our please re s she should so t than that the their them then "
        "there these they this those to us ve was we were what when which who will with would you your"
    )
)

_per_thread = threading.local()


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning. `cancel_order` and `cancelOrder` are two words."""
    if not hasattr(_per_thread, "stemmer"):
        _per_thread.stemmer = Stemmer.Stemmer("english")
    words = WORD.findall(CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", text)).lower())
    return list(_per_thread.stemmer.stemWords([word for word in words if word not in STOP_WORDS]))


class Bm25:
    """An index of texts, by row. It never changes, so threads can share it, and `changed` makes the next one."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._postings: dict[str, NDArray[np.intp]] = {}
        self._lengths = np.zeros(0, dtype=np.float32)
        self._live = np.zeros(0, dtype=np.bool_)
        self._change(texts, ())

    def changed(self, *, added: Sequence[str], removed: Sequence[int]) -> "Bm25":
        """A new index with these texts added as new rows and these rows removed. Only the added texts are read."""
        successor = copy.copy(self)
        successor._change(added, removed)
        return successor

    def scores(self, query: str) -> NDArray[np.float32]:
        """One score for each row, which is 0 where it shares no term with the query."""
        scores = np.zeros(len(self._live), dtype=np.float32)
        for term in sorted(self._postings.keys() & terms(query)):
            if term not in self._weights:
                self._weights[term] = self._weigh(term)
            rows, weights = self._weights[term]
            scores[rows] += weights
        return scores

    def _change(self, added: Sequence[str], removed: Sequence[int]) -> None:
        counts = [Counter(terms(text)) for text in added]
        postings = defaultdict(list)
        for row, count in enumerate(counts, len(self._live)):
            for term, frequency in count.items():
                postings[term].append((row, frequency))
        self._postings = self._postings | {
            term: np.concatenate([self._postings.get(term, NO_POSTINGS), new]) for term, new in postings.items()
        }
        self._lengths = np.append(self._lengths, np.array([count.total() for count in counts], dtype=np.float32))
        self._live = np.append(self._live, np.ones(len(added), dtype=np.bool_))
        self._live[list(removed)] = False
        self._size = int(self._live.sum())
        self._damping = K1 * (1 - B + B * self._lengths * self._size / max(float(self._lengths[self._live].sum()), 1))
        self._weights: dict[str, Weights] = {}

    def _weigh(self, term: str) -> Weights:
        posting = self._postings[term]
        rows, frequencies = posting[self._live[posting[:, 0]]].T
        rarity = math.log(1 + (self._size - len(rows) + 0.5) / (len(rows) + 0.5))
        weights = (rarity * frequencies * (K1 + 1) / (frequencies + self._damping[rows])).astype(np.float32)
        return rows.copy(), weights
