"""The reflector that asks a chat model. The model decides, and its answer can at most become proposals and votes."""

import json
from dataclasses import replace
from typing import Any

from governance.models import Proposal
from memory.limits import TEXT_CHARACTERS
from memory.models import SPEC_FIELDS, Fault, RuleContent
from memory.models.rules import TITLE_CHARACTERS
from memory.text import excerpt
from reflection import llm
from reflection.lessons.comparison import Comparison, Likeness
from reflection.lessons.figures import unsourced_figures
from reflection.lessons.neighbours import Neighbour, Subject
from reflection.llm.masks import mask
from reflection.models import Diagnosis, Reflection, Vote
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.instructions import CONTRADICTS, NEW, NONE, SAME, VERSION, answer_schema
from reflection.reflectors.operations import Plan, repeated
from reflection.reflectors.privacy import caution_for
from reflection.reflectors.prompts import Prompt

MOST_LESSONS = 12

LessonJson = dict[str, Any]


def reflect(case: Case, *, hint: Finding, prompt: Prompt, reflection: Reflection) -> list[Plan]:
    """One plan for each lesson. `hint` is the built-in reflector's finding, which holds the person's choices.

    Empty where the model finds no lesson in feedback, unless it clears the agent and the author does not object.
    """
    answer = llm.ask(
        project=case.project,
        messages=prompt.messages,
        schema=answer_schema(prompt.tools, list(prompt.targets)),
        prompt_version=VERSION,
        reflection=reflection,
        episodes=prompt.episodes,
        fallbacks={"tool": hint.tool or NONE, "gap": NONE, "target": NONE, "step": None},
    )
    reason = excerpt(answer["reason"], 2000) or "The model gave no reason."
    if len(answer["lessons"]) > MOST_LESSONS:
        reason += f" Only the first {MOST_LESSONS} lessons were taken. Give the others as further feedback."
    finding = Finding(diagnosis=answer["diagnosis"], reason=reason, tool=hint.tool, step=hint.step)
    feedback, lessons = case.feedback, answer["lessons"][:MOST_LESSONS]
    if not lessons:
        cleared = finding.diagnosis == Diagnosis.NOT_AGENTS_FAULT
        stands = feedback is None or (cleared and not feedback.fault and not feedback.next_time)
        return [Plan(finding=finding)] if stands else []

    if feedback and feedback.group:
        lessons = lessons[:1]
    if feedback and feedback.tool and all(each["tool"] != feedback.tool for each in lessons):
        lessons[0]["tool"] = feedback.tool
    if finding.diagnosis == Diagnosis.NOT_AGENTS_FAULT or (feedback and feedback.fault == Fault.WRONG_RULE):
        finding = replace(finding, diagnosis=Diagnosis.POLICY_GAP)
    return [_plan(case, finding, lesson, prompt) for lesson in lessons]


def _plan(case: Case, finding: Finding, lesson: LessonJson, prompt: Prompt) -> Plan:
    tool, relation = "" if lesson["tool"] == NONE else lesson["tool"], lesson["relation"]
    steps = [lesson["step"], finding.step]
    if case.feedback and case.feedback.step and tool == finding.tool:
        steps.reverse()
    step = next((each for each in steps if each and 0 < each <= len(case.messages)), None)
    finding = replace(finding, tool=tool, step=step)
    if lesson["gap"] != NONE:
        finding = replace(finding, diagnosis=Diagnosis.POLICY_GAP, gap=lesson["gap"])

    target = None if relation == NEW else prompt.targets.get(lesson["target"])
    if target and relation == SAME:
        return repeated(finding, target)
    finding = _with_draft(finding, lesson, target)
    if target and (finding.title, finding.spec) == (target.title, target.spec):
        raise llm.UnusableReplyError(
            f"The model said that the lesson {relation} {lesson['target']}, and changed no word."
        )
    plan = _opening(case, finding, target, prompt)
    if target is None:
        return plan
    if isinstance(target, Proposal):
        conflict = Comparison(Likeness.NEGATION, 1, f"The model finds that this {relation} it.")
        plan = replace(plan, rewords=target, links=[Neighbour(target, conflict)])
    if rule := target.base if isinstance(target, Proposal) else target:
        revision = replace(plan.finding, diagnosis=Diagnosis.POLICY_GAP)
        return replace(plan, finding=revision, rule=rule, vote=Vote.AGAINST if relation == CONTRADICTS else Vote.EDIT)
    return plan


def _with_draft(finding: Finding, lesson: LessonJson, target: Subject | None) -> Finding:
    """The finding with the model's draft. Fields that it left empty come from the rule or proposal that it revises."""
    spec = {name: lesson[name].strip()[:TEXT_CHARACTERS] for name in SPEC_FIELDS}
    title = excerpt(lesson["title"], TITLE_CHARACTERS)
    if target:
        spec = {name: _unmasked(text, target.spec[name]) or target.spec[name] for name, text in spec.items()}
        return replace(finding, tool=target.tool, title=_unmasked(title, target.title) or target.title, spec=spec)
    if not any(spec.values()):
        raise llm.UnusableReplyError("The model found a new lesson, and wrote no rule for it.")
    return replace(finding, title=title or excerpt(spec["action"] or "".join(spec.values()), 100), spec=spec)


def _unmasked(text: str, original: str) -> str:
    """The text with masked addresses and keys restored, in each line that the model kept from `original`."""
    originals = {mask(line): line for line in original.split("\n")}
    return "\n".join(originals.get(line, line) for line in text.split("\n"))


def _opening(case: Case, finding: Finding, target: RuleContent | None, prompt: Prompt) -> Plan:
    """A plan to open the draft, with what a reviewer should check in it."""
    kept = set(target.text.split("\n")) if target else set()
    lines = "\n".join([finding.title, *finding.spec.values()]).split("\n")
    draft = "\n".join(line for line in lines if line not in kept)
    sources = [
        case.feedback.words if case.feedback else "",
        case.written_policy,
        case.user_text,
        case.calls_text,
        *(f"{name} {case.tools[name].description} {json.dumps(case.tools[name].parameters)}" for name in prompt.tools),
        *(each.text for each in prompt.targets.values()),
    ]
    flagged = replace(finding, unsourced=unsourced_figures(draft, sources))
    return Plan(finding=flagged, opens=True, note=caution_for(draft, case))
