"""Adds what daily use gathers, in proportion to the episodes: verdicts, holds and notifications. Runs inside a site."""

import time
from datetime import timedelta

import yaml
from django.db.models import F
from django.utils import timezone

from benchmarks.scale.history import actor, analyse
from benchmarks.scale.installation import PROJECT
from benchmarks.scale.probes import post_episode
from evaluation.effects.recounts import start_recount
from evaluation.models import Recount, ShardEffect
from governance.models import Hold
from memory.database.locks import locked
from memory.episodes.tallies import tally
from memory.jobs import runner
from memory.models import Episode, JobState, Outcome, Project, Rule, Suspicion
from mpr_site.models import Event, Notification
from reflection.models import Judgement
from reflection.rule_files.exports import export_rules
from reflection.rule_files.imports import import_rules
from tests import sample

JUDGED_ONE_IN = 3
HELD_ONE_IN = 20
WAITING_HOLDS = 40


def gather() -> dict[str, int]:
    qa, admin = actor("qa"), actor("admin")
    project = qa.project
    advice = sample.rule(qa, admin, tool="", title="Ask before any change")
    _propose_stricter_rules()
    _judge(project, advice)
    _hold(project)
    sample.finish_jobs()
    runner.finish(start_recount(project))
    analyse()
    tables = {"verdicts": Judgement, "holds": Hold, "notifications": Notification}
    return {name: model.objects.count() for name, model in tables.items()}


def pages() -> dict[str, str]:
    paths = {
        "Episodes, by a word that none has": "episodes?q=zeppelin",
        "Episodes, by two letters that none has": "episodes?q=zq",
        "Episodes, by a task that none has": "episodes?q=task+987654321",
        "Episodes, by a common word": "episodes?q=cancel",
        "A rule with a constraint": f"rules/{Rule.objects.earliest('pk').pk}",
        "A rule without one": f"rules/{Rule.objects.latest('pk').pk}",
        "QA queue, with verdicts": "queue",
        "Unrated episodes to confirm": "queue/unrated",
        "A judged episode": f"episodes/{Episode.objects.exclude(suspicion='').latest('pk').pk}",
        "Holds that wait": "holds",
        "All holds": "holds?state=all",
        "A hold": f"holds/{Hold.objects.latest('pk').pk}",
        "Bulk review": "proposals/bulk",
        "Inbox": "inbox",
    }
    return {"Overview": f"/p/{PROJECT}"} | {name: f"/p/{PROJECT}/{path}" for name, path in paths.items()}


def first_count() -> float:
    """Every rule in every episode, as after an upgrade."""
    for model in (Recount, ShardEffect):
        model.objects.all().delete()
    return _recount()


def count_after_a_post(number: int) -> float:
    post_episode(number)
    return _recount()


def _recount() -> float:
    started = time.perf_counter()
    assert runner.finish(start_recount(actor("qa").project)).state == JobState.DONE
    return time.perf_counter() - started


def _propose_stricter_rules() -> None:
    """A rule file that enforces each shadow rule and rewords the others, so that some proposals have a backtest."""
    qa = actor("qa")
    document = yaml.safe_load(export_rules(actor=qa, format="yaml"))
    for rule in document["rules"]:
        rule |= {"mode": "enforced"} if rule["mode"] == "shadow" else {"title": f"{rule['title']}, always"}
    result = import_rules(actor=qa, name="production.yaml", data=yaml.safe_dump(document).encode())
    assert result.proposals, result.rejected


def _judge(project: Project, rule: Rule) -> None:
    """The verdict is the outcome that the episode had. A person has answered one in ten, and the rest are unrated."""
    sample = project.episodes.annotate(place=F("pk") % JUDGED_ONE_IN).filter(place=0, has_feedback=False)
    episodes, verdicts = list(sample), []
    with locked(project):
        tally(episodes, -1)
        for number, episode in enumerate(episodes):
            has_failed = episode.outcome == Outcome.FAILED
            verdict = Judgement(project=project, episode=episode, content_digest=episode.content_digest)
            verdict.state, verdict.finished_at, verdict.outcome = JobState.DONE, timezone.now(), episode.outcome
            verdict.rule, verdict.reason = rule if has_failed else None, "A verdict for the benchmark."
            verdicts.append(verdict)
            episode.screened, episode.suspicion = True, Suspicion.JUDGED if has_failed else ""
            verdict.answer, episode.outcome = ("", Outcome.UNRATED) if number % 10 else (episode.outcome,) * 2
        Episode.objects.bulk_update(episodes, ["outcome", "screened", "suspicion"], batch_size=200)
        tally(episodes, 1)
        Judgement.objects.bulk_create(verdicts, batch_size=500)


def _hold(project: Project) -> None:
    """Each hold has a notification for the admin, who has answered all but the newest."""
    admin, rule, now = actor("admin").user, Rule.objects.earliest("pk"), timezone.now()
    count = project.episodes.count() // HELD_ONE_IN
    call = {"tool": "cancel_reservation", "args": {"reservation_id": "ZFA04Y"}, "message": "Ask a person first."}
    messages = project.episodes.earliest("pk").transcript.messages[1:6]
    holds = [
        Hold(project=project, **call, messages=messages, episode_key=f"ticket-{n}", expires_at=now + timedelta(days=1))
        for n in range(count)
    ]
    for hold in holds[:-WAITING_HOLDS]:
        hold.answer, hold.decided_at, hold.expires_at = Hold.State.DENIED, now, now
    rule.holds.add(*Hold.objects.bulk_create(holds, batch_size=200))
    events = Event.objects.bulk_create(
        Event(project=project, kind=Event.Kind.HOLD, hold=hold, rule=rule, ongoing=not hold.answer, batched=True)
        for hold in holds
    )
    Notification.objects.bulk_create(
        Notification(project=project, event=event, user=admin, unread=event.ongoing) for event in events
    )
