"""Imports feedback from a spreadsheet."""

import re
from dataclasses import dataclass, field

from governance.access.actors import Actor
from memory.episodes.records import Rejected
from memory.episodes.storage import find_by_external_id
from memory.errors import RefusedError
from memory.formats.tables import Row, read_table
from memory.models import Episode, Fault, Project, Run
from reflection.ingest.feedback import give_feedback


def _numbered(column: str) -> list[str]:
    return [f"{column} {word}" for word in ("id", "number", "no", "nr", "num", "index")]


REQUIRED = {"feedback": ["qa feedback", "feedback text", "comment", "comments", "text", "note", "notes"]}
OPTIONAL = {
    "episode": [*_numbered("episode"), "external id"],
    "run": ["run name"],
    "fault": [],
    "tool": ["tool name"],
    "next_time": ["next time"],
    **{column: _numbered(column) for column in ("task", "trial", "step", "rule")},
}


@dataclass
class FeedbackSummary:
    created: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def import_feedback(*, actor: Actor, data: bytes, name: str, run: Run | None = None) -> FeedbackSummary:
    """Give each row's feedback to the one episode that it names. A row that was taken before adds nothing."""
    summary = FeedbackSummary()
    for row in read_table(data, name, required=REQUIRED, optional=OPTIONAL):
        try:
            fault, rule = _fault_of(row), _number_in(row["rule"], "rule") or row.integer("rule")
            if not (row["feedback"] or row["next_time"] or rule or fault == Fault.NONE):
                raise RefusedError("The feedback cell is empty.")
            summary.created += give_feedback(
                actor=actor,
                episode=_episode_of(row, actor.project, run),
                text=row["feedback"],
                step=row.integer("step"),
                fault=fault,
                tool=row["tool"],
                rule=rule,
                next_time=row["next_time"],
                from_table=True,
            )[1]
        except RefusedError as error:
            summary.rejected.append(Rejected(row.where, error.message))
    return summary


def _fault_of(row: Row) -> str:
    """People type "Wrong call" for `wrong_call`."""
    return "_".join(row["fault"].lower().replace("-", " ").split())


def _number_in(text: str, noun: str) -> int | None:
    """The number in "7", "#7" or "rule 7", which is how pages name rules and episodes."""
    named = re.fullmatch(rf"(?:{noun}\s*)?#?\s*(\d{{1,18}})", text, re.IGNORECASE)
    return int(named[1]) if named else None


def _episode_of(row: Row, project: Project, run: Run | None) -> Episode:
    """The one episode that matches every id, task, trial and run that the row gives."""
    if not (row["episode"] or row["task"]):
        raise RefusedError("The row names no episode: fill in `episode`, or `task` and perhaps `trial`.")
    episodes, wanted = project.episodes.all(), []
    if key := row.name("episode"):
        named = find_by_external_id(project, row["episode"]) or find_by_external_id(project, key)
        number = named.pk if named else _number_in(key, "episode")
        episodes = episodes.none() if number is None else episodes.filter(pk=number)
        wanted.append(f"the id or external id {key}")
    if task := row.name("task"):
        episodes = episodes.filter(task__in=[task, row["task"]])
        wanted.append(f"task {task}")
    if (trial := row.integer("trial")) is not None:
        episodes = episodes.filter(trial=trial)
        wanted.append(f"trial {trial}")
    if run_name := run.name if run else row.name("run"):
        if row["run"] and run_name not in (row["run"], row.name("run")):
            raise RefusedError(f"The row is about the run {row['run']}, and not {run_name}.")
        episodes = episodes.filter(run__name__in=[run_name, row["run"]])
        wanted.append(f"run {run_name}")

    matches = list(episodes[:2])
    if not matches:
        raise RefusedError(f"No episode has {', '.join(wanted)}.")
    if len(matches) > 1:
        raise RefusedError(f"{episodes.count()} episodes have {', '.join(wanted)}. Add the trial, run or episode.")
    return matches[0]
