"""Reports on stored episodes: one run, and one run against another."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from django.db.models import Max, Min

from evaluation.reports.metrics import CurvePoint, PassK, Tally, Trial, learning_curve, pass_hat_k, tally
from evaluation.reports.run_comparison import Difference, difference, gap_closed
from memory.errors import RefusedError
from memory.formats.tables import write_csv
from memory.models import Outcome, Project, RuleVersion, Run, Transcript

SISTERS = {"simplified": "Simplified", "different_instance": "Different instance", "complex": "Complex"}
GROUPS = {"parent": "Parents", **SISTERS, "other": "Other tasks"}
# Finding the sisters reads one transcript for each task. A run with more tasks is production traffic, which has none.
SISTER_TASKS = 2000


@dataclass(frozen=True, slots=True)
class Group:
    """The figures for one kind of sister, for their parents, or for the remaining tasks."""

    kind: str
    pass_hat_k: list[PassK]

    @property
    def label(self) -> str:
        return GROUPS[self.kind]


@dataclass(frozen=True, slots=True)
class Report:
    """How well a run did. Unrated episodes are counted, and take no other part."""

    episodes: int
    unrated: int
    tasks: dict[str, Tally]
    pass_hat_k: list[PassK]
    curve: list[CurvePoint]
    groups: list[Group]
    """Empty where no task is a sister."""
    first_revision: int | None
    last_revision: int | None

    @property
    def overall(self) -> Tally:
        """Its rate is the run's pass rate. pass^1 weighs each task alike, and differs where their trials do."""
        return Tally(sum(each.passed for each in self.tasks.values()), self.episodes - self.unrated)


@dataclass(frozen=True, slots=True)
class RuleChange:
    """A rule that one bundle holds differently from another."""

    before: RuleVersion | None
    after: RuleVersion | None

    @property
    def kind(self) -> Literal["added", "changed", "removed"]:
        if self.before and self.after:
            return "changed"
        return "added" if self.after else "removed"

    @property
    def version(self) -> RuleVersion:
        """The version to name it by."""
        version = self.after or self.before
        assert version is not None
        return version


@dataclass(frozen=True, slots=True)
class Comparison:
    """A run against a baseline."""

    baseline: Report
    run: Report
    difference: Difference | None
    """None where they share no rated task."""
    rules: list[RuleChange] | None
    """Between the last revisions that they ran under. None where a run recorded no revision."""
    gap_closed: float | None
    """None without an oracle run that beats the baseline."""


def report_on(project: Project, run: Run | None = None) -> Report:
    """Measure one run or, without one, the whole project, where each run's tasks count separately."""
    episodes = (run or project).episodes.all()
    # Task 1 of one benchmark is not task 1 of another.
    prefixes = {} if run else {pk: f"{name}: " for pk, name in project.runs.values_list("pk", "name")}
    rows = episodes.order_by("pk").values_list("pk", "run", "task", "outcome", "trial", "halted", "step_count")
    trials, first_episodes = [], dict[str, int]()
    for pk, run_id, task, outcome, number, halted, steps in rows.exclude(outcome=Outcome.UNRATED).iterator():
        name = prefixes.get(run_id, "") + (task or f"episode {pk}")  # An episode with no task is a task of its own.
        trials.append(Trial(name, outcome == Outcome.PASSED, number, halted, steps))
        if task:
            first_episodes.setdefault(name, pk)
    unrated = episodes.filter(outcome=Outcome.UNRATED).count()
    tasks = tally(trials)
    return Report(
        episodes=len(trials) + unrated,
        unrated=unrated,
        tasks=tasks,
        pass_hat_k=pass_hat_k(tasks.values()),
        curve=learning_curve(trials),
        groups=_groups(tasks, _kinds(first_episodes.values(), prefixes)),
        **episodes.aggregate(first_revision=Min("bundle_revision"), last_revision=Max("bundle_revision")),
    )


def compare(*, baseline: Run, run: Run, oracle: Run | None = None) -> Comparison:
    """Say what changed from the baseline to the run and, given an oracle, how much of the gap that closed."""
    project = run.project
    if any(other.project_id != project.pk for other in (baseline, oracle) if other):
        raise RefusedError("Only runs of one project can be compared.", field="baseline")
    before, after = report_on(project, baseline), report_on(project, run)
    best = report_on(project, oracle).tasks if oracle else {}
    return Comparison(
        baseline=before,
        run=after,
        difference=difference(before.tasks, after.tasks),
        rules=_rule_changes(project, before.last_revision, after.last_revision),
        gap_closed=gap_closed(baseline=before.tasks, run=after.tasks, oracle=best),
    )


def curve_csv(report: Report) -> Iterator[str]:
    """The learning curve as lines of CSV."""
    rows = (
        [p.trial, *(round(figure, 4) for figure in (p.success_rate, p.fail_rate, p.halted_rate, p.average_steps))]
        for p in report.curve
    )
    return write_csv(["Trial", "SuccessRate", "FailRate", "HaltedRate", "AvgSteps"], rows)


def _kinds(episode_ids: Collection[int], prefixes: dict[int, str]) -> dict[str, str]:
    """The group of each task that is a sister or a parent, as the sisters' metadata has it."""
    if len(episode_ids) > SISTER_TASKS:
        return {}
    sisters, parents = {}, {}
    transcripts = Transcript.objects.filter(pk__in=list(episode_ids), metadata__contains='"sister":')
    for run_id, task, metadata in transcripts.values_list("episode__run", "episode__task", "metadata").iterator():
        if (kind := str(metadata.get("sister"))) in SISTERS:
            prefix = prefixes.get(run_id, "")
            sisters[prefix + task] = kind
            parents[prefix + str(metadata.get("parent"))] = "parent"
    return parents | sisters


def _groups(tasks: dict[str, Tally], kinds: dict[str, str]) -> list[Group]:
    if not kinds:
        return []
    members: dict[str, list[Tally]] = {kind: [] for kind in GROUPS}
    for task, outcomes in tasks.items():
        members[kinds.get(task, "other")].append(outcomes)
    return [Group(kind, pass_hat_k(tallies)) for kind, tallies in members.items() if tallies]


def _rule_changes(project: Project, first: int | None, second: int | None) -> list[RuleChange] | None:
    if first is None or second is None:
        return None
    versions = RuleVersion.objects.filter(project=project)
    before, after = versions.in_revision(first), versions.in_revision(second)
    old = {version.rule_id: version for version in before.exclude(pk__in=after)}
    new = {version.rule_id: version for version in after.exclude(pk__in=before)}
    return [RuleChange(old.get(rule), new.get(rule)) for rule in sorted(old.keys() | new.keys())]
