"""`mpr check`. Under manage.py, that name is Django's own."""

from argparse import ArgumentParser
from datetime import datetime
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from governance.enforcement.trace_checks import CheckedEpisode, TraceCheck, Violation, check_traces
from memory.episodes.records import Rejected
from memory.errors import RefusedError
from memory.text import excerpt
from mpr_site.management.base import REJECTED_SHOWN, MprCommand, add_flags
from mpr_site.management.junit import Case, junit_report
from mpr_site.management.traces import add_trace_flags, read_traces

VIOLATIONS_SHOWN = 50
NOTHING_READ = "The files hold no tool call, so nothing was checked."


class Command(MprCommand):
    help = "Check trace files against the shadow and enforced rules, and store nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_trace_flags(parser)
        add_flags(parser, "project", "json")
        parser.add_argument(
            "--junit", type=Path, metavar="FILE", help="write a JUnit report, with a test for each episode"
        )
        parser.add_argument(
            "--allow-warnings", action="store_true", help="pass though parts of an episode were not read"
        )

    def run(self, *, files: list[str], now: datetime | None, junit: Path | None, **options: Any) -> None:
        if junit and junit.resolve() in {Path(name).resolve() for name in files}:
            raise CommandError(f"--junit would overwrite {junit}, which is one of the trace files.", returncode=2)
        project = self.project()
        check = check_traces(project=project, items=read_traces(files), now=now)
        violations = [each for episode in check.episodes for each in episode.violations]
        warnings = [Rejected(episode.where, text) for episode in check.episodes for text in episode.warnings]
        counts = {
            name: sum(getattr(each, name) for each in check.episodes) for name in ("tool_calls", "calls_in_scope")
        }
        if not counts["tool_calls"] and not check.rejected:
            check.rejected.append(Rejected(", ".join(files), NOTHING_READ))
        if junit:
            _write(junit, junit_report(f"mpr.{project.slug}", _cases(check, options["allow_warnings"])))

        for each in warnings[:REJECTED_SHOWN]:
            self.stderr.write(f"Warning: {each.where}: {each.reason}")
        document = {"revision": check.revision, "rules": check.rules, "episodes": len(check.episodes), **counts}
        document |= {"violations": violations, "rejected": check.rejected, "warnings": warnings}
        failure = f"Violations: {len(violations):,}." if violations else ""
        self.report(document, _as_text(check, violations, **counts), rejected=check.rejected, failure=failure)
        if warnings and not options["allow_warnings"]:
            raise CommandError("Parts of these episodes were not checked. --allow-warnings accepts that.")


def _as_text(check: TraceCheck, violations: list[Violation], *, tool_calls: int, calls_in_scope: int) -> str:
    lines = [f"{excerpt(each.where, 200)}, {_described(each)}" for each in violations[:VIOLATIONS_SHOWN]]
    if len(violations) > VIOLATIONS_SHOWN:
        lines.append(f"--json lists all {len(violations):,}.")
    lines.append(
        f"Episodes: {len(check.episodes):,}. Tool calls: {tool_calls:,} ({calls_in_scope:,} covered by a rule). "
        f"Rules: {check.rules:,}. Violations: {len(violations):,}."
    )
    if tool_calls and not calls_in_scope:
        lines.append(
            "No rule covers any of these calls. Is this the right project, and have the tools kept their names?"
        )
    return "\n".join(lines)


def _described(violation: Violation) -> str:
    verb = "breaks" if violation.verdict == "violated" else "has an unknown verdict under"
    rule = f"rule {violation.rule} ({violation.mode})"
    return f"step {violation.step}: {excerpt(violation.tool, 100)} {verb} {rule}: {excerpt(violation.message, 1000)}"


def _cases(check: TraceCheck, allow_warnings: bool) -> list[Case]:
    def case_of(episode: CheckedEpisode) -> Case:
        name = f"{episode.where} (task {episode.task})" if episode.task else episode.where
        if episode.violations:
            return Case(name, list(map(_described, episode.violations)), "failure")
        return Case(name, [] if allow_warnings else episode.warnings)

    return [*map(case_of, check.episodes), *(Case(each.where, [each.reason]) for each in check.rejected)]


def _write(path: Path, report: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(report)
    except OSError as error:
        raise RefusedError(f"{path} cannot be written: {error.strerror}.") from None
