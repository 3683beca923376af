"""The background job that suggests constraints, for a whole project or for one rule."""

from collections.abc import Mapping
from typing import Any

from governance.access.actors import Actor, on_behalf_of
from governance.backtests import start_backtest
from governance.constraints.compiler import compile_require
from governance.models import Backtest, Role
from governance.review import constraint_gate
from governance.review.evidence import evidence_for
from memory.database.locks import locked
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import JobState, Project, Rule, Run, ToolCall
from memory.tools.effects import Effects
from reflection import llm
from reflection.conditions.sample import EVIDENCE_EPISODES, Sample, load_sample
from reflection.mining.miner import THRESHOLDS, mine
from reflection.models import Mining
from reflection.synthesis import Drafts, Lesson, ask_model, synthesise
from reflection.synthesis.cases import LabelledCases

Suggestion = dict[str, Any]

_EXPECT = {True: "allow", False: "deny"}


def start_mining(*, project: Project, actor: Actor, rule: Rule | None = None, run: Run | None = None) -> Mining:
    """Start a search, or return the same one if it is already under way."""
    actor.require(Role.QA)
    if {actor.project.pk, *(part.project_id for part in (rule, run) if part)} != {project.pk}:
        raise RefusedError("The rule and the run must belong to this project.")
    if rule and not rule.latest_version().tool:
        raise RefusedError("A rule with no tool is about the conversation, and stays advice.", field="rule")
    with locked(project):
        under_way = Mining.objects.filter(project=project, rule=rule, run=run, state__in=runner.UNFINISHED).first()
        return under_way or runner.enqueue(Mining(project=project, rule=rule, run=run))


def run_mining(mining: Mining) -> None:
    suggestions = _for_rule(mining, mining.rule) if mining.rule else _for_project(mining)
    with runner.finishing(mining):
        mining.suggestions = suggestions


def _for_project(mining: Mining) -> list[Suggestion]:
    sample = load_sample(mining.project, run=mining.run)
    suggestions = []
    for mined in mine(sample, Effects.of(mining.project)):
        constraint = {key: getattr(mined, key) for key in ("tool", "require", "message", "on_unknown")}
        backtest = _backtest(mining, constraint)
        # The sample can hold a larger share of failures than the project, and so flatter a constraint.
        if backtest and (backtest.failed_episodes_blocked or 0) > (backtest.passed_episodes_blocked or 0):
            examples = [
                {"call": sample[index].calls[position].pk, "expect": expect}
                for expect, places in (("deny", mined.denied), ("allow", mined.allowed))
                for index, position in places
            ]
            support = (
                f"It blocks a suspect call in {mined.tasks} tasks. "
                "Over the tools that share it, the condition beat shuffled outcomes and held on tasks left out."
            )
            found = {"examples": examples, "backtest": backtest.pk, "evidence_blocked": 0, "support": support}
            suggestions.append(constraint | found | {"source": "miner", "validated": True})
    mining.note = "" if suggestions else _note_for_no_result(sample)
    return suggestions


def _for_rule(mining: Mining, rule: Rule) -> list[Suggestion]:
    lesson = _lesson_of(rule)
    drafts: Drafts = []
    if llm.is_configured():
        try:
            drafts = ask_model(lesson)
        except llm.UnusableReplyError:
            # Its words may quote an episode, so they stay in the record of the model call.
            mining.note = "The model's reply could not be used."
        except (llm.CannotAskError, llm.ModelUnavailableError) as error:
            mining.note = f"The model gave no draft. {error}"
    found, evidence = synthesise(lesson, drafts), LabelledCases(lesson)
    mining.evidence_count = len(evidence.faults)

    suggestions = []
    for require, message, source in found.candidates:
        stopped = evidence.stopped_by(require)
        examples = [
            {"call": ToolCall.objects.get(episode=episode, position=position).pk, "expect": _EXPECT[allow]}
            for episode, position, allow in evidence.recorded_examples(stopped)
        ]
        constraint = {"tool": lesson.tool, "require": require, "message": message, "on_unknown": "deny"}
        if len({example["expect"] for example in examples}) == 2 and (
            backtest := _backtest(mining, constraint, lesson.tools)
        ):
            blocked = sum(bool(fault & stopped) for fault in evidence.faults)
            support = "It fits the rule's words and evidence, which may be too little to rule out coincidence."
            details = {"examples": examples, "backtest": backtest.pk, "evidence_blocked": blocked, "support": support}
            origin = "model" if source == "model" else "miner"
            suggestions.append(constraint | details | {"source": origin, "validated": False})
    if not suggestions:
        nothing = found.note or f"No condition that fits both stops and allows a recorded {lesson.tool} call."
        mining.note = f"{nothing} {mining.note}".strip()
    return suggestions


def _lesson_of(rule: Rule) -> Lesson:
    version = rule.latest_version()
    evidence = list(
        evidence_for(rule).exclude(episode=None).select_related("feedback").order_by("-pk")[:EVIDENCE_EPISODES]
    )
    comments = [each.feedback.words for each in evidence if each.feedback]
    return Lesson(
        project=rule.project,
        tool=version.tool,
        tools=version.scope[1:],
        words="\n".join([version.title, *version.spec.values(), *comments]),
        faults=[(each.episode_id, each.step) for each in evidence if each.episode_id],
    )


def _backtest(mining: Mining, constraint: Mapping[str, str], tools: tuple[str, ...] = ()) -> Backtest | None:
    """Run a backtest of the constraint. None for a condition that the gate would refuse."""
    tool, require, on_unknown = constraint["tool"], constraint["require"], constraint["on_unknown"]
    try:
        constraint_gate.check_known_fields(mining.project, (tool, *tools), compile_require(require))
    except RefusedError:
        return None
    runner.report_progress(mining, mining.progress + 1)
    miner = on_behalf_of(mining.project, None, "the miner")
    backtest = start_backtest(
        actor=miner, run=mining.run, tool=tool, tools=tools, require=require, on_unknown=on_unknown
    )
    if (backtest := runner.finish(backtest)).state != JobState.DONE:
        raise RefusedError(f"A backtest failed: {backtest.error}")
    return backtest


def _note_for_no_result(sample: Sample) -> str:
    for outcome, passed in (("failed", False), ("passed", True)):
        tasks = len({episode.task for episode in sample if episode.passed is passed})
        if tasks < THRESHOLDS.tasks:
            return f"Mining needs {outcome} episodes from at least {THRESHOLDS.tasks} tasks, and found them in {tasks}."
    return f"In {len(sample):,} episodes, no condition tells failed from passed better than chance would."
