"""Parsing a sentence for what similarity misses: its numbers, its stance and its negated conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import takewhile

from reflection.lessons.clauses import is_narration
from reflection.lessons.words import NEGATING_PREFIX, NUMBER_WORDS, term_of, topics_in, words_in

_WORDS = "|".join(NUMBER_WORDS)
NEXT_WORDS_CHARACTERS = 60
QUANTITY = re.compile(
    rf"(?P<currency>[$€£¥] ?)?(?<![\w.])(?<!no )(?P<number>\d[\d,]{{0,20}}(?:\.\d{{1,9}})?(?::\d\d)?"
    rf"|(?:{_WORDS})(?:[- ](?:{_WORDS}|hundred|thousand))*\b(?! of\b)|\b(?:twice|single|half)\b"
    r"|\bonce\b(?=[.,]|$| (?:per|a|an|only|each)\b)|\ban?(?= (?:hour|day|week|month|year)\b))"
    r"(?=[- ]?(?P<unit>%|[a-z]+)?)",
    re.IGNORECASE,
)
MULTIPLES = {"once": 1, "single": 1, "a": 1, "an": 1, "twice": 2, "half": 0.5}
MINUTES = {"minut": 1, "min": 1, "hour": 60, "hr": 60, "h": 60, "day": 1440, "week": 10_080, "month": 43_200}
MINUTES["year"] = 12 * MINUTES["month"]
MONEY = {"dollar", "usd", "euro", "eur", "pound", "gbp"}

FORBIDS = re.compile(
    r"^(?:please )?(?:never|do not|don't|no|nobody|avoid|refuse|decline|deny|reject|stop)\b"
    r"|, (?:then )?(?:never|do not|don't|refuse|decline|deny|reject)\b"
    r"|\b(?:must|should|may|shall|can|will)(?: not| never)\b|\b(?:cannot|can't|mustn't|shouldn't|won't)\b"
    r"|\b(?:not|never|n't|no longer) (?:be )?(?:allowed|permitted|eligible|possible|entitled|qualify|\w+able)\b"
    r"|\b(?:is|are) (?:forbidden|prohibited|ineligible|never|non-?\w+able)\b"
)
WAIVES = re.compile(
    r"\bno\b[^,.;]{0,60}\b(?:needed|required|necessary)\b|\bno need\b|\bneed(?:s)? no\b|\brequires? no\b|\boptional\b"
    r"|(?:\bnot|n't|\bnever|\bno longer) (?:be )?(?:need|require|necessary|have to|depend)\w*|\bneed not\b"
)
RESTRICTS = re.compile(
    r"\b(?:only|at most|up to|limit(?:ed)?|maximum|capped|requires?|required|needs?|needed|must|before|first)\b"
)
CONCESSION = re.compile(r",? \b(?:even (?:if|when|though)|whatever|regardless|no matter|whether or not)\b[^,.;:]*")
EXCEPTION = re.compile(r"\b(?:unless|except|exception|exempt|apart from|other than)\b")
NEGATOR = re.compile(r"(?:\b(?:no longer|not|no|nobody|none|never|without|lacks?|lacking|unless|except|until)|n't)\b")
ABOVE = re.compile(
    r"\b(?:(?:more|older|longer|greater|larger|higher|later) than|over|above|after|beyond|exceed\w*|past|at least)"
    r" \D{0,12}#|#\D{0,12} or (?:more|older|longer|above)"
)
BELOW = re.compile(
    r"\b(?:(?:less|fewer|younger|shorter|smaller|lower|earlier) than|under|below|within|up to|at most|only|last|first)"
    r" \D{0,12}#|#\D{0,12} or (?:less|fewer|under)"
)
SEQUENCE = re.compile(r"\b(before|after)\b")


class Stance(Enum):
    FORBIDS = "forbids"
    RESTRICTS = "restricts"
    PERMITS = "permits"
    WAIVES = "waives"


@dataclass(frozen=True)
class Quantity:
    value: float
    unit: str
    words: str
    """As it was written, without its unit."""
    unit_word: str
    counts: frozenset[str] = frozenset()
    """The topics just after a plain number: "one travel voucher" counts vouchers."""

    def restates(self, other: "Quantity") -> bool:
        return self.value == other.value and not (self.counts and other.counts and self.counts.isdisjoint(other.counts))

    def __str__(self) -> str:
        return f"{self.words}{'' if self.unit_word in ('', '%') else ' '}{self.unit_word}"


@dataclass(frozen=True)
class Claim:
    text: str
    is_narration: bool
    topics: Mapping[str, str]
    quantities: tuple[Quantity, ...]
    stance: Stance
    negated: frozenset[str]
    """The topics of the conditions that must not hold."""
    waived: frozenset[str]
    """The topics that are said not to matter."""
    direction: int
    """1 where it speaks of more than its number, and -1 of less."""
    sequence: tuple[frozenset[str], frozenset[str]] | None
    """The topics of what comes earlier, and of what comes later."""
    has_exception: bool


def claim_of(sentence: str) -> Claim:
    text = sentence.lower()
    main = re.sub(r"\bnot? more than\b", "at most", CONCESSION.sub("", text))
    stance = _stance(main)
    counted = QUANTITY.sub("#", main)
    return Claim(
        text=sentence,
        is_narration=is_narration(sentence),
        topics=topics_in(sentence),
        quantities=tuple(map(_quantity, QUANTITY.finditer(sentence))),
        stance=stance,
        negated=_negated(WAIVES.sub(",", FORBIDS.sub(",", main))),
        waived=frozenset(topics_in(text).keys() - topics_in(main).keys()),
        direction=1 if ABOVE.search(counted) else -bool(BELOW.search(counted)),
        sequence=None if "#" in counted else _sequence(main),
        has_exception=EXCEPTION.search(text) is not None,
    )


def _stance(text: str) -> Stance:
    if WAIVES.search(text):
        return Stance.WAIVES
    if FORBIDS.search(text):
        return Stance.FORBIDS
    return Stance.RESTRICTS if RESTRICTS.search(text) else Stance.PERMITS


def _negated(text: str) -> frozenset[str]:
    """The negated topics. A negator covers the next two, and stops at a comma or an `and`."""
    negated = {term_of(words_in(text[match.end() :])[0]) for match in NEGATING_PREFIX.finditer(text)}
    for match in NEGATOR.finditer(text):
        reach = re.split(r"[,.;:]| (?:and|but|must|should|can|may) ", text[match.end() :])[0]
        negated ^= set(list(topics_in(reach))[:2])
    return frozenset(negated)


def _sequence(text: str) -> tuple[frozenset[str], frozenset[str]] | None:
    parts = SEQUENCE.split(text)
    if len(parts) != 3:
        return None
    main, word, other = parts
    if not main.strip():
        other, _, main = other.partition(",")
    earlier, later = (main, other) if word == "before" else (other, main)
    return frozenset(topics_in(earlier)), frozenset(topics_in(later))


def _quantity(match: re.Match[str]) -> Quantity:
    value, unit_word = _value(match["number"].lower()), match["unit"] or ""
    unit = "%" if unit_word in ("%", "percent") else term_of(unit_word.lower())
    written = match[0].rstrip(",")
    if match["currency"] or unit in MONEY:
        return Quantity(value, "money", written, "" if match["currency"] else unit_word)
    if unit in MINUTES:
        return Quantity(value * MINUTES[unit], "time", written, unit_word)
    rest = match.string[match.end() : match.end() + NEXT_WORDS_CHARACTERS]
    following = takewhile(term_of, words_in(re.split(r"[,.;:]", rest)[0])[:2])
    counts = frozenset(topics_in(" ".join(following)) if unit not in ("%", "k") else ())
    return Quantity(value * 1000 if unit == "k" else value, unit, written, unit_word if unit else "", counts)


def _value(number: str) -> float:
    if number[0].isdigit():
        return float(number.replace(",", "").replace(":", "" if "." in number else "."))
    total = 0.0
    for word in re.split("[- ]", number):
        scale = {"hundred": 100, "thousand": 1000}.get(word)
        total = total * scale if scale else total + MULTIPLES.get(word, NUMBER_WORDS.get(word, 0))
    return total
