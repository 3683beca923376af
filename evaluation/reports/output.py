"""Reports as JSON documents and as text for a terminal."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.template.defaultfilters import pluralize

from evaluation.reports.metrics import PassK
from evaluation.reports.run_comparison import Difference
from evaluation.reports.runs import Comparison, Report, RuleChange

MOVES = ("fixed", "broken", "better", "worse")
LINES_SHOWN = 20


def report_document(report: Report) -> dict[str, Any]:
    return {
        "episodes": report.episodes,
        "unrated": report.unrated,
        **_estimates(report.pass_hat_k),
        "curve": [asdict(point) for point in report.curve],
        "sisters": {group.kind: _estimates(group.pass_hat_k) for group in report.groups},
        "revision": report.last_revision,
    }


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    difference, rules = comparison.difference, comparison.rules
    return {
        "tasks": difference.tasks if difference else 0,
        **{name: difference and getattr(difference, name) for name in ("before", "after", "p_value", "could_be_noise")},
        **{move: [change.task for change in getattr(difference, move, [])] for move in MOVES},
        "rules": rules and [_rule_document(change) for change in rules],
        "gap_closed": comparison.gap_closed,
    }


def report_text(report: Report) -> str:
    unrated = f", and {report.unrated:,} unrated" if report.unrated else ""
    lines = [
        f"{_counted(report.episodes - report.unrated, 'episode')} of {_counted(len(report.tasks), 'task')}{unrated}."
    ]
    if report.pass_hat_k:
        lines += ["", f"{'':20}{'value':>6}  {'95% interval':14}  {'tasks':>6}"]
        lines += [_estimate_line(f"pass^{estimate.k}", estimate) for estimate in report.pass_hat_k]
    if report.groups:
        lines += ["", "pass^1 by kind of task"]
        lines += [_estimate_line(group.label, group.pass_hat_k[0]) for group in report.groups]
    if len(report.curve) > 1:
        lines += ["", "trial  solved so far  failed  halted  steps"]
        lines += _shortened(
            [
                f"{p.trial:5}  {p.success_rate:13.3f}  {p.fail_rate:6.3f}  {p.halted_rate:6.3f}  {p.average_steps:5.1f}"
                for p in report.curve
            ]
        )
    return "\n".join(lines)


def comparison_text(comparison: Comparison, *, baseline: str, oracle: str) -> str:
    if comparison.difference is None:
        return f"It shares no rated task with {baseline}."
    lines = _difference_lines(comparison.difference, baseline)
    if comparison.rules is None:
        lines.append("The rules cannot be compared, since a run recorded no bundle revision.")
    else:
        lines.append(f"Rules that changed: {len(comparison.rules):,}")
        lines += _shortened([f"  {each.kind} {each.version}: {each.version.title}" for each in comparison.rules])
    if comparison.gap_closed is not None:
        lines.append(f"It closes {comparison.gap_closed:.0%} of the gap to {oracle}.")
    elif oracle:
        lines.append(f"There is no gap to close: {oracle} does no better than {baseline} on the same tasks.")
    return "\n".join(lines)


def _estimates(estimates: Sequence[PassK]) -> dict[str, Any]:
    return {
        "tasks": estimates[0].tasks if estimates else 0,
        "pass_hat_k": {str(each.k): each.value for each in estimates},
        "intervals": {str(each.k): [each.low, each.high] for each in estimates},
    }


def _rule_document(change: RuleChange) -> dict[str, Any]:
    version = change.version
    return {"rule": version.rule_id, "version": version.number, "title": version.title, "change": change.kind}


def _estimate_line(label: str, estimate: PassK) -> str:
    return f"{label:20}{estimate.value:6.3f}  {estimate.low:.3f} to {estimate.high:.3f}  {estimate.tasks:6,}"


def _difference_lines(difference: Difference, baseline: str) -> list[str]:
    verdict = "That could be noise" if difference.could_be_noise else "That is unlikely to be noise"
    lines = [
        f"Against {baseline}, on {_counted(difference.tasks, 'shared task')}, pass^1 went from "
        f"{difference.before:.3f} to {difference.after:.3f}. {verdict} (p = {difference.p_value:.2g})."
    ]
    for move in MOVES:
        if changes := getattr(difference, move):
            lines.append(f"Tasks {move}: {len(changes):,}")
            lines += _shortened([f"  {each.task}: {each.before} to {each.after}" for each in changes])
    return lines


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= LINES_SHOWN:
        return lines
    return [*lines[:LINES_SHOWN], f"  ... and {len(lines) - LINES_SHOWN:,} more, which --json lists"]
