"""Do suggestions stay quick as a project grows? Run `python -m benchmarks.suggestions`.

One project is filled with copies of a shared domain's episodes, measured, filled further, and measured again.
Times are this process's CPU seconds on SQLite, the least of several rounds.
"""

# ruff: noqa: E402 (Django is set up, on a throw-away database, before the models are imported)

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import django

FOLDER = tempfile.TemporaryDirectory(prefix="mpr-benchmark-")
os.environ |= {"DJANGO_SETTINGS_MODULE": "mpr_site.settings", "MPR_DATA_DIR": FOLDER.name, "MPR_EMBEDDINGS": "off"}
os.environ |= dict.fromkeys(("DATABASE_URL", "REDIS_URL", "MPR_MODEL"), "")
django.setup()

from django.db import transaction

from benchmarks.scale.tables import heading, row
from governance.access.actors import Actor, shell
from governance.access.projects import create_project
from governance.backtests import start_backtest
from governance.models import Backtest
from memory.episodes.records import EpisodeRecord
from memory.episodes.storage import find_by_external_id
from memory.jobs import runner
from memory.readers import read_document
from mpr_site.database.upgrades import prepare_database
from reflection.ingest.feedback import give_feedback
from reflection.ingest.intake import import_episodes
from reflection.models import CandidateSearch, Reflection
from reflection.suggestions.status import suggestions_for

LESSONS = Path(os.environ.get("MPR_TEST_DATA", "../shared")) / "cases/lessons"

Lesson = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suggestions")
    parser.add_argument("--domain", default="procurement")
    parser.add_argument("--sizes", nargs=2, type=int, default=[1_000, 100_000], metavar=("SMALL", "LARGE"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder, (small, large) = LESSONS / options.domain, options.sizes
    lessons = [each for each in json.loads((folder / "lessons.json").read_text()) if each["kind"] == "forbid"]
    prepare_database()
    actor = shell(create_project(name=options.domain))

    firsts = []
    for start, end in ((0, small), (small, large)):
        import_episodes(actor=actor, items=_copies(folder, start, end))
        firsts.append([_least(options.rounds, _suggest, actor, lesson) for lesson in lessons])
    heading("From a comment to its first candidate and question, s", "lesson", f"{small:,}", f"{large:,}", "ratio")
    for lesson, (few, _), (many, _) in zip(lessons, *firsts, strict=True):
        row(lesson["id"], few, many, many / few)

    heading(f"Backtests of {large:,} episodes, s", "lesson", "candidates", "the first", "all", "ratio")
    for lesson, (_, requires) in zip(lessons, firsts[1], strict=True):
        if requires:
            one, every = (_least(options.rounds, _test, actor, lesson, each)[0] for each in (requires[:1], requires))
            row(lesson["id"], len(requires), one, every, every / one)


def _copies(folder: Path, start: int, end: int) -> Iterator[EpisodeRecord]:
    originals = [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]
    for number in range(start, end):
        copy, place = divmod(number, len(originals))
        renamed = {name: f"{originals[place][name]}/{copy}" for name in ("external_id", "task") if copy}
        yield from read_document(originals[place] | renamed)


def _least(rounds: int, work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The quickest round's time, and what the work returns. Each round is undone."""
    seconds = []
    for _ in range(rounds):
        with transaction.atomic():
            started = time.process_time()
            result = work(*arguments)
            seconds.append(time.process_time() - started)
            transaction.set_rollback(True)
    return min(seconds), result


def _suggest(actor: Actor, lesson: Lesson) -> list[str]:
    said = lesson["feedback"][0]
    episode = find_by_external_id(actor.project, said["episode"])
    give_feedback(actor=actor, episode=episode, text=said["text"], step=said["step"], tool=lesson["tool"])
    for kind in (Reflection, CandidateSearch):
        list(runner.finish_all(kind.objects.all()))
    return [each.constraint["require"] for each in suggestions_for(actor.project.proposals.get()).candidates]


def _test(actor: Actor, lesson: Lesson, requires: list[str]) -> None:
    for require in requires:
        start_backtest(actor=actor, tool=lesson["tool"], require=require)
    list(runner.finish_all(Backtest.objects.all()))


if __name__ == "__main__":
    main()
