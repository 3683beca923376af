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
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.grammar import Grammar
from reflection.synthesis.hypotheses import Hypothesis, VersionSpace
from reflection.synthesis.lessons import Drafts, FoundCondition, Lesson, Synthesis
from reflection.synthesis.mentions import Mentions
from reflection.synthesis.programs import compiled
from reflection.synthesis.questions import QuestionChooser
from reflection.synthesis.revisions import revisions_of
from reflection.synthesis.vocabulary import Vocabulary

MAX_CANDIDATES = 5
CANDIDATE_MARGIN = 4.0
"""How far behind the first a candidate may be, in nats."""
MAX_ANSWERS_WITHOUT_OFFER = 6
"""How many questions are put while there is nothing to offer."""
DRAFT_LEAD = 3.0
"""The lead that a model's draft gets, since the search only matches the lesson's words."""
UNFAULTED_WORDS = 80
"""With no wrong call to go by, a longer lesson names so many fields that some condition matches by chance."""
UNFAULTED_CREDIT = 5.0
"""The credit that a condition needs where no call is known to be wrong: more than one word can give."""
UNSETTLED = "No call is left to ask about, but the evidence does not settle it."


def synthesise(lesson: Lesson, drafts: Drafts = ()) -> Synthesis:
    """The candidates that fit the evidence and the examples, and the next question to ask."""
    evidence, mentions = LabelledCases(lesson), Mentions(lesson.words, lesson.tool)
    tools = {tool.name: tool for tool in lesson.project.tools.all()}
    vocabulary = Vocabulary(evidence, mentions, tools)
    seeds = revisions_of(lesson.current, evidence, mentions, vocabulary) if lesson.current else []
    space = VersionSpace(evidence, seeds[0].holds if seeds else None)
    hypotheses = space.search(Grammar(evidence, mentions, vocabulary).atoms(), seeds)
    declined = bool(drafts) and not drafts[-1]["require"]
    drafted = _drafted([] if declined else drafts, evidence, space, hypotheses[0].score if hypotheses else 0.0)
    repeated = {hypothesis.require for hypothesis in drafted}
    hypotheses = drafted + [each for each in hypotheses if each.atoms[1:] or each.require not in repeated]
    hypotheses.sort(key=lambda hypothesis: -round(hypothesis.score, 6))
    hypotheses = list(dropwhile(lambda hypothesis: not _is_valid(hypothesis, lesson.scope, tools), hypotheses))

    is_long_without_fault = not evidence.wrong and len(lesson.words.split()) > UNFAULTED_WORDS
    offered = list(_offered(hypotheses, evidence, tools, weak=declined or is_long_without_fault))
    if not offered and (declined or not hypotheses or not evidence.wrong):
        return Synthesis(note=_note_for_no_result(lesson, evidence, declined=declined))
    leader = offered[0] if offered else hypotheses[0]
    question, settled = QuestionChooser(hypotheses, leader, evidence, space).next_question()
    if not offered and settled:
        offered = list(_offered(hypotheses, evidence, tools, enough=0))
    if not offered:
        note = f"Nothing that the lesson mentions sets the wrong {lesson.tool} call apart from the right ones."
        may_ask = evidence.answers.bit_count() < MAX_ANSWERS_WITHOUT_OFFER
        return Synthesis(question=question if may_ask else None, note=note)

    stopped = evidence.stopped_by(leader.require)
    settled = settled and all(fault & stopped for fault in evidence.faults if not lesson.current)
    return Synthesis(
        candidates=[_candidate(hypothesis, lesson.tool) for hypothesis in offered[: 1 if settled else None]],
        question=question,
        settled=settled,
        note="" if settled or question else UNSETTLED,
        examples=evidence.recorded_examples(stopped),
        suspects=evidence.episode_ids(evidence.passed & stopped) + evidence.overruled,
    )


def _drafted(drafts: Drafts, evidence: LabelledCases, space: VersionSpace, best: float) -> list[Hypothesis]:
    """The model's drafts that fit, the best first, scored so that the best leads the search's hypotheses."""
    fitting: dict[str, Hypothesis] = {}
    for draft in reversed([draft for draft in drafts if draft["require"]]):
        excused = union(bit for bit, case in evidence.cases.items() if case.episode in draft["suspects"])
        atom = edits.written_atom(draft["require"], evidence)
        outdated = evidence.outdated_by(draft["outdated"])
        hypothesis = Hypothesis(((atom,),), 0.0, "model", draft["message"], excused | outdated)
        stops_most = 2 * (evidence.passed & ~atom.holds).bit_count() > max(4, evidence.passed.bit_count())
        if (weighed := space.weigh(hypothesis)) and (excused or not stops_most):
            fitting.setdefault(atom.cel, replace(weighed, score=weighed.score - len(fitting)))
    ranked = sorted(fitting.values(), key=lambda hypothesis: -hypothesis.score)
    lift = best + DRAFT_LEAD - ranked[0].score if ranked else 0.0
    return [replace(hypothesis, score=hypothesis.score + lift, cost=-lift) for hypothesis in ranked]


def _offered(
    ranked: list[Hypothesis], evidence: LabelledCases, tools: dict[str, Tool], *, weak: bool = False, enough: int = 3
) -> Iterator[Hypothesis]:
    """The best hypotheses that match the lesson's words. The very best needs no match after `enough` answers."""
    is_two_sided = bool(evidence.answers & evidence.denied) and bool(evidence.answers & evidence.allowed)
    has_enough_answers = is_two_sided and evidence.answers.bit_count() >= enough
    offered: list[Hypothesis] = []
    for hypothesis in ranked:
        if len(offered) == MAX_CANDIDATES or hypothesis.score < (offered or ranked)[0].score - CANDIDATE_MARGIN:
            return
        is_found = not any(atom.is_written for atom in hypothesis.atoms)
        is_weak = is_found and (weak or (not evidence.wrong and hypothesis.credit < UNFAULTED_CREDIT))
        if (is_weak or not hypothesis.is_related) and not (has_enough_answers and hypothesis is ranked[0]):
            continue
        if any(set(other.atoms) < set(hypothesis.atoms) and other.holds == hypothesis.holds for other in offered):
            continue
        if _is_valid(hypothesis, evidence.scope, tools):
            offered.append(hypothesis)
            yield hypothesis


def _is_valid(hypothesis: Hypothesis, tool: tuple[str, ...], tools: dict[str, Tool]) -> bool:
    """Whether it compiles, and reads only fields that the gate knows."""
    try:
        check_fields(compiled(hypothesis.require).program, tool=tool, catalogue=tools)
    except RefusedError:
        return False
    return True


def _candidate(hypothesis: Hypothesis, tool: str) -> FoundCondition:
    message = excerpt(hypothesis.message_for(tool), MESSAGE_CHARACTERS)
    return FoundCondition(hypothesis.require, message, hypothesis.source)


def _note_for_no_result(lesson: Lesson, evidence: LabelledCases, *, declined: bool) -> str:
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
