"""Ranks the conditions that fit a lesson, and picks the call to ask about."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from governance.constraints.fields import check_fields
from governance.review.drafts import MESSAGE_CHARACTERS
from memory.errors import RefusedError
from memory.models import Tool
from memory.text import excerpt
from reflection.conditions.call_sets import union
from reflection.synthesis import edits
from reflection.synthesis.cases import Evidence
from reflection.synthesis.grammar import Grammar
from reflection.synthesis.hypotheses import Rival, VersionSpace
from reflection.synthesis.lessons import Candidate, Drafts, Lesson, Synthesis
from reflection.synthesis.mentions import Mentions
from reflection.synthesis.programs import compiled
from reflection.synthesis.questions import inquire
from reflection.synthesis.revisions import revisions_of
from reflection.synthesis.vocabulary import Vocabulary

MAX_CANDIDATES = 5
CANDIDATE_MARGIN = 4.0
"""How far behind the first a candidate may be, in nats."""
MAX_BLIND_ANSWERS = 6
"""How many questions are put while there is nothing to offer."""
DRAFT_LEAD = 3.0
"""A model has read the lesson, where the search has only matched its words."""
UNFAULTED_WORDS = 80
"""A longer text names so many fields that, with no wrong call to go by, some condition always seems to be in it."""
UNFAULTED_CREDIT = 5.0
"""The credit that a condition needs where no call is known to be wrong: more than one word can give."""
UNSETTLED = "No call is left to ask about, but the evidence does not settle it."


def synthesise(lesson: Lesson, drafts: Drafts = ()) -> Synthesis:
    """The candidates that fit the evidence and the examples, and the call on which their rivals differ most."""
    evidence, mentions = Evidence(lesson), Mentions(lesson.words, lesson.tool)
    tools = {tool.name: tool for tool in lesson.project.tools.all()}
    vocabulary = Vocabulary(evidence, mentions, tools)
    seeds = revisions_of(lesson.current, evidence, mentions, vocabulary) if lesson.current else []
    space = VersionSpace(evidence, seeds[0].holds if seeds else None)
    rivals = space.search(Grammar(evidence, mentions, vocabulary).atoms(), seeds)
    declined = bool(drafts) and not drafts[-1]["require"]
    drafted = _drafted([] if declined else drafts, evidence, space, rivals[0].score if rivals else 0.0)
    repeated = {rival.require for rival in drafted}
    rivals = drafted + [rival for rival in rivals if rival.atoms[1:] or rival.require not in repeated]
    rivals.sort(key=lambda rival: -round(rival.score, 6))
    rivals = list(dropwhile(lambda rival: not _is_valid(rival, lesson.scope, tools), rivals))

    is_diffuse = not evidence.wrong and len(lesson.words.split()) > UNFAULTED_WORDS
    offered = list(_offered(rivals, evidence, tools, doubtful=declined or is_diffuse))
    if not offered and (declined or not rivals or not evidence.wrong):
        return Synthesis(note=_why_nothing(lesson, evidence, declined=declined))
    leader = offered[0] if offered else rivals[0]
    inquiry = inquire(rivals, leader, evidence, space)
    if not offered and inquiry.settled:
        offered = list(_offered(rivals, evidence, tools, enough=0))
    if not offered:
        note = f"Nothing that the lesson mentions sets the wrong {lesson.tool} call apart from the right ones."
        may_ask = evidence.answers.bit_count() < MAX_BLIND_ANSWERS
        return Synthesis(question=inquiry.question if may_ask else None, note=note)

    stopped = evidence.stopped_by(leader.require)
    settled = inquiry.settled and all(fault & stopped for fault in evidence.faults if not lesson.current)
    return Synthesis(
        candidates=[_candidate(rival, lesson.tool) for rival in offered[: 1 if settled else None]],
        question=inquiry.question,
        settled=settled,
        note="" if settled or inquiry.question else UNSETTLED,
        examples=evidence.recorded_examples(stopped),
        suspects=evidence.episode_ids(evidence.passed & stopped) + evidence.overruled,
    )


def _drafted(drafts: Drafts, evidence: Evidence, space: VersionSpace, best: float) -> list[Rival]:
    """The model's drafts that fit, the best first. The best leads the search's rivals."""
    fitting: dict[str, Rival] = {}
    for draft in reversed([draft for draft in drafts if draft["require"]]):
        excused = union(bit for bit, case in evidence.cases.items() if case.episode in draft["suspects"])
        atom = edits.given(draft["require"], evidence)
        rival = Rival(((atom,),), 0.0, "model", draft["message"], excused | evidence.outdated_by(draft["outdated"]))
        stops_most = 2 * (evidence.passed & ~atom.holds).bit_count() > max(4, evidence.passed.bit_count())
        if (weighed := space.weigh(rival)) and (excused or not stops_most):
            fitting.setdefault(atom.cel, replace(weighed, score=weighed.score - len(fitting)))
    ranked = sorted(fitting.values(), key=lambda rival: -rival.score)
    lift = best + DRAFT_LEAD - ranked[0].score if ranked else 0.0
    return [replace(rival, score=rival.score + lift, cost=-lift) for rival in ranked]


def _offered(
    rivals: list[Rival], evidence: Evidence, tools: dict[str, Tool], *, doubtful: bool = False, enough: int = 3
) -> Iterator[Rival]:
    """The best rivals that have to do with the lesson. One that its words miss can earn its place by answers."""
    answers = evidence.answers.bit_count()
    is_earned = (
        answers >= enough and bool(evidence.answers & evidence.denied) and bool(evidence.answers & evidence.allowed)
    )
    offered: list[Rival] = []
    for rival in rivals:
        if len(offered) == MAX_CANDIDATES or rival.score < (offered or rivals)[0].score - CANDIDATE_MARGIN:
            return
        is_found = not any(atom.is_given for atom in rival.atoms)
        is_thin = is_found and (doubtful or (not evidence.wrong and rival.credit < UNFAULTED_CREDIT))
        if (is_thin or not rival.is_related) and not (is_earned and rival is rivals[0]):
            continue
        if any(set(other.atoms) < set(rival.atoms) and other.holds == rival.holds for other in offered):
            continue
        if _is_valid(rival, evidence.scope, tools):
            offered.append(rival)
            yield rival


def _is_valid(rival: Rival, tool: tuple[str, ...], tools: dict[str, Tool]) -> bool:
    """Whether it compiles, and reads only fields that the gate knows."""
    try:
        check_fields(compiled(rival.require).program, tool=tool, catalogue=tools)
    except RefusedError:
        return False
    return True


def _candidate(rival: Rival, tool: str) -> Candidate:
    return Candidate(rival.require, excerpt(rival.message_for(tool), MESSAGE_CHARACTERS), rival.source)


def _why_nothing(lesson: Lesson, evidence: Evidence, *, declined: bool) -> str:
    if not evidence.cases:
        return f"No call of {lesson.tool} is on record yet, so there is nothing to try a condition on."
    if declined:
        return f"The model found nothing in this rule that can be checked before a {lesson.tool} call."
    if evidence.answers:
        return (
            "No condition that the search can write fits every answer. Write one in the editor, or keep it as advice."
        )
    if not evidence.wrong:
        return f"No {lesson.tool} call is known to be wrong, and the rule's words do not single out a condition."
    return f"No short condition tells the wrong {lesson.tool} calls from the right ones."
