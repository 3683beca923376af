"""Whether two lessons are the same, at odds, or about different things.

Similarity only says that they are about the same thing: "24 hours" is nearer to "48 hours" than to any paraphrase.
Numbers, negations and swapped words then decide, and whatever is left in doubt is called unsure.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from functools import lru_cache
from statistics import fmean

from django.utils.text import get_text_list

from reflection.lessons import vectors
from reflection.lessons.claims import Claim, Quantity, Stance, claim_of
from reflection.lessons.clauses import sentences_of
from reflection.lessons.words import as_sentence, dice, terms_in, topics_in, words_in

SAME_SCORE = 0.6
UNSURE_SCORE = 0.5
# The share of their topics at which two clauses count as one sentence, reworded or contradicted.
REWORDING_OVERLAP = 0.75
RELATED_WORDS = 0.55
MAX_CLAUSES = 60
LIMIT = re.compile(r"\b(?:window|limit|deadline|cap|maximum|minimum|within|than|over|under)\b")


class Likeness(StrEnum):
    """How one lesson relates to another, the closest first."""

    SAME = "same"
    NUMBER = "number"
    NEGATION = "negation"
    UNSURE = "unsure"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Comparison:
    likeness: Likeness
    score: float
    why: str
    is_verbatim: bool = False
    """The known lesson has every sentence of the new one, those that tell what happened included."""

    @property
    def is_conflict(self) -> bool:
        return self.likeness in (Likeness.NUMBER, Likeness.NEGATION)


@dataclass(frozen=True)
class ParsedLesson:
    claims: tuple[Claim, ...]

    @property
    def rules(self) -> list[Claim]:
        """The claims that say what should happen, or all if none does. Narration counts if it alone gives the limit."""
        rules = [claim for claim in self.claims if not claim.is_narration]
        if rules and not any(claim.quantities for claim in rules):
            rules += [claim for claim in self.claims if claim.quantities and LIMIT.search(claim.text)]
        return rules or list(self.claims)

    @property
    def text(self) -> str:
        return " ".join(claim.text for claim in self.claims)

    @property
    def topics(self) -> dict[str, str]:
        return _topics(self.claims)


@lru_cache(maxsize=8192)
def parse_lesson(lesson: str) -> ParsedLesson:
    return ParsedLesson(tuple(claim_of(as_sentence(each)) for each in sentences_of(lesson)[:MAX_CLAUSES]))


def compare(new: str, known: str, *, tool: str = "") -> Comparison:
    """Compare two lessons. They are the same where `known` says all that `new` does, even if it says more.

    The words of `tool` count for nothing, since all of a tool's lessons share them.
    """
    ours, theirs = parse_lesson(new), parse_lesson(known)
    if not ours.claims or not theirs.claims:
        return Comparison(Likeness.DIFFERENT, 0, "One of them says nothing.")
    repeated = {_wording(claim) for claim in theirs.claims}
    if all(_wording(claim) in repeated for claim in ours.rules):
        is_verbatim = all(_wording(claim) in repeated for claim in ours.claims)
        return Comparison(Likeness.SAME, 1, "They have the same words.", is_verbatim)

    common = frozenset(topics_in(tool))
    for claim in ours.rules:
        rewordings = [other for other in theirs.rules if _are_rewordings(claim, other, common)]
        clashes = [_clash(claim, rewording, 1) for rewording in rewordings]
        if clashes and all(clashes) and clashes[0]:
            return clashes[0]

    theirs = _part_about(ours, theirs, common)
    by_words = _word_score(ours, theirs, common)
    score = (by_words + vectors.cosine(ours.text, theirs.text)) / 2 if vectors.available() else by_words
    pairs = [(claim, _nearest(claim, theirs.rules)) for claim in ours.rules]
    if max(score, by_words) < UNSURE_SCORE:
        return Comparison(Likeness.DIFFERENT, score, "They are about different things.")
    shared = [f"“{word}”" for term, word in ours.topics.items() if term in theirs.topics and term not in common]
    both = f"Both speak of {get_text_list(shared[:4], 'and')}" if shared else "They are near in meaning"
    if score < SAME_SCORE:
        return Comparison(Likeness.UNSURE, score, f"{both}.")

    for claim, other in pairs:
        bears_on = _overlap(claim, other) >= 0.3 or claim.topics.keys() - common <= other.topics.keys()
        if bears_on and (clash := _clash(claim, other, score)):
            numbers = _changed_number(claim, other)
            if numbers is None and _swaps_words(claim, other):
                return Comparison(Likeness.UNSURE, score, f"{both}, but they pull different ways.")
            if numbers is None or not _states(theirs, numbers[0]):
                return clash
    if doubt := next(filter(None, (_reason_for_doubt(claim, other, theirs, common) for claim, other in pairs)), ""):
        return Comparison(Likeness.UNSURE, score, f"{both}, but {doubt}.")
    return Comparison(Likeness.SAME, score, f"{both}, and no number or negation sets them apart.")


def _topics(claims: Iterable[Claim]) -> dict[str, str]:
    return {term: word for claim in claims for term, word in claim.topics.items()}


def _wording(claim: Claim) -> str:
    symbols = "".join(character for character in claim.text if character in "<>=≤≥%$€£")
    return " ".join(words_in(claim.text)) + symbols


def _overlap(first: Claim, second: Claim) -> float:
    return dice(first.topics.keys(), second.topics.keys())


def _nearest(claim: Claim, others: Sequence[Claim]) -> Claim:
    return max(others, key=lambda other: _overlap(claim, other))


def _are_rewordings(claim: Claim, other: Claim, common: frozenset[str]) -> bool:
    """Whether one claim has the other's topics and few more, whatever their numbers and negations."""
    ours, theirs = claim.topics.keys() - common, other.topics.keys() - common
    return _overlap(claim, other) >= REWORDING_OVERLAP and (ours <= theirs or theirs <= ours)


def _part_about(ours: ParsedLesson, theirs: ParsedLesson, common: frozenset[str]) -> ParsedLesson:
    """The few claims of `theirs` that share most topics with `ours`."""
    wanted = ours.topics.keys() - common
    chosen = [_nearest(claim, theirs.rules) for claim in ours.rules]
    for _ in range(2):
        wanted -= _topics(chosen).keys()
        best = max(theirs.claims, key=lambda claim: len(wanted & claim.topics.keys()))
        if wanted & best.topics.keys():
            chosen.append(best)
    return ParsedLesson(tuple(claim for claim in theirs.claims if claim in chosen))


def _word_score(ours: ParsedLesson, theirs: ParsedLesson, common: frozenset[str]) -> float:
    """From 0 to 1: how much of each one's rule the other mentions."""
    given = _found(_topics(ours.rules), theirs.topics, common)
    known = _found(_topics(theirs.rules), ours.topics, common)
    numbers = [quantity for claim in ours.rules for quantity in claim.quantities]
    agreed = [1.0 for quantity in numbers if _states(theirs, quantity)]
    if not (found := given + known + agreed):
        return _overlap(ours.rules[0], theirs.rules[0])
    if given and known and min(given) == 1 and len(given) + bool(numbers) > 1:
        # A sentence that holds all of a lesson is not marked down for each further thing that it lists.
        return max(fmean(found), (1 + fmean(known)) / 2)
    return fmean(found)


def _found(topics: dict[str, str], among: dict[str, str], common: frozenset[str]) -> list[float]:
    """For each topic, 1 if it is among the others, or less for a related word."""
    spare = [word for term, word in among.items() if term not in topics][:40] if vectors.available() else []
    found = []
    for term, word in topics.items():
        if term not in common:
            nearness = 1.0 if term in among else max((vectors.cosine(word, other) for other in spare), default=0)
            found.append(nearness if nearness >= RELATED_WORDS else 0)
    return found


def _states(parsed: ParsedLesson, quantity: Quantity) -> bool:
    return any(each.restates(quantity) for claim in parsed.rules for each in claim.quantities)


def _clash(claim: Claim, other: Claim, score: float) -> Comparison | None:
    if numbers := _changed_number(claim, other):
        why = f"They differ in a number: {numbers[0]} against {numbers[1]}."
        return Comparison(Likeness.NUMBER, score, why)
    if claim.is_narration == other.is_narration and _is_opposite(claim, other):
        why = f"They differ in a negation: “{claim.text}” against “{other.text}”"
        return Comparison(Likeness.NEGATION, score, why)
    return None


def _changed_number(claim: Claim, other: Claim) -> tuple[Quantity, Quantity] | None:
    ours, theirs = claim.quantities, other.quantities
    for given in ours:
        mates = [known for known in theirs if known.counts & given.counts]
        if mates and all(known.value != given.value for known in mates):
            return given, mates[0]
    if sorted(each.value for each in ours) == sorted(each.value for each in theirs):
        # The same numbers may have changed places.
        in_order = list(claim.topics) == list(other.topics)
        return next(((a, b) for a, b in zip(ours, theirs, strict=True) if in_order and a.value != b.value), None)
    new = [each for each in ours if each.value not in {known.value for known in theirs}]
    old = [each for each in theirs if each.value not in {given.value for given in ours}]
    pairs = [(a, b) for a in new for b in old if a.unit == b.unit or not {a.unit, b.unit} & {"time"}]
    return max(pairs, key=lambda pair: pair[0].unit == pair[1].unit, default=None)


def _flips_a_condition(claim: Claim, other: Claim) -> bool:
    shared = (claim.topics.keys() & other.topics) - claim.waived - other.waived
    ours, theirs = claim.negated & shared, other.negated & shared
    if claim.direction * other.direction < 0 or (ours != theirs and not ours & theirs):
        return True
    if ours != theirs and list(claim.topics) == list(other.topics):
        return True
    if not claim.sequence or not other.sequence:
        return False
    (our_first, our_last), (their_first, their_last) = claim.sequence, other.sequence
    crossed = len(our_first & their_last) + len(our_last & their_first)
    return crossed > len(our_first & their_first) + len(our_last & their_last)


def _lifts_a_condition(claim: Claim, other: Claim) -> bool:
    binds = other.stance in (Stance.FORBIDS, Stance.RESTRICTS)
    return claim.stance == Stance.PERMITS and binds and bool(claim.waived & other.topics.keys() - other.waived)


def _is_opposite(claim: Claim, other: Claim) -> bool:
    """Whether the claims contradict each other. Two negations cancel: "never without X" agrees with "only with X"."""
    stances = {claim.stance, other.stance}
    if Stance.WAIVES in stances:
        return len(stances) == 2 and _overlap(claim, other) >= REWORDING_OVERLAP and Stance.FORBIDS not in stances
    if _lifts_a_condition(claim, other) or _lifts_a_condition(other, claim):
        return True
    flipped = _flips_a_condition(claim, other)
    if Stance.FORBIDS not in stances or len(stances) == 1:
        return flipped and claim.topics.keys() <= other.topics.keys()
    forbidding, allowing = (claim, other) if claim.stance == Stance.FORBIDS else (other, claim)
    if allowing.stance == Stance.RESTRICTS and (forbidding.direction > allowing.direction or forbidding.negated):
        return not flipped and _overlap(claim, other) == 1 and forbidding.negated == allowing.negated != frozenset()
    return not flipped


def _swaps_words(claim: Claim, other: Claim) -> bool:
    """Whether each speaks of something that the other does not."""
    return bool(claim.topics.keys() - other.topics.keys()) and bool(other.topics.keys() - claim.topics.keys())


def _reason_for_doubt(claim: Claim, other: Claim, theirs: ParsedLesson, common: frozenset[str]) -> str:
    """Why a claim that resembles another may still teach something new, or ""."""
    if new := [quantity for quantity in claim.quantities if not _states(theirs, quantity)]:
        return f"only one gives the number {new[0]}"
    topics = claim.topics.keys() - common
    added = [claim.topics[term] for term in claim.topics if term in topics and term not in theirs.topics]
    if claim.has_exception and added and not any(each.has_exception or each.negated for each in theirs.rules):
        return "only one makes an exception"
    if added and other.quantities and not claim.quantities:
        return f"only one gives the number {other.quantities[0]}"
    if added and claim.sequence and other.sequence and not claim.sequence[0] & other.sequence[0]:
        return "they put different things first"
    if Stance.FORBIDS not in {claim.stance} ^ {other.stance} and _flips_a_condition(claim, other):
        return "their conditions pull different ways"
    if {claim.stance, other.stance} in ({Stance.FORBIDS, Stance.PERMITS}, {Stance.FORBIDS, Stance.WAIVES}):
        limited = claim.negated or other.negated or claim.direction or other.direction
        if not limited or Stance.WAIVES in (claim.stance, other.stance):
            return "one forbids and the other allows"
    same_frame = SequenceMatcher(None, terms_in(claim.text), terms_in(other.text), autojunk=False).ratio() >= 0.7
    if added and (same_frame or len(added) == len(topics)):
        return f"only one speaks of “{added[0]}”"
    # In another language, the word that was left out may be a negation.
    dropped = [word for term, word in other.topics.items() if term not in claim.topics and term not in common]
    if dropped and same_frame:
        return f"only one speaks of “{dropped[0]}”"
    return ""
