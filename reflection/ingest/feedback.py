"""Validates and stores feedback and ratings, and starts the reflections on them."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches

from django.db import transaction

from governance import audit
from governance.access.actors import Actor
from governance.enforcement.decisions import place_of
from governance.models import Decision, Flag, Role
from memory.database.locks import locked
from memory.episodes.tallies import changing
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Fault, Feedback, Outcome, Project, Rule, RuleVersion
from memory.text import check_choice, checked_text
from reflection.models import Judgement, Priority, Reflection
from reflection.suggestions.wrong_blocks import propose_for_wrong_block


@dataclass(frozen=True, kw_only=True)
class Comment:
    """The fields of a `Feedback` that its author fills in."""

    text: str = ""
    step: int | None = None
    fault: str = ""
    tool: str = ""
    rule_id: int | None = None
    next_time: str = ""


def give_feedback(
    *,
    actor: Actor,
    episode: Episode,
    text: str = "",
    step: int | None = None,
    outcome: str | None = None,
    fault: str = "",
    tool: str = "",
    rule: int | None = None,
    next_time: str = "",
    from_table: bool = False,
) -> tuple[Feedback, bool]:
    """Store feedback and start its reflection. Returns False with it where the same person had said the same.

    A table's row is a repeat whoever uploaded it before, and its reflection has a lower priority.
    """
    actor.require(Role.QA)
    comment = Comment(text=text, step=step, fault=fault, tool=tool, rule_id=rule, next_time=next_time)
    with locked(actor.project):
        episode.refresh_from_db()
        if episode.erased_at:
            raise ConflictError("This episode's content has been erased.")
        comment = checked_comment(comment, episode, outcome=outcome)
        if outcome:
            rate_episode(actor=actor, episode=episode, outcome=outcome)
        earlier = episode.feedback.all() if from_table else episode.feedback.filter(author_name=actor.name)
        # Its author may have added to it since, by wording its draft or naming a rule.
        given = {name: value for name, value in asdict(comment).items() if value}
        if repeated := earlier.filter(**given | {"text": comment.text, "step": step}).first():
            return repeated, False
        feedback = _add_feedback(actor, episode, comment)
        start_reflection(actor=actor, episode=episode, feedback=feedback, imported=from_table)
    return feedback, True


def give_group_feedback(*, actor: Actor, episodes: Sequence[Episode], comment: Comment) -> Feedback:
    """Store one comment on several episodes. Only the first is reflected on, and its feedback is returned."""
    actor.require(Role.QA)
    with locked(actor.project):
        present = actor.project.episodes.filter(erased_at=None).in_bulk([each.pk for each in episodes])
        members = [present[each.pk] for each in episodes if each.pk in present]
        if not members:
            raise RefusedError("Tick at least one episode that still needs feedback.")
        comment, group = checked_comment(comment, members[0]), uuid.uuid4()
        first, *_ = [_add_feedback(actor, episode, comment, group) for episode in members]
        start_reflection(actor=actor, episode=first.episode, feedback=first)
    return first


def rate_episode(*, actor: Actor, episode: Episode, outcome: str) -> None:
    """Correct an episode's outcome. It is audited, since backtests count by it."""
    actor.require(Role.QA)
    check_choice(outcome, Outcome.values, "outcome")
    with locked(actor.project), changing(episode):
        if episode.outcome != outcome:
            audit.record(actor, "episode.rated", episode, before=episode.outcome, after=str(outcome))
            episode.outcome = str(outcome)
            answer = "" if outcome == Outcome.UNRATED else episode.outcome
            Judgement.objects.filter(episode=episode).exclude(outcome="").update(answer=answer)


def report_wrong_block(*, actor: Actor, decision: Decision, text: str) -> Flag:
    """Flag the rule, and where the agent has posted the episode, pin the words to the call as feedback."""
    actor.require(Role.QA)
    text = checked_text(text, "text", required=True)
    episode, step = place_of(decision)
    rule = decision.rule_id if decision.rule.state == Rule.State.ACTIVE else None
    with transaction.atomic():
        feedback = None
        if episode:
            fault = Fault.WRONG_RULE.value
            feedback, _ = give_feedback(actor=actor, episode=episode, text=text, step=step, fault=fault, rule=rule)
        flag = decision.rule.flags.create(kind=Flag.Kind.WRONG_BLOCK, detail=text, decision=decision, feedback=feedback)
        if feedback is None:
            propose_for_wrong_block(actor=actor, flag=flag)
    return flag


def start_reflection(
    *, actor: Actor, episode: Episode, feedback: Feedback | None = None, imported: bool = False
) -> Reflection:
    priority = Priority.FAILURE if feedback is None else Priority.IMPORTED_FEEDBACK if imported else Priority.FEEDBACK
    reflection = Reflection(project=actor.project, episode=episode, feedback=feedback, priority=priority)
    reflection.author, reflection.author_name = actor.user, actor.name
    return runner.enqueue(reflection)


def add_remark(actor: Actor, episode: Episode, text: str, step: int | None) -> Feedback:
    """Store a comment that came in a trace. The caller holds the lock."""
    fault = Fault.NONE.value if episode.outcome == Outcome.PASSED else ""
    return _add_feedback(actor, episode, Comment(text=text, step=step, fault=fault))


def checked_comment(comment: Comment, episode: Episode, *, outcome: str | None = None) -> Comment:
    """The comment as it is stored. With a passed outcome and no fault, rule or next_time, its fault is NONE."""
    next_time = checked_text(comment.next_time, "next_time")
    text_is_optional = bool(next_time) or comment.rule_id is not None or comment.fault == Fault.NONE
    text = checked_text(comment.text, "text", required=not text_is_optional)
    if comment.step is not None and not 1 <= comment.step <= episode.step_count:
        raise RefusedError(f"step must be from 1 to {episode.step_count}, the episode's last.", field="step")
    if comment.fault:
        check_choice(comment.fault, Fault.values, "fault")

    fault, tool = str(comment.fault), checked_text(comment.tool, "tool", longest=NAME_CHARACTERS)
    if comment.rule_id is not None:
        tool = active_rule(episode.project, comment.rule_id).tool
        if fault == Fault.NONE:
            raise RefusedError(
                "An agent that was not at fault ignored no rule. If the rule is wrong, say so in fault.", field="rule"
            )
    elif tool:
        _check_tool(episode.project, tool, may_be_new=fault == Fault.MISSING_CALL)
    if outcome == Outcome.PASSED and not fault and not text_is_optional:
        fault = Fault.NONE.value
    return replace(comment, text=text, fault=fault, tool=tool, next_time=next_time)


def active_rule(project: Project, rule_id: int) -> RuleVersion:
    version = RuleVersion.objects.active().filter(project=project, rule=rule_id).first()
    if version is None:
        raise RefusedError(f"This project has no active rule {rule_id}.", field="rule")
    return version


def known_tools(project: Project) -> list[str]:
    """The tools that episodes have called, declared or failed to call, and those that rules name."""
    names = {
        *project.tools.values_list("name", flat=True),
        *project.tallies.values_list("symptom_tool", flat=True).distinct(),
        *project.rule_versions.filter(retired_in=None).values_list("tool", flat=True).distinct(),
    }
    return sorted(names - {""})


def _check_tool(project: Project, tool: str, *, may_be_new: bool) -> None:
    """Refuse an unknown tool. `may_be_new` allows one, such as a tool never called, unless it looks misspelt."""
    if project.tools.filter(name=tool).exists() or tool in (known := known_tools(project)):
        return
    by_case = {name.casefold(): name for name in known}
    near = get_close_matches(tool.casefold(), by_case, n=1, cutoff=0.8)
    if near or not may_be_new:
        hint = f" Did you mean {by_case[near[0]]}?" if near else ""
        raise RefusedError(f"This project has no tool {tool}.{hint}", field="tool")


def _add_feedback(actor: Actor, episode: Episode, comment: Comment, group: uuid.UUID | None = None) -> Feedback:
    with changing(episode):
        episode.has_feedback = True
    return episode.feedback.create(
        project=actor.project, author=actor.user, author_name=actor.name, group=group, **asdict(comment)
    )
