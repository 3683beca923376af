"""The words, numbers and times of day in a lesson, and the credit that a condition earns by accounting for them.

Credit is in nats, and only ranks hypotheses. What a condition must allow or deny comes from the evidence alone.
"""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from memory.search.bm25 import terms
from reflection.conditions.field_names import name_in_words
from reflection.lessons.words import NUMBER_WORDS
from reflection.synthesis.units import Unit, unit_named

Credit = dict[str, float]
"""For each of the lesson's words and numbers that a term or an atom matches, the weight of the match."""

MAX_CHARACTERS = 8000
MAX_NUMBERS = 12
NAME_CREDIT = 2.6
NUMBER_CREDIT = 3.2
TOOL_WORD_SHARE = 0.4
"""The share of credit for a word of the tool's own name, which any lesson about it uses."""

_NUMERALS = NUMBER_WORDS | {"hundred": 100, "thousand": 1000, "dozen": 12}
_NUMERALS |= {"single": 1, "once": 1, "twice": 2, "third": 3, "fourth": 4}
_MULTIPLES = {"k": 1000, "grand": 1000, "hundred": 100, "thousand": 1000, "m": 10**6, "million": 10**6}
_CLOCK = re.compile(
    r"(?<![\w:-])([01]?\d|2[0-4])(?:(?:[:h]|\.(?=\d\d\s?[ap]m))([0-5]\d)(?::\d\d)?\s?([ap]m)?|\s?([ap]m))\b"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d\S*")
_NUMBER = re.compile(
    rf"(?:(?<![\w#.])(?<![a-z]-)(-?\d{{1,3}}(?:[,. ']\d{{3}})+(?:[.,]\d\d?)?(?!\d)|\d{{1,12}}(?:[.,]\d{{1,6}})?(?!\d))"
    rf"|\b({'|'.join(_NUMERALS)}|half an?|half|an?)\b)(?=[ -]?(%|[a-z]+)?(?: ([a-z]+))?)"
)
_TENS = "|".join(word for word, value in NUMBER_WORDS.items() if value >= 20)
_COMPOUND = re.compile(rf"\b({_TENS})[ -](one|two|three|four|five|six|seven|eight|nine)\b")
_RATE = re.compile(r" ?[a-z]* ?(/|x\b|times\b|per\b|a\b|each\b)")
_TOKEN = re.compile(r"--?[A-Za-z][\w-]*|[\w./@*~][\w./@*~-]*[\w/*]|\w")
_NEGATING_PREFIX = re.compile(r"\b(?:un|non|in|over|re)(?=\w{4})")


class Number(NamedTuple):
    token: str
    value: float
    unit: Unit | None
    credit: float
    is_rate: bool = False
    """Whether it is so much of one thing for each of another, as in "15 mg per kg"."""


class Mentions:
    def __init__(self, words: str, tool: str) -> None:
        self.text = words[:MAX_CHARACTERS].replace(tool, name_in_words(tool))
        lower = self.text.lower()
        self._stems = dict.fromkeys(stem for stem in terms(self.text) if not stem[0].isdigit())
        self._roots = {
            root: stem for stem in self._stems if (root := _NEGATING_PREFIX.sub("", stem)) not in self._stems
        }
        self._tool_stems = set(terms(tool))
        self._matches: dict[str, tuple[str, float] | None] = {}
        self.tokens = list(dict.fromkeys(_TOKEN.findall(self.text)))
        """As they were written, flags and paths whole."""
        self.clock = {f"#{found[0]}": _minute_of_day(found) for found in _CLOCK.finditer(lower)}
        numbers = _numbers(_CLOCK.sub(" ", _DATE.sub(" ", lower)))
        self.numbers = sorted(dict.fromkeys(numbers), key=lambda number: -number.credit)[:MAX_NUMBERS]

    def of_name(self, name: str, weight: float = NAME_CREDIT) -> Credit:
        """The credit for a field's or a tool's name, if the lesson has any of its words."""
        stems = list(dict.fromkeys(terms(name)))
        found = [match for stem in stems if (match := self._match(stem))]
        if not found:
            return {}
        each = weight * (0.7 + 0.3 * len(found) / len(stems) + 0.35 * (len(found) - 1)) / len(found)
        return {token: each * quality for token, quality in found}

    def of_value(self, value: str, weight: float = NAME_CREDIT) -> Credit:
        """The credit for a value, if the lesson has at least half of its words."""
        stems = list(dict.fromkeys(terms(value)))
        found = [match for stem in stems if (match := self._match(stem))]
        if not stems or 2 * len(found) < len(stems):
            return {value.lower(): weight} if len(value) > 1 and value.isupper() and value in self.tokens else {}
        return {token: weight * quality / len(stems) for token, quality in found}

    def of_count(self, *values: int) -> Credit:
        """The credit for a count, where the lesson has one of these numbers without a unit."""
        return {number.token: number.credit for number in self.numbers if number.value in values and not number.unit}

    def of_cue(self, words: str, weight: float) -> Credit:
        """The credit for a kind of condition, if the lesson has any of these cue words."""
        return {f"({words})": weight} if any(stem in self._stems for stem in terms(words)) else {}

    def listed_with(self, known: Iterable[str]) -> list[str]:
        """The tokens that stand in a list with a known one, as TRUNCATE does in "no DROP or TRUNCATE"."""
        lists: list[list[str]] = []
        end, awaited = 0, False
        for found in _TOKEN.finditer(self.text):
            gap, end = self.text[end : found.start()], found.end()
            if found[0].lower() in ("or", "nor", "and"):
                awaited = True
            elif terms(found[0]) or found[0].startswith("-"):
                if not lists or "." in gap or not (awaited or "," in gap):
                    lists.append([])
                lists[-1] += found[0].split("/") if re.fullmatch(r"\w+(/\w+)+", found[0]) else [found[0]]
                awaited = False
            elif found[0].lower() not in ("a", "an", "the"):
                lists.append([])
                awaited = False
        lower = {token.lower() for token in known}
        touched = [tokens for tokens in lists if len(tokens) > 1 and not lower.isdisjoint(map(str.lower, tokens))]
        return list(dict.fromkeys(token for tokens in touched for token in tokens))

    def _match(self, stem: str) -> tuple[str, float] | None:
        if stem not in self._matches:
            likeness = {token: _likeness(stem, token) for token in self._stems}
            likeness |= {token: max(0.8, likeness[token]) for root, token in self._roots.items() if root == stem}
            token = max(likeness, key=likeness.__getitem__, default="")
            share = TOOL_WORD_SHARE if stem in self._tool_stems else 1.0
            self._matches[stem] = (token, share * likeness[token]) if likeness.get(token) else None
        return self._matches[stem]


def merged(*credits: Credit) -> Credit:
    """The best weight for each word, so that a word counts once however many atoms match it."""
    best: Credit = {}
    for credit in credits:
        for token, weight in credit.items():
            if weight > best.get(token, 0.0):
                best[token] = weight
    return best


def quote_key(token: str) -> str:
    """The credit key for a number that quotes a value in the faulted call, as opposed to giving a limit."""
    return f"={token}"


def scaled(credit: Credit, share: float) -> Credit:
    return {token: share * weight for token, weight in credit.items()}


def _likeness(stem: str, token: str) -> float:
    """1 for the same stem, less for an abbreviation or a typo, and otherwise 0."""
    if stem == token:
        return 1.0
    shorter, longer = sorted((stem, token), key=len)
    if len(shorter) < 3 or shorter[0] != longer[0]:
        return 0.0
    if longer.startswith(shorter):
        return 0.8 if len(shorter) > 3 else 0.6
    if len(longer) > 4 and (sorted(stem) == sorted(token) or SequenceMatcher(None, stem, token).ratio() >= 0.82):
        return 0.7
    letters = iter(longer)
    is_contraction = not set(shorter[1:]) & set("aeiou") and all(letter in letters for letter in shorter)
    return 0.5 if is_contraction else 0.0


def _minute_of_day(found: re.Match[str]) -> int:
    hour, half = int(found[1]), found[3] or found[4]
    return 60 * (hour % 12 + 12 * (half == "pm") if half else hour) + int(found[2] or 0)


def _numbers(text: str) -> Iterator[Number]:
    text = _COMPOUND.sub(lambda found: str(_NUMERALS[found[1]] + _NUMERALS[found[2]]), text)
    for found in _NUMBER.finditer(text):
        if found[2] in _MULTIPLES and _NUMBER.match(
            text[: found.start()].rstrip().rpartition(" ")[2].removeprefix("a")
        ):
            continue
        digits, word, following = found[1], found[2], [each for each in found.groups()[2:] if each]
        multiple = _MULTIPLES.get(following[0], 1) if following else 1
        unit = unit_named(following[0]) if following else None
        if not unit and len(following) > 1 and word not in ("a", "an") and len(following[1]) > 3:
            unit = unit_named(following[1])  # As in "3 business days".
        if digits:
            values, credit = _values_of(digits), NUMBER_CREDIT
        elif word in _NUMERALS:
            # "One" is as often a pronoun.
            values, credit = [_NUMERALS[word]], NUMBER_CREDIT * (0.5 if _NUMERALS[word] == 1 and not unit else 0.9)
        elif word.startswith("half"):
            values, credit = [0.5], NUMBER_CREDIT * 0.9
        elif unit and following[0] != "second":
            values, credit = [1], NUMBER_CREDIT * 0.6
        else:
            continue
        is_rate = bool(_RATE.match(text, found.end()))
        for value in values:
            yield Number(f"#{values[0] * multiple:g}", value * multiple, unit, credit, is_rate)
            if following[:1] == ["m"]:
                yield Number(f"#{values[0] * multiple:g}", value, unit_named("minute"), credit)


def _values_of(digits: str) -> list[float]:
    """ "7.500" is seven and a half, or seven thousand five hundred."""
    integer, fraction = digits, ""
    if found := re.fullmatch(r"(.*)[.,](\d\d?|\d{4,})", digits):
        integer, fraction = found.groups()
    grouped = float(re.sub(r"[^\d-]", "", integer) + "." + fraction)
    return [float(digits), grouped] if re.fullmatch(r"\d+\.\d{3}", digits) else [grouped]
