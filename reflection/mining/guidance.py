"""The agent's instructions, as hints: a condition that they mention is likelier, but still needs evidence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from memory.episodes.transcripts import text_of
from memory.search.bm25 import terms
from reflection.conditions.episodes import RatedEpisode
from reflection.lessons.words import NUMBER_WORDS

MAX_PASSAGES = 300
MAX_NUMBERS = 100

_NUMERALS = {terms(word)[0]: str(value) for word, value in NUMBER_WORDS.items()}
_NUMBER = re.compile(r"\b\d{1,9}\b")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NEGATING_PREFIX = re.compile(r"\b(un|non)(?=\w{5})", re.IGNORECASE)
_SPAN = re.compile(r"\b(\d{1,4})[ -](hour|day)", re.IGNORECASE)


class Guidance:
    def __init__(self, passages: Iterable[str]) -> None:
        texts = [_THOUSANDS.sub("", passage) for passage in passages if passage.strip()][:MAX_PASSAGES]
        self._passages = [_stems(text) | _stems(_NEGATING_PREFIX.sub("", text)) for text in texts]
        self.numbers = sorted({int(number) for text in texts for number in _NUMBER.findall(text)})[:MAX_NUMBERS]
        self.hours = [
            int(n) * (24 if unit.lower() == "day" else 1) for text in texts for n, unit in _SPAN.findall(text)
        ]

    @classmethod
    def from_instructions(cls, episodes: Sequence[RatedEpisode]) -> "Guidance":
        """Guidance from the lines of the most common system message."""
        openings = [message for episode in episodes for message in episode.messages[:1]]
        prompts = Counter(text_of(message) for message in openings if message.get("role") in ("system", "developer"))
        return cls(line for prompt, _ in prompts.most_common(1) for line in prompt.splitlines())

    def passages_with(self, cue: str) -> frozenset[int]:
        """The indexes of the passages that have every word of the cue. `|` separates a cue's alternatives."""
        ways = [way for words in cue.split("|") if (way := _stems(words))]
        return frozenset(place for place, stems in enumerate(self._passages) if any(way <= stems for way in ways))

    def about(self, tool: str, others: Iterable[str]) -> frozenset[int]:
        """The indexes of the passages that have a word of this tool's name that no other tool's name has."""
        own = _stems(tool).difference(*(_stems(other) for other in others if other != tool)) or _stems(tool)
        return frozenset(place for place, stems in enumerate(self._passages) if own & stems)


def _stems(text: str) -> set[str]:
    return {_NUMERALS.get(stem, stem) for stem in terms(text)}
