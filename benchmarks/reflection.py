"""Does feedback reach the right tool, and does one lesson give one proposal? Run `python -m benchmarks.reflection`.

With MPR_MODEL set, the parts that reflect ask that model.
"""

# ruff: noqa: E402 (Django is set up, on a throw-away database, before the models are imported)

import argparse
import csv
import json
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import median

import django

FOLDER = tempfile.TemporaryDirectory(prefix="mpr-benchmark-")
os.environ |= {"DJANGO_SETTINGS_MODULE": "mpr_site.settings", "MPR_DATA_DIR": FOLDER.name, "REDIS_URL": ""}
os.environ["DATABASE_URL"] = os.environ.get("MPR_TEST_DATABASE_URL", "")
django.setup()

from django.conf import settings

from governance.access.actors import Actor, shell
from governance.access.projects import create_project
from memory.episodes.records import EpisodeRecord
from memory.jobs import runner
from memory.readers import read_document, read_path
from mpr_site.database.upgrades import prepare_database
from reflection.ingest.feedback import give_feedback
from reflection.ingest.feedback_tables import import_feedback
from reflection.ingest.intake import import_episodes, reflect_on_all_failed
from reflection.lessons import vectors
from reflection.lessons.comparison import Likeness, compare
from reflection.models import Reflection
from reflection.reflectors.similar_episodes import similar_episodes

SHARED = Path(os.environ.get("MPR_TEST_DATA", "../shared"))
RESULTS = SHARED / "data/tau-bench-results"
EPISODES = {"airline": RESULTS / "gpt-4o_airline.json", "retail": RESULTS / "agentrx_retail_full.json"}
PAIRS = Path(__file__).with_name("lesson_pairs.csv")
SETTINGS = [(expected, embeddings) for expected in (True, False) for embeddings in ("local", "off")]

_numbers = count()


def table(*header: str) -> None:
    print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def use_embeddings(choice: str) -> None:
    settings.MPR_EMBEDDINGS = choice
    vectors.load()
    if choice == "local" and not vectors.available():
        raise SystemExit("The embedding model cannot be loaded.")


def imported(name: str, *, expected: bool = True) -> Actor:
    actor = shell(create_project(name=f"{name}-{next(_numbers)}"))
    records = [each for each in read_path(EPISODES[name]) if isinstance(each, EpisodeRecord)]
    if not expected:
        records = [replace(each, expected_calls=None, assertions=[]) for each in records]
    import_episodes(actor=actor, items=records)
    return actor


def finished(actor: Actor) -> list[Reflection]:
    reflections = Reflection.objects.filter(project=actor.project)
    list(runner.finish_all(reflections))
    return list(reflections.order_by("pk"))


def reflected(expected: bool, embeddings: str) -> list[tuple[dict[str, str], Reflection]]:
    """Each line of the feedback file with its reflection. The product is given the file without its answers."""
    use_embeddings(embeddings)
    actor = imported("airline", expected=expected)
    with (SHARED / "cases/airline-feedback.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(
            file, [key for key in lines[0] if key not in ("expected_tool", "lesson")], None, "ignore"
        )
        writer.writeheader()
        writer.writerows(lines)
        file.seek(0)
        import_feedback(actor=actor, data=file.read().encode(), name="feedback.csv")
    return list(zip(lines, finished(actor), strict=True))


def airline(choices: list[tuple[bool, str]]) -> None:
    table("expected calls", "embeddings", "on the expected tool", "of the unpinned", "proposals", "that mix lessons")
    for expected, embeddings in choices:
        results = reflected(expected, embeddings)
        right = [line for line, each in results if each.proposal and each.proposal.tool == line["expected_tool"]]
        lessons = defaultdict(set)
        for line, each in results:
            if each.proposal:
                lessons[each.proposal].add(line["lesson"])
        unpinned = f"{sum(not line['step'] for line in right)} of {sum(not line['step'] for line, _ in results)}"
        on_tool = f"{len(right)} of {len(results)}"
        mixed = sum(len(held) > 1 for held in lessons.values())
        row("known" if expected else "withheld", embeddings, on_tool, unpinned, len(lessons), mixed)


def symptoms(choices: list[tuple[bool, str]]) -> None:
    table("file", "expected calls", "failed episodes", "proposals", "episodes as evidence")
    use_embeddings("off")
    for name in EPISODES:
        for expected in dict.fromkeys(expected for expected, _ in choices):
            actor = imported(name, expected=expected)
            reflect_on_all_failed(actor=actor)
            failed, proposals = len(finished(actor)), actor.project.proposals.all()
            evidence = sum(each.evidence.count() for each in proposals)
            row(name, "known" if expected else "withheld", failed, len(proposals), evidence)


def made_up() -> Iterator[EpisodeRecord]:
    for number in count():
        call = {"id": "c", "function": {"name": "refund", "arguments": json.dumps({"order": f"A{number}"})}}
        messages = [
            {"role": "user", "content": f"Please refund the {('lamp', 'rug', 'fan')[number % 3]} in order A{number}."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "Refunded." if number % 4 else "Error: too late"},
        ]
        outcome = "passed" if number % 2 else "failed"
        yield from read_document({"task": f"task-{number // 4}", "outcome": outcome, "messages": messages})


def repeats(choices: list[tuple[bool, str]]) -> None:
    table("embeddings", "episodes with the same feedback", "proposals", "pieces of evidence")
    for embeddings in dict.fromkeys(embeddings for _, embeddings in choices):
        use_embeddings(embeddings)
        actor = shell(create_project(name=f"repeats-{next(_numbers)}"))
        import_episodes(actor=actor, items=islice(made_up(), 50))
        for episode in actor.project.episodes.all():
            give_feedback(actor=actor, episode=episode, text="Never refund an order after 30 days.")
        episodes, proposals = len(finished(actor)), actor.project.proposals.all()
        row(embeddings, episodes, len(proposals), sum(each.evidence.count() for each in proposals))


def pairs(choices: list[tuple[bool, str]]) -> None:
    """Model-labelled pairs from other domains."""
    with PAIRS.open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    table("pairs", "embeddings", "joined", "shown as a conflict", "linked as unsure", "left apart")
    for label in dict.fromkeys(line["label"] for line in lines):
        for embeddings in dict.fromkeys(embeddings for _, embeddings in choices):
            use_embeddings(embeddings)
            own = [line for line in lines if line["label"] == label]
            ends = Counter(compare(line["new"], line["known"], tool=line["tool"]).likeness for line in own)
            conflicts = ends[Likeness.NUMBER] + ends[Likeness.NEGATION]
            cells = ends[Likeness.SAME], conflicts, ends[Likeness.UNSURE], ends[Likeness.DIFFERENT]
            row(f"{len(own)} {label}", embeddings, *cells)


def scale(choices: list[tuple[bool, str]]) -> None:
    table("episodes", "CPU ms to find similar episodes")
    use_embeddings("off")
    actor, records, stored = shell(create_project(name="scale")), made_up(), 0
    for size in (10_000, 100_000):
        import_episodes(actor=actor, items=islice(records, size - stored))
        stored, times = size, []
        for episode in actor.project.episodes.filter(outcome="failed").order_by("-pk")[:30]:
            started = time.process_time()
            similar_episodes(episode, tool="refund")
            times.append(time.process_time() - started)
        row(f"{size:,}", f"{median(times) * 1000:.1f}")


PARTS = {part.__name__: part for part in (airline, symptoms, repeats, pairs, scale)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    names = parser.parse_args().parts
    if unknown := set(names) - PARTS.keys():
        parser.error(f"There is no part {min(unknown)}.")
    prepare_database()
    for name in names:
        PARTS[name](SETTINGS[:1] if settings.MPR_MODEL else SETTINGS)


if __name__ == "__main__":
    main()
