"""Gives a site the rules, decisions, feedback and reflections that a team would have gathered. Runs inside it."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from benchmarks.scale.corpus import CONSTRAINTS, FEEDBACK, ORIGINALS
from benchmarks.scale.installation import PROJECT
from evaluation.effects.recounts import start_recount
from governance.access.actors import Actor
from governance.access.projects import create_project
from governance.constraints.compiler import compile_require
from governance.constraints.recorded_calls import RecordedCalls
from governance.enforcement.decisions import insert_decisions
from governance.models import Evidence, Proposal
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.database.inserts import insert_rows
from memory.database.locks import locked
from memory.episodes.tallies import tally
from memory.jobs import runner
from memory.models import Feedback, Project, RuleVersion, ToolCall, User
from mpr_client._engine import Condition
from mpr_site.database.upgrades import prepare_database
from mpr_site.monitoring import counters
from reflection.ingest.feedback import start_reflection
from reflection.ingest.feedback_tables import import_feedback
from reflection.ingest.intake import unstudied_failures
from reflection.models import Reflection
from tests import sample

DAYS = 30
ROUND = len(ORIGINALS)


def create() -> None:
    prepare_database()
    project = create_project(name=PROJECT)
    for name, role in (("qa", "qa"), ("admin", "admin")):
        sample.member(project, name, role)


def actor(name: str) -> Actor:
    return Actor(Project.objects.get(slug=PROJECT), name, name, User.objects.get(username=name))


def gather() -> dict[str, int]:
    """The product studies the first 200 episodes. What came of that is then repeated for each copy of them."""
    qa = actor("qa")
    project = qa.project
    for number, constraint in enumerate(CONSTRAINTS):
        sample.approve(actor("admin"), _propose(qa, constraint, "enforced" if number % 2 else "shadow"))
    for version in RuleVersion.objects.active():
        _log_decisions(version)

    import_feedback(actor=qa, data=FEEDBACK.read_bytes(), name=FEEDBACK.name)
    for episode in unstudied_failures(project).filter(pk__lte=ROUND):
        start_reflection(actor=qa, episode=episode)
    sample.finish_jobs()
    _repeat_studies(project)

    stricter = CONSTRAINTS[0] | {"name": "cancel-needs-grounds, enforced"}
    runner.finish(_propose(qa, stricter, "enforced").backtest)
    counters.settle_now()  # The scheduler does this twice a minute.
    runner.finish(start_recount(project))
    analyse()
    rows = {"decisions": project.decisions, "feedback": project.feedback, "reflections": Reflection.objects}
    counts = {name: each.count() for name, each in (rows | {"evidence": Evidence.objects}).items()}
    return counts | {"database, MB": _database_bytes() // 10**6}


def analyse() -> None:
    """Autovacuum would do this within a minute, and perhaps in the middle of a measurement."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def _database_bytes() -> int:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT pg_database_size(current_database())")
        else:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return cursor.fetchone()[0]


def _propose(author: Actor, constraint: dict[str, Any], mode: str) -> Proposal:
    tool, program = constraint["tool"], compile_require(constraint["require"])
    condition, examples = Condition(program), {}
    for episode, call, facts in RecordedCalls(tool, program).of(range(1, ROUND + 1)):
        expect = "allow" if condition.verdict(facts) == "satisfied" else "deny"
        examples[expect] = {
            "expect": expect,
            "call": ToolCall.objects.get(episode=episode.id, position=call.position).pk,
        }
    title = constraint["name"].replace("-", " ").capitalize()
    draft = Draft(
        tool=tool,
        title=title,
        spec={"trigger": f"The user asks to {tool.replace('_', ' ')}.", "eligibility": f"{title}."},
        mode=mode,
        constraint={"require": constraint["require"], "message": f"{title}.", "examples": list(examples.values())},
    )
    return propose(actor=author, kind="add", draft=draft)


def _log_decisions(version: RuleVersion) -> None:
    """One for each recorded call of the rule's tool, at times that run evenly up to now."""
    program, count, now = version.constraint["program"], version.project.episodes.count(), timezone.now()
    condition, calls = Condition(program), RecordedCalls(version.tool, program)
    callers = ToolCall.objects.filter(project=version.project, tool=version.tool).values_list("episode_id", flat=True)
    for ids in _batches(iter(sorted(set(callers))), 500):
        checks = []
        for episode, call, facts in calls.of(ids):
            verdict = condition.verdict(facts)
            result = {"rule": version.rule_id, "version": version.number, "mode": version.mode, "verdict": verdict}
            if verdict != "satisfied":
                result["message"] = version.constraint["message"]
            check = {"id": f"{episode.id}.{call.position}", "tool": call.tool, "args": call.args, "revision": 1}
            check["at"] = now - timedelta(days=DAYS * (1 - episode.id / count))
            check["episode"] = f"ticket-{episode.id}"
            checks.append(
                check | {"results": [result | {"blocks": "message" in result and version.mode == "enforced"}]}
            )
        with transaction.atomic():
            insert_decisions(version.project_id, checks)


def _repeat_studies(project: Project) -> None:
    copies, said = range(1, project.episodes.count() // ROUND), project.feedback.count()

    def moved(row: dict[str, Any], copy: int) -> dict[str, Any]:
        """The database is new, so each table's ids run on from 1 without a gap."""
        feedback = {"feedback": row["feedback"] + copy * said} if row.get("feedback") else {}
        return row | feedback | {"episode": row["episode"] + copy * ROUND}

    with locked(project):
        for model in (Feedback, Reflection, Evidence):
            _repeat(model, copies, moved)
        unmarked = project.episodes.filter(has_feedback=False, pk__in=project.feedback.values("episode"))
        episodes = list(unmarked)
        tally(episodes, -1)
        unmarked.update(has_feedback=True)
        for episode in episodes:
            episode.has_feedback = True
        tally(episodes, 1)


def _repeat(model: type[Model], copies: range, moved: Callable[[dict[str, Any], int], dict[str, Any]]) -> None:
    names = tuple(field.name for field in model._meta.concrete_fields if not field.primary_key)
    rows = list(model._default_manager.exclude(episode=None).order_by("pk").values(*names))
    for copy in copies:
        insert_rows(model, names, [[*moved(row, copy).values()] for row in rows])


def _batches(ids: Iterator[int], size: int) -> Iterator[list[int]]:
    while batch := list(islice(ids, size)):
        yield batch
