"""Finding the tool that feedback is about, which may be one that was never called, or none."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from memory.episodes.symptoms import Kind
from memory.models import Fault, Feedback, ToolCall
from memory.tools.names import without_namespace
from reflection.lessons.claims import CONCESSION, Stance
from reflection.lessons.comparison import parse_lesson
from reflection.lessons.words import terms_in, topics_in
from reflection.reflectors.cases import Case

MANNER = re.compile(
    r"\b(?:tone|polite\w*|rude\w*|curt|courte\w+|friendl\w+|greet\w*|apolog\w+|empath\w+|sarcas\w+|jargon|emojis?"
    r"|language|verbose|concise|wordy|joke[sd]?|swear\w*|opinions?|thank\w*|sign(?:ed)?[- ]off|introduce\w*)\b",
    re.IGNORECASE,
)
LOOKING = re.compile(r"\b(?:look|find|found|fetch|retriev|search|list|read|check|quer|calculat)", re.IGNORECASE)
ARGUMENT_CHARACTERS = 500
LAST_CHANGE = 0.35
NARRATION_WEIGHT = 0.6
# What a tool needs before the words count as naming it, and before it is blamed at all.
NAMED = 0.5
BLAMED = 0.3


@dataclass(frozen=True)
class Blame:
    tool: str
    step: int | None
    why: str


def find_tool(case: Case, feedback: Feedback) -> Blame:
    """The tool that the author chose, or the pinned call. Else the one that the words and the symptoms point to."""
    text, step = feedback.words, feedback.step
    if feedback.tool:
        called = _call_at_fault(case, feedback.tool)
        return Blame(feedback.tool, step or (called.step if called else None), f"Its author chose {feedback.tool}.")
    if feedback.fault == Fault.WRONG_REPLY:
        return Blame("", step, "Its author finds fault with a reply, so it is about the conversation.")

    by_words = _scores_by_words(case, text)
    pinned = [call for call in case.calls if step is not None and step in (call.step, call.result_step)]
    if pinned and feedback.fault != Fault.MISSING_CALL:
        call = max(pinned, key=lambda call: (by_words.get(call.tool, 0), not case.effects.is_read_only(call.tool)))
        return Blame(call.tool, step, f"The feedback is pinned to a call of {call.tool}.")

    named = max(by_words.values(), default=0) >= NAMED
    by_episode = _scores_by_episode(case, text, step)
    scores = {name: by_words[name] + by_episode[name] for name in case.tools}
    changed = [call.tool for call in case.calls if call.tool in scores and not case.effects.is_read_only(call.tool)]
    if changed and step is None and not any(score >= 1 for name, score in by_words.items() if name not in changed):
        # What came before an episode's last change mostly prepared it, unless the words name another tool in full.
        scores[changed[-1]] += LAST_CHANGE
    if feedback.fault == Fault.MISSING_CALL:
        scores |= {call.tool: by_words.get(call.tool, 0) / 2 for call in case.calls}
    tool = max(scores, key=lambda name: scores[name], default="")
    elsewhere = feedback.fault not in (Fault.WRONG_CALL, Fault.MISSING_CALL) and (
        step is not None or MANNER.search(text)
    )
    if not tool or scores[tool] < BLAMED or (elsewhere and not named):
        return Blame("", step, "The feedback points to no tool, so it is taken to be about the conversation.")

    source = "The feedback's words point" if by_words[tool] >= by_episode[tool] else "The episode points"
    called = _call_at_fault(case, tool)
    why = f"{source} to {tool}{'' if called else ', which was not called'}."
    return Blame(tool, step or (called.step if called else None), why)


def _scores_by_words(case: Case, text: str) -> dict[str, float]:
    """Score each tool by the feedback's words: about 1 where they include its whole name. Rare words weigh more."""
    weights = _weights(text)
    neighbours = set(pairwise(terms_in(text)))
    names = {name: terms_in(without_namespace(name)) for name in case.tools}
    spread = Counter(term for terms in names.values() for term in set(terms))
    scores = {}
    for name, terms in names.items():
        rarity = {term: 1 / math.sqrt(spread[term]) for term in terms}
        if terms and not case.effects.is_read_only(name):
            rarity[terms[0]] *= 1.5
        score = sum(weights.get(term, 0) * value for term, value in rarity.items()) / (sum(rarity.values()) or 1)
        score += sum(0.15 if at else 0.1 for at, pair in enumerate(pairwise(terms)) if pair in neighbours)
        tool = case.tools[name]
        described = topics_in(" ".join([tool.description[:1000], *tool.argument_fields])).keys() - set(terms)
        score += min(0.3, 0.06 * sum(weights.get(term, 0) for term in described))
        if is_spelt_out := len(terms) > 1 and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
            score += 1.5
        if case.effects.is_read_only(name):
            # A look-up is mostly a precondition of some action, and its nouns are that action's too.
            score *= 0.7 if is_spelt_out or LOOKING.search(text) else 0.3
        scores[name] = score
    return scores


def _weights(text: str) -> dict[str, float]:
    """A weight for each term: less in narration than in an instruction, and none after "even if"."""
    parsed, weights = parse_lesson(text), dict[str, float]()
    for claim in parsed.claims:
        weight = NARRATION_WEIGHT if claim not in parsed.rules or claim.stance == Stance.WAIVES else 1
        weights |= {term: max(weight, weights.get(term, 0)) for term in terms_in(CONCESSION.sub("", claim.text))}
    return weights


def _scores_by_episode(case: Case, text: str, step: int | None) -> dict[str, float]:
    """Score each tool by the episode: whether it changed something, what its arguments say, and its symptoms."""
    scores = dict.fromkeys(case.tools, 0.0)
    changes = [call for call in case.calls if not case.effects.is_read_only(call.tool)]
    changers = {call.tool for call in changes}
    for name in changers & scores.keys():
        scores[name] += 0.3 if len(changers) == 1 else 0.2
    if following := next((call for call in changes if step is not None and call.step > step), None):
        scores[following.tool] = scores.get(following.tool, 0) + 0.1

    topics = topics_in(text).keys()
    for name in changers & scores.keys():
        arguments = " ".join(call.args_text[:ARGUMENT_CHARACTERS] for call in changes if call.tool == name)
        scores[name] += 0.1 * min(3, len(topics & topics_in(arguments[: 5 * ARGUMENT_CHARACTERS]).keys()))

    by_symptom: dict[str, float] = {}
    for rank, symptom in enumerate(case.symptoms):
        weight = 0.1 if case.effects.is_read_only(symptom.tool) else 0.2 if rank else 0.3
        if symptom.kind in (Kind.TOOL_ERROR, Kind.BLOCKED, Kind.WRONG_ARGUMENTS):
            weight += 0.1 * min(2, len(topics & topics_in(symptom.detail[:500]).keys()))
        by_symptom[symptom.tool] = max(weight, by_symptom.get(symptom.tool, 0))
    return {name: score + by_symptom.get(name, 0) for name, score in scores.items()}


def _call_at_fault(case: Case, tool: str) -> ToolCall | None:
    calls = [call for call in case.calls if call.tool == tool]
    step = next((symptom.step for symptom in case.symptoms if symptom.tool == tool and symptom.step), None)
    return next((call for call in calls if call.step == step), calls[-1] if calls else None)
