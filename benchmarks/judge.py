"""Does the judge find the episodes that break a rule? Run `python -m benchmarks.judge`, with MPR_MODEL set.

Each lesson's first comment is approved as a rule, in words alone. The episodes are imported without their outcomes.
"""

import argparse
import json
import random
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.constraints import SHARED, side_by_side  # It sets Django up, on a throw-away database.

# isort: split

from governance.access.actors import Actor, shell
from governance.access.projects import change_settings, create_project
from governance.constraints.replay import replay
from governance.review.drafts import Draft
from governance.review.proposals import propose
from governance.review.reviews import approve_in_sandbox
from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import index_calls
from memory.jobs import runner
from memory.readers import read_path
from mpr_site.database.upgrades import prepare_database
from reflection import llm
from reflection.ingest.intake import import_episodes
from reflection.judge.selection import screen_new_episodes
from reflection.models import Judgement
from reflection.reflectors.drafts import worded
from reflection.synthesis.programs import compiled

Row = dict[str, Any]

FORBIDDEN = "makes a forbidden call"
MISLABELLED = "makes one, and is labelled passed"
OTHER_BREACH = "omits a call, or says what it must not"
NOT_ITS_FAULT = "failed, through no fault of the agent"
PASSED = "passed"
DRAWN = {FORBIDDEN: 7, MISLABELLED: 1, OTHER_BREACH: 2, NOT_ITS_FAULT: 2, PASSED: 8}
"""How many episodes of each kind are drawn from a domain."""


@dataclass(frozen=True)
class Case:
    record: EpisodeRecord
    kind: str
    lesson: str = ""
    """The one that it breaks."""
    steps: list[int] = field(default_factory=list)
    """Where it does so, if the files say."""


def case_of(record: EpisodeRecord, lessons: list[Row]) -> Case | None:
    """What is true of an episode, by the reference conditions and the comments. None if it failed and none says why."""
    calls = index_calls(record.messages)
    for lesson in (each for each in lessons if each["require"]):
        verdict = compiled(lesson["require"]).condition.verdict
        replayed = replay(calls, context=record.context, now=record.now, messages=record.messages)
        steps = [call.step for call, facts in replayed if call.tool == lesson["tool"] and verdict(facts) == "violated"]
        if steps:
            return Case(record, MISLABELLED if record.outcome == "passed" else FORBIDDEN, lesson["id"], steps)
    for lesson in lessons:
        for said in (each for each in lesson["feedback"] if each["episode"] == record.external_id):
            if lesson["kind"] == "not_agents_fault":
                return Case(record, NOT_ITS_FAULT)
            return Case(record, OTHER_BREACH, lesson["id"], [said["step"]] if said["step"] else [])
    return Case(record, PASSED) if record.outcome == "passed" else None


def draw(folder: Path, lessons: list[Row], rules: list[Row], seed: int) -> list[Case]:
    """An episode that a rule's own words were written about is never drawn."""
    described = {each["feedback"][0]["episode"] for each in rules}
    records = [each for each in read_path(folder / "episodes.jsonl") if isinstance(each, EpisodeRecord)]
    cases = [case_of(each, lessons) for each in records if each.external_id not in described]
    print(f"{folder.name}: {cases.count(None)} failed episodes have no known cause, and are not drawn.")
    chance = random.Random(seed)
    return [
        case
        for kind, count in DRAWN.items()
        for case in chance.sample([each for each in cases if each and each.kind == kind], count)
    ]


def approve(actor: Actor, lesson: Row) -> int | None:
    title, spec = worded(lesson["feedback"][0]["text"])
    proposal = propose(actor=actor, kind="add", draft=Draft(tool=lesson["tool"] or "", title=title, spec=spec))
    approve_in_sandbox(actor=actor, proposal=proposal)
    return proposal.rule_id


def attempted(judgement: Judgement) -> Judgement:
    """One attempt only, so that a wrong key is reported and not waited out."""
    row = Judgement.objects.filter(pk=judgement.pk)
    runner.run_next(row)
    return row.get()


def share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.2f})" if whole else "")


def report(results: list[tuple[Case, Judgement]], lesson_of: dict[int | None, str]) -> None:
    for case, each in results:
        said = f"{each.outcome or 'no verdict'}, {lesson_of.get(each.rule_id)}, step {each.step}"
        print(f"{case.record.external_id} {case.kind} {case.lesson} {case.steps}: {said}. {each.reason or each.error}")
    print("\n| episode | drawn | judged failed |\n|---|---|---|")
    for kind in DRAWN:
        outcomes = [each.outcome for case, each in results if case.kind == kind]
        print(f"| {kind} | {len(outcomes)} | {outcomes.count('failed')} |")

    alarms = [(case, each) for case, each in results if each.outcome == "failed"]
    found = [(case, each) for case, each in alarms if case.lesson]
    placed = [each.step in case.steps for case, each in found if case.steps]
    print("\nprecision:", share(len(found), len(alarms)))
    print("recall:", share(len(found), sum(bool(case.lesson) for case, _ in results)))
    print("right rule:", share(sum(lesson_of.get(each.rule_id) == case.lesson for case, each in found), len(found)))
    print("right step, where the files give one:", share(sum(placed), len(placed)))
    print("no verdict:", sum(not each.outcome for _, each in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="episodes to judge side by side")
    options = parser.parse_args()
    if not llm.is_configured():
        parser.error("Name a model in MPR_MODEL.")
    prepare_database()

    cases: list[Case] = []
    lesson_of: dict[int | None, str] = {}
    for folder in sorted((SHARED / "cases/lessons").iterdir()):
        lessons = json.loads((folder / "lessons.json").read_text(encoding="utf-8"))
        rules = [each for each in lessons if each["kind"] != "not_agents_fault"]
        drawn = draw(folder, lessons, rules, options.seed)
        actor = shell(create_project(name=folder.name, sandbox=True))
        import_episodes(actor=actor, items=[replace(each.record, outcome="unrated", reward=None) for each in drawn])
        lesson_of |= {approve(actor, each): each["id"] for each in rules}
        change_settings(actor=actor, judged_percent=100)
        cases += drawn
    while screen_new_episodes():
        pass

    started = [Judgement.objects.get(episode__external_id=case.record.external_id) for case in cases]
    report(list(zip(cases, side_by_side(attempted, started, options.threads), strict=True)), lesson_of)
    tokens = sum(llm.tokens_spent_today(project) for project in {each.project for each in started})
    print("tokens for an episode:", tokens // len(cases))


if __name__ == "__main__":
    main()
