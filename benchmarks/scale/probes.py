"""Single operations, timed or counted. Each runs inside a site."""

import json
import re
import time
import uuid
from functools import cache, partial
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import connection, transaction
from django.db.models import Count
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.scale.corpus import ORIGINALS
from benchmarks.scale.history import actor
from benchmarks.scale.installation import PROJECT
from evaluation.models import Measurement
from governance.access.actors import shell
from governance.access.tokens import issue_token
from governance.backtests import start_backtest
from governance.models import Decision, Proposal
from memory.database.locks import locked
from memory.episodes.storage import ImportOptions
from memory.jobs import runner
from memory.limits import MEGABYTE
from memory.models import Episode, JobState, Rule, Run, Tool, ToolCall
from reflection.ingest.feedback import start_reflection
from reflection.ingest.uploads import start_upload
from reflection.models import Reflection
from reflection.policies.imports import start_policy_import
from reflection.reflectors.similar_episodes import similar_episodes


def write_once() -> float:
    """How long another writer takes to get the project's lock."""
    project = actor("qa").project
    started = time.perf_counter()
    with locked(project):
        return time.perf_counter() - started


def backtest(constraint: dict[str, Any]) -> tuple[float, dict[str, int]]:
    project = actor("qa").project
    started = time.perf_counter()
    result = runner.finish(start_backtest(actor=shell(project), tool=constraint["tool"], require=constraint["require"]))
    return time.perf_counter() - started, {name: getattr(result, name) for name in constraint["expect"]}


def main_pages() -> dict[str, str]:
    """Where a page shows one of many things, it is the one with the most behind it."""
    busiest = Proposal.objects.annotate(size=Count("evidence")).latest("size", "pk")
    promotion = Proposal.objects.exclude(backtest=None).latest("pk")
    failure = Episode.objects.filter(outcome="failed", has_feedback=False).exclude(symptom="").latest("pk")
    paths = {
        "Episodes": "episodes",
        "Episodes, failed": "episodes?outcome=failed",
        "An episode": f"episodes/{failure.pk}",
        "QA queue": "queue",
        "A group of the queue": f"queue/group?tool={failure.symptom_tool}&symptom={failure.symptom}",
        "Feedback": "feedback?author=all",
        "Reflections": "reflections",
        "A reflection": f"reflections/{Reflection.objects.latest('pk').pk}",
        "Unrated episodes to confirm": "queue/unrated",
        "Proposals": "proposals",
        "Review in bulk": "proposals/bulk",
        "A proposal, with most evidence": f"proposals/{busiest.pk}",
        "A proposal, with a backtest": f"proposals/{promotion.pk}",
        "Rules": "rules",
        "A rule": f"rules/{Rule.objects.earliest('pk').pk}",
        "Stale rules": "stale",
        "Backtests": "backtests",
        "A backtest": f"backtests/{promotion.backtest_id}",
        "Decisions": "decisions",
        "A decision": f"decisions/{Decision.objects.filter(blocked=True).latest('pk').pk}",
        "Tools": "tools",
        "A tool": f"tools/{Tool.objects.latest('call_count').pk}",
        "Runs": "runs",
        "A run of every episode": f"runs/{Run.objects.earliest('pk').pk}",
        "Inbox": "inbox",
        "Audit log": "audit",
    }
    return {"Overview": f"/p/{PROJECT}"} | {name: f"/p/{PROJECT}/{path}" for name, path in paths.items()}


def page(path: str) -> float:
    browser = _browser()
    started = time.perf_counter()
    response = browser.get(path)
    assert response.status_code == 200, (path, response.status_code)
    return time.perf_counter() - started


def measurement() -> float:
    """The job behind a large run's page."""
    run = Run.objects.earliest("pk")
    started = time.perf_counter()
    assert runner.finish(runner.enqueue(Measurement(project=run.project, run=run))).report
    return time.perf_counter() - started


def retrieval(number: int) -> float:
    """The search for similar episodes, for the newest failure but `number`."""
    episode = actor("qa").project.episodes.filter(outcome="failed").order_by("-pk")[number]
    started = time.perf_counter()
    assert similar_episodes(episode).failures
    return time.perf_counter() - started


def tables_read_for_unchanged_bundle() -> list[str]:
    etag = _agent().get("/api/v1/bundle")["ETag"]
    with CaptureQueriesContext(connection) as queries:
        assert _agent().get("/api/v1/bundle", headers={"If-None-Match": etag}).status_code == 304
        return sorted({name for query in queries for name in re.findall(r'(?:FROM|JOIN) "(\w+)"', query["sql"])})


def post_episode(number: int) -> float:
    client, body = _agent(), json.dumps(ORIGINALS[number] | {"task_id": uuid.uuid4().hex, "reward": 1})
    started = time.perf_counter()
    assert client.post("/api/v1/episodes", body, content_type="application/json").status_code == 201
    return time.perf_counter() - started


def new_token(role: str = "agent") -> str:
    admin = actor("admin")
    return issue_token(actor=admin, member=admin.project.members.get(user=admin.user), role=role)


def next_customer() -> tuple[int, str]:
    """An episode that is not erased yet, and the id of its customer, whom one episode in fifty shares."""
    looked_up = ToolCall.objects.filter(project=actor("qa").project, tool="get_user_details")
    call = next(each for each in looked_up.order_by("episode")[:2000] if "redacted" not in each.args_text)
    return call.episode_id, call.args["user_id"]


def import_policy(path: Path) -> None:
    """Hand it to the workers, as the dashboard does, and wait for them."""
    document = start_policy_import(actor=actor("qa"), name=path.name, data=path.read_bytes())
    while not document.is_finished:
        time.sleep(0.2)
        document.refresh_from_db(fields=["state", "error"])
    assert document.state == JobState.DONE, document.error


def stored_by_agents() -> dict[str, int]:
    project = actor("qa").project
    return {
        "episodes": project.episodes.filter(run__name="agents").count(),
        "decisions": project.decisions.filter(episode_key__startswith="agent-").count(),
    }


def queue_reflections(count: int) -> list[int]:
    qa = actor("qa")
    said = qa.project.feedback.order_by("-pk")[:count]
    with transaction.atomic():
        return [start_reflection(actor=qa, episode=each.episode, feedback=each).pk for each in said]


def queue_backtest(constraint: dict[str, Any]) -> list[int]:
    return [start_backtest(actor=actor("qa"), tool=constraint["tool"], require=constraint["require"]).pk]


def queue_upload(path: Path, run: str) -> list[int]:
    with path.open("rb") as file:
        chunks = iter(partial(file.read, MEGABYTE), b"")
        return [
            start_upload(actor=actor("qa"), name="episodes.jsonl", chunks=chunks, options=ImportOptions(run=run)).pk
        ]


def seconds_of_work(kind: str, ids: list[int]) -> float:
    """From when a worker takes the first of these jobs until the last is done."""
    rows = apps.get_model(kind).objects.filter(pk__in=ids)
    while not rows.exclude(state=JobState.WAITING).exists():
        time.sleep(0.01)
    started = time.time()
    while rows.filter(state__in=runner.UNFINISHED).exists():
        time.sleep(0.2)
    assert not rows.exclude(state=JobState.DONE, attempts=1).exists(), list(rows.values_list("error"))
    return rows.latest("finished_at").finished_at.timestamp() - started


@cache
def _browser() -> Client:
    client = Client(SERVER_NAME="localhost")
    client.force_login(actor("admin").user)
    return client


@cache
def _agent() -> Client:
    return Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {new_token()}"})
