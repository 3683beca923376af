"""Has a model draft a lesson's condition, and repair it from the calls that it gets wrong."""

import json
import re
from typing import Any

from governance.constraints.fields import check_fields
from memory.errors import RefusedError
from memory.models import Episode
from memory.text import excerpt
from reflection import llm
from reflection.conditions.call_sets import CallSet
from reflection.conditions.field_names import identifies
from reflection.conditions.values import objects_in
from reflection.synthesis import prompt
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.lessons import Drafts, Lesson
from reflection.synthesis.mentions import Mentions
from reflection.synthesis.programs import compiled, without_comments
from reflection.synthesis.vocabulary import Vocabulary

ROUNDS = 3
COUNTEREXAMPLES = 3

_STRING = re.compile(r"""(["'])(.+?)\1""")
_VALUES = {"satisfied": "true", "violated": "false", "unknown": "unknown"}


def ask_model(lesson: Lesson, earlier: Drafts = ()) -> list[dict[str, Any]]:
    """The earlier drafts, and then the model's new ones that compile.

    Each has `require`, which is empty where the model finds nothing to check, and `message`. `suspects` are the passed
    episodes that the model says break the rule, and `outdated` the places of the inherited examples that it overturns.
    A model that fails before its first draft raises its error.
    """
    evidence = LabelledCases(lesson)
    drafts = [dict(draft) for draft in earlier]
    if not evidence.cases:
        return drafts
    dialogue = _Dialogue(lesson, evidence, earlier)
    for _ in range(ROUNDS):
        try:
            draft, is_final = dialogue.next_draft()
        except (llm.UnusableReplyError, llm.CannotAskError):
            if len(drafts) == len(earlier):
                raise
            break
        drafts += [draft] if draft else []
        if is_final:
            break
    return drafts


class _Dialogue:
    def __init__(self, lesson: Lesson, evidence: LabelledCases, earlier: Drafts) -> None:
        self._lesson, self._evidence = lesson, evidence
        self._tools = {tool.name: tool for tool in lesson.project.tools.all()}
        self._numbers: list[CallSet] = []
        """The calls that the model has been shown, which it knows by their places here, from 1."""
        self._excused: CallSet = 0
        self._tried: list[str] = []

        room = prompt.section_size() * 2 // 3
        calls = [self._shown("was wrong", fault, room) for fault in evidence.faults[-1:] if fault.bit_count() == 1]
        calls = calls or [
            self._shown("is from an episode in which at least one such call was wrong", bit, room // 2)
            for bit in evidence.bits(evidence.faulted)[-3:]
        ]
        calls += [self._shown(self._label(bit), bit, room // 2) for bit in evidence.bits(evidence.answers)[-3:]]
        calls = calls or [
            self._shown("is a sample", bit, room) for bit in evidence.bits(evidence.passed or evidence.recorded)[:1]
        ]
        vocabulary = Vocabulary(evidence, Mentions(lesson.words, lesson.tool), self._tools)
        question = prompt.first_message(lesson, vocabulary, self._tools, calls, earlier)
        self._opening = [{"role": "system", "content": prompt.INSTRUCTIONS}, {"role": "user", "content": question}]
        self._repair: list[dict[str, str]] = []

    def next_draft(self) -> tuple[dict[str, Any] | None, bool]:
        """Ask for a draft. Returns it, or None if it is invalid, and whether the dialogue is over."""
        evidence = self._evidence
        answer = llm.ask(
            project=self._lesson.project,
            messages=self._opening + self._repair,
            schema=prompt.SCHEMA,
            prompt_version=prompt.VERSION,
            # The sample values come from any of them.
            episodes=Episode.objects.filter(pk__in=evidence.episode_ids(evidence.recorded)),
            fallbacks={"mislabelled": []},
        )
        require, message = without_comments(answer["require"]), answer["message"].strip()
        if not require:
            return {"require": "", "message": "", "suspects": [], "outdated": []}, True
        for number in set(answer["mislabelled"]) & set(range(1, len(self._numbers) + 1)):
            self._excused |= self._numbers[number - 1] & (evidence.passed | evidence.inherited)

        draft, complaints = None, self._refusals(require, message)
        if not complaints:
            holds = evidence.satisfying(require)
            complaints = self._counterexamples(require, holds)
            outdated = [place for place, bit in enumerate(evidence.examples) if bit & self._excused]
            suspects = evidence.episode_ids(self._excused & ~holds)
            draft = {"require": require, "message": message, "suspects": suspects, "outdated": outdated}
        others = [f"Before that you tried: {tried}" for tried in self._tried if tried != require]
        self._repair = [
            {"role": "assistant", "content": json.dumps(answer)},
            {"role": "user", "content": "\n\n".join([*complaints, *others, prompt.REPAIR])},
        ]
        # A model that repeats its draft after counterexamples would do so again.
        is_repeat = draft is not None and require in self._tried[-1:]
        self._tried.append(require)
        return draft, is_repeat or not complaints

    def _refusals(self, require: str, message: str) -> list[str]:
        try:
            check_fields(compiled(require).program, tool=self._lesson.scope, catalogue=self._tools)
        except RefusedError as error:
            return [f"That condition is refused. {error.message}"]
        if self._quotes_an_identifier(require, message):
            return ["That names one particular person or object. State the rule for all of them."]
        return []

    def _counterexamples(self, require: str, holds: CallSet) -> list[str]:
        evidence, condition = self._evidence, compiled(require).condition
        missed = [
            evidence.bits(fault)[-1] for fault in evidence.faults if not fault & ~holds and not self._lesson.current
        ]
        contradicted = evidence.bits((evidence.denied & holds | evidence.allowed & ~holds) & ~self._excused)
        stopped = evidence.passed & ~holds
        # One call for each cause, so that a few show all the ways in which it may be too strict.
        causes = {
            re.sub(r"[\d.]+", "", condition.explain(evidence.cases[bit].facts)): bit
            for bit in evidence.bits(stopped & ~self._excused)
        }
        harmed = list(dict.fromkeys([*causes.values(), *evidence.bits(stopped & ~self._excused)]))
        complaints = []
        for bit in [*missed[:1], *contradicted[:COUNTEREXAMPLES], *harmed[:COUNTEREXAMPLES]]:
            facts = evidence.cases[bit].facts
            verdict = f"Your condition is {_VALUES[condition.verdict(facts)]}. {excerpt(condition.explain(facts), 300)}"
            complaints.append(f"{self._shown(self._label(bit), bit, prompt.section_size() // 2)}\n{verdict.strip()}")
        if harmed:
            count = evidence.episodes.count
            complaints.append(
                f"In all, it stops a call in {count(stopped)} of {count(evidence.passed)} passed episodes."
            )
        return complaints

    def _label(self, bit: CallSet) -> str:
        evidence = self._evidence
        if bit & evidence.faulted:
            return "was wrong, so the condition must be false"
        if bit & evidence.passed:
            return "is from an episode that passed, so it was probably right"
        verb = "pass" if bit & evidence.allowed else "be stopped"
        if bit & evidence.inherited:
            return f'had to {verb} under the rule as it was. If the change overturns that, list it in "mislabelled"'
        return f"must {verb}, as a person has decided"

    def _shown(self, label: str, bit: CallSet, room: int) -> str:
        self._numbers += [] if bit in self._numbers else [bit]
        return f"Call {self._numbers.index(bit) + 1} {label}:\n{prompt.call_text(self._evidence.cases[bit], room)}"

    def _quotes_an_identifier(self, require: str, message: str) -> bool:
        """Whether the draft quotes a recorded id or name. It would fit by coincidence, and outlive an erasure."""
        written = {text for _, text in _STRING.findall(require)}
        # Short numbers and plain words in a message are too often ids by chance.
        written |= {
            word for word in re.findall(r"[\w#@.-]{3,}\w", message) if not word.isalpha() and not word.isdigit()
        }
        having: dict[str, CallSet] = {}
        for bit, case in self._evidence.cases.items():
            for found in objects_in(case.call):
                for name, value in found.items():
                    if isinstance(value, str) and value in written and identifies(name):
                        having[value] = having.get(value, 0) | bit
        count, stated = self._evidence.episodes.count, self._lesson.words + self._lesson.current
        # A rule may well be about one service or one folder, which then turns up again and again.
        return any(count(calls) < 3 or "@" in value or value not in stated for value, calls in having.items())
