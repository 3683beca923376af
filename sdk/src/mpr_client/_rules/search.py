"""BM25 over a bundle's rules, for when the server cannot search."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from mpr_client._rules.advice import Rule, tools_of

SATURATION = 1.2
LENGTH_WEIGHT = 0.75

# Compiled at its first use, since its ranges are slow to compile and `mpr-hook` imports this for every event.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+"
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ications?|ations?|ions?|y?ings?|ie[sd]|e[sd]|(?<!s)s|e|y|yed|ys)$")
_DOUBLED = re.compile(r"([^\W\d])\1$")
_COMMON = re.compile(r"an?|and|are|be|for|i|i[fnst]|m[ey]|o[fnr]|that|the|this|to|with|you")


class SearchIndex:
    def __init__(self, rules: Sequence[Rule]) -> None:
        documents = {
            rule.id: Counter(_terms(" ".join([*tools_of(rule), rule.title, *rule.spec.values()]))) for rule in rules
        }
        average_length = sum(document.total() for document in documents.values()) / max(len(documents), 1) or 1
        self._size = len(documents)
        self._weights: dict[str, dict[int, float]] = defaultdict(dict)
        for rule_id, document in documents.items():
            damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * document.total() / average_length)
            for term, count in document.items():
                self._weights[term][rule_id] = count / (count + damping)

    def scores(self, query: str) -> dict[int, float]:
        """By id, for the rules that share a term with the query."""
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(_terms(query)):
            weights = self._weights.get(term, {})
            rarity = math.log(1 + (self._size - len(weights) + 0.5) / (len(weights) + 0.5))
            for rule_id, weight in weights.items():
                scores[rule_id] += rarity * weight
        return scores


def _terms(text: str) -> list[str]:
    """Words without their endings, so that "cancelled" and "cancellation" both find "cancel"."""
    words = re.findall(_WORD, _CAMEL_HUMP.sub(" ", text).casefold())
    return [_DOUBLED.sub(r"\1", _ENDING.sub("", word)) for word in words if not _COMMON.fullmatch(word)]
