"""Does one comment lead to the right constraint? Run `python -m benchmarks.constraints`.

Each lesson's first comment is given as feedback, and its reference condition answers the proposal's questions. With
MPR_MODEL set, that model reflects and drafts. The product is never given a reference or a probe.
"""

# ruff: noqa: E402 (Django is set up, on a throw-away database, before the models are imported)

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from itertools import count, islice
from pathlib import Path
from statistics import mean, median
from typing import Any, TypeVar

import django

FOLDER = tempfile.TemporaryDirectory(prefix="mpr-benchmark-")
os.environ |= {"DJANGO_SETTINGS_MODULE": "mpr_site.settings", "MPR_DATA_DIR": FOLDER.name, "REDIS_URL": ""}
os.environ["DATABASE_URL"] = os.environ.get("MPR_TEST_DATABASE_URL", "")
django.setup()

from django.db import connection

from benchmarks import mining
from governance.access.actors import Actor, shell
from governance.access.projects import create_project
from governance.constraints.replay import facts_from
from governance.models import Proposal
from memory.episodes.records import EpisodeRecord
from memory.episodes.storage import store_episodes
from memory.jobs import runner
from memory.models import Fault
from memory.readers import read_document, read_path
from mpr_site.database.upgrades import prepare_database
from reflection.ingest.feedback import give_feedback
from reflection.policies.imports import start_policy_import
from reflection.suggestions.answers import answer_question
from reflection.suggestions.status import Suggestions, suggestions_for
from reflection.synthesis import Lesson, synthesise
from reflection.synthesis.programs import compiled

SHARED = Path(os.environ.get("MPR_TEST_DATA", "../shared"))
SHARED_DOMAINS = ("devops", "procurement")
OWN_DOMAINS = ("clinic", "freight", "campus")

Row = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

_numbers = count()


@dataclass(frozen=True)
class Result:
    right_at_once: bool = False
    right: bool = False
    settled: bool = False
    answers: int = 0
    require: str = "no proposal on the lesson's tool"


def load(domain: str) -> tuple[list[Row], list[Row]]:
    """A domain's episodes, and its lessons that forbid a call."""
    if domain in OWN_DOMAINS:
        episodes, lessons = import_module(f"benchmarks.domains.{domain}").DOMAIN.generate()
    else:
        folder = SHARED / "cases/lessons" / domain
        episodes = [json.loads(line) for line in (folder / "episodes.jsonl").read_text("utf-8").splitlines()]
        lessons = json.loads((folder / "lessons.json").read_text("utf-8"))
    return episodes, [lesson for lesson in lessons if lesson["kind"] == "forbid"]


def project_with(records: Iterable[Any]) -> Actor:
    actor = shell(create_project(name=f"project-{next(_numbers)}"))
    store_episodes(project=actor.project, records=[each for each in records if isinstance(each, EpisodeRecord)])
    return actor


def allows(require: str, call: Row) -> bool:
    return compiled(require).condition.verdict(facts_from(call)) == "satisfied"


def suggested(proposal: Proposal) -> Suggestions:
    """The proposal's suggestions, once its searches and drafts are done."""
    while any(list(runner.finish_all(rows.all())) for rows in (proposal.searches, proposal.model_drafts)):
        pass
    return suggestions_for(Proposal.objects.get(pk=proposal.pk))


def side_by_side(work: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    def closing(item: T) -> R:
        try:
            return work(item)
        finally:
            connection.close()

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(closing, items))


def taught(actor: Actor, lesson: Row, options: argparse.Namespace) -> Result:
    comment = lesson["feedback"][0]
    choices = {} if options.bare else {"fault": Fault.WRONG_CALL, "tool": lesson["tool"]}
    episode = actor.project.episodes.get(external_id=comment["episode"])
    feedback, _ = give_feedback(actor=actor, episode=episode, text=comment["text"], step=comment["step"], **choices)
    list(runner.finish_all(episode.reflections.all()))
    proposal = Proposal.objects.filter(evidence__feedback=feedback, tool=lesson["tool"]).order_by("pk").first()
    if proposal is None:
        return Result()

    def first(found: Suggestions) -> tuple[str, bool]:
        require = found.candidates[0].constraint["require"] if found.candidates else ""
        probes = lesson["probes"]
        return require or found.note, bool(require) and all(
            allows(require, p) == (p["expect"] == "allow") for p in probes
        )

    found, answers = suggested(proposal), 0
    right_at_once = first(found)[1]
    while found.question and answers < options.answers:
        expect = "allow" if allows(lesson["require"], found.question.call) else "deny"
        answer_question(actor=actor, proposal=proposal, question=found.question.pk, expect=expect)
        found, answers = suggested(proposal), answers + 1
    require, right = first(found)
    return Result(right_at_once, right, found.settled, answers, require)


def lessons(options: argparse.Namespace) -> None:
    """Each lesson has a project of its own, so that none is merged with another or learns from it."""
    work = []
    for domain in options.domains:
        episodes, own = load(domain)
        records = list(read_document(episodes))
        work += [(domain, project_with(records), lesson) for lesson in own]
    results = side_by_side(lambda item: taught(item[1], item[2], options), work, options.threads)
    for (_, _, lesson), result in zip(work, results, strict=True):
        verdict = ("right" if result.right else "WRONG") + ", settled" * result.settled
        print(f"{lesson['id']}: {verdict} after {result.answers}: {result.require}")

    print("\n| domain | lessons | right at once | right in the end | settled | wrongly settled | mean answers |")
    print("|---" * 7 + "|")
    for domain in options.domains:
        own_results = [result for item, result in zip(work, results, strict=True) if item[0] == domain]
        cells = [(r.right_at_once, r.right, r.settled, r.settled and not r.right) for r in own_results]
        totals = " | ".join(str(sum(column)) for column in zip(*cells, strict=True))
        print(f"| {domain} | {len(cells)} | {totals} | {mean(r.answers for r in own_results):.1f} |")


def policy(options: argparse.Namespace) -> None:
    """The airline's written policy is the only input: no feedback, no answer and no expected call."""
    path = SHARED / "data" / mining.FILES["airline"]
    records = [record for record in read_path(path) if isinstance(record, EpisodeRecord)]
    for record in records:
        record.now, record.expected_calls = mining.CLOCK, None
    actor = project_with(records)
    text = records[0].messages[0]["content"]
    runner.finish(start_policy_import(actor=actor, name="airline.md", data=text.encode()))
    proposals = list(Proposal.objects.filter(project=actor.project).exclude(tool="").order_by("pk"))

    episodes, constraints = mining.load(path), []
    for proposal, found in zip(proposals, side_by_side(suggested, proposals, options.threads), strict=True):
        for candidate in found.candidates[:1]:
            require, on_unknown = candidate.constraint["require"], candidate.constraint["on_unknown"]
            constraints.append(mining.Constraint(proposal.tool, require, on_unknown))
            caught, harmed = mining.score(episodes, constraints[-1:])
            print(
                f"{proposal.tool}, {proposal.title} ({candidate.source}): {caught} failed, {harmed} passed: {require}"
            )
    caught, harmed = mining.score(episodes, constraints)
    passed = sum(episode.passed for episode in episodes)
    print(f"\n{len(constraints)} of {len(proposals)} rules on a tool have a candidate. The first candidates block")
    print(f"a wrong call in {caught} of {len(episodes) - passed} failed episodes, and {harmed} of {passed} passed.")


def scale(options: argparse.Namespace) -> None:
    """The time to the first candidates and question, with nothing compiled yet."""
    domain = import_module("benchmarks.domains.clinic").DOMAIN
    episodes, own = domain.generate()
    actor, stored, medians = project_with(read_document(episodes)), len(episodes), []

    def copies() -> Iterator[Row]:
        kinds = [episode for seed in range(1, 9) for episode in domain.generate(seed)[0]]
        for number in count():
            yield kinds[number % len(kinds)] | {"external_id": f"copy-{number}", "task": f"copy-{number}"}

    more = copies()
    for size in options.sizes:
        while stored < size:
            batch = list(islice(more, min(500, size - stored)))
            stored += len(store_episodes(project=actor.project, records=read_document(batch)))
        times = []
        for lesson in own:
            comment = lesson["feedback"][0]
            faults = [(actor.project.episodes.get(external_id=comment["episode"]).pk, comment["step"])]
            compiled.cache_clear()
            started = time.process_time()
            synthesise(Lesson(actor.project, lesson["tool"], comment["text"], faults))
            times.append(time.process_time() - started)
        medians.append(median(times))
        print(f"{size:,} episodes: median {medians[-1]:.2f} s of CPU, slowest {max(times):.2f} s", flush=True)
    print(f"Ratio of the last median to the first: {medians[-1] / medians[0]:.2f}")


PARTS = {part.__name__: part for part in (lessons, policy, scale)}


def main() -> None:
    domains = [*SHARED_DOMAINS, *OWN_DOMAINS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="lessons")
    parser.add_argument("--domains", nargs="+", choices=domains, default=domains)
    parser.add_argument("--answers", type=int, default=6, help="the most for one lesson")
    parser.add_argument("--bare", action="store_true", help="give the comment alone, without its fault and tool")
    parser.add_argument("--threads", type=int, default=1, help="lessons or rules to work on side by side")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 100_000], help="episodes, for scale")
    options = parser.parse_args()
    prepare_database()
    PARTS[options.part](options)


if __name__ == "__main__":
    main()
