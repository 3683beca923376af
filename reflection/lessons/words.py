"""English stems, synonyms and number words for comparing lessons. None belongs to one domain."""

import re
from collections.abc import Mapping, Set
from functools import lru_cache

from memory.search import bm25

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}

IRREGULAR = dict(
    re.findall(
        r"(\w+):(\w+)",
        """bought:buy chose:choose chosen:choose found:find froze:freeze frozen:freeze gave:give given:give got:get
        gotten:get kept:keep left:leave made:make paid:pay ran:run said:say sent:send shown:show taken:take told:tell
        took:take went:go written:write wrote:write""",
    )
)
SYNONYMS = (
    "change update modify edit alter amend adjust modification",
    "get look fetch retrieve find lookup",
    "check verify validate verification",
    "send issue give grant offer",
    "transfer escalate handover",
    "delete remove erase drop",
    "pay payment",
    "approve approval authorise authorize authorisation authorization",
    "confirm confirmation consent",
    "disclose reveal share",
    "cancel cancellation",
)
# These say how binding a lesson is, or whom it is for, and not what it is about.
FUNCTION_WORDS = """
    not no never cannot without nor none neither only always must may might shall need require allow permit forbid
    forbidden prohibit able agent assistant bot customer user client caller any all each every some more less most
    least over under above below within after before first last up out off per also just even still already again ever
    once unless except until while because since however whatever whether regardless instead rather such same other own
    make sure ensure being having doing done don doesn didn isn aren wasn weren won shouldn mustn hasn haven about
    there where why use try take keep go limit maximum minimum exceed beyond ago old older longer correctly
    incorrectly mistakenly wrongly mistake wrong step hence therefore tool call possible fine okay ok avoid refuse deny
    decline eligible ineligible someone anyone anything something one single twice matter prior remember minute hour
    day week month year dollar percent younger fewer lower higher greater smaller larger shorter yet else nobody
"""
NEGATING_PREFIX = re.compile(
    r"\b(?:non[- ]?(?=[a-z]{4})|un(?!der|i[tfqov]|less|til)(?=[a-z]{2,}(?:ed|ble|id|wn|nt)\b))"
)
# The stemmer leaves "delivery" apart from "delivered", and "shipment" from "shipped".
NOUN_ENDING = re.compile(r"(?<=\w{4})(?:eri|ment)$")


def _stems(text: str) -> list[str]:
    return [NOUN_ENDING.sub("", stem) for stem in bm25.terms(text)]


_FUNCTION_TERMS = frozenset(_stems(" ".join([FUNCTION_WORDS, *NUMBER_WORDS])))
_CANONICAL = {term: _stems(group)[0] for group in SYNONYMS for term in _stems(group)}


@lru_cache(maxsize=50_000)
def term_of(word: str) -> str:
    """One stem for all forms and common synonyms of a word. Empty for a stop word."""
    stems = _stems(IRREGULAR.get(word, word))
    return _CANONICAL.get(stems[0], stems[0]) if stems else ""


def words_in(text: str) -> list[str]:
    """The text's words in lower case. `cancel_order` and `cancelOrder` are two words each."""
    return bm25.WORD.findall(bm25.CAMEL_HUMP.sub(" ", text).lower())


def terms_in(text: str) -> list[str]:
    return [term for word in words_in(text) if (term := term_of(word))]


@lru_cache(maxsize=20_000)
def topics_in(text: str) -> Mapping[str, str]:
    """A text's content terms, each with a word that it came from. `uninsured` gives the term of `insured`."""
    words = words_in(NEGATING_PREFIX.sub("", bm25.CAMEL_HUMP.sub(" ", text).lower()))
    topics = {term_of(word): word for word in words if not word[0].isdecimal()}
    return {term: word for term, word in topics.items() if term and term not in _FUNCTION_TERMS}


def dice(first: Set[str], second: Set[str]) -> float:
    """Dice's coefficient: 0 for sets that share nothing, and 1 for equal ones."""
    return 2 * len(first & second) / max(len(first) + len(second), 1)


def as_sentence(text: str) -> str:
    """The text with a capital and a full stop. A tool's name keeps its case."""
    text = text.strip(" ,;:")
    if not text:
        return ""
    start = text[0] if "_" in text.split()[0] else text[0].upper()
    return start + text[1:] + ("" if text.rstrip("\"”')").endswith((".", "!", "?", "…", "。")) else ".")
