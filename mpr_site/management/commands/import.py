from argparse import ArgumentParser
from dataclasses import asdict
from datetime import datetime
from typing import Any

from memory import limits
from memory.episodes.storage import ImportOptions
from memory.text import checked_text
from mpr_site.management.base import REJECTED_SHOWN, MprCommand, add_flags, number
from mpr_site.management.traces import add_trace_flags, read_traces
from reflection.ingest.intake import import_episodes


class Command(MprCommand):
    help = "Import episodes from trace files, detecting their format."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_trace_flags(parser)
        add_flags(parser, "project", "user", "json")
        parser.add_argument("--run", default="", metavar="NAME", help="the run that they belong to")
        parser.add_argument(
            "--pass-threshold",
            type=number(kind=float),
            default=1.0,
            metavar="REWARD",
            help="the least reward that is a pass (1.0)",
        )
        parser.add_argument("--replace", action="store_true", help="overwrite an episode that has the same id")

    def run(self, *, files: list[str], run: str, now: datetime | None, pass_threshold: float, **options: Any) -> None:
        run = checked_text(run, "--run", longest=limits.NAME_CHARACTERS)
        summary = import_episodes(
            actor=self.actor(self.project(create=True)),
            items=read_traces(files),
            options=ImportOptions(run=run, now=now, pass_threshold=pass_threshold),
            replace=options["replace"],
            on_progress=lambda so_far: self.show_progress(lambda: f"{so_far.episodes:,} episodes so far"),
        )
        text = (
            f"Episodes: {summary.episodes:,} ({summary.created:,} new, {summary.failed:,} failed). "
            f"Tool calls: {summary.tool_calls:,}."
        )
        for each in summary.warnings[:REJECTED_SHOWN]:
            self.stderr.write(f"Warning: {each.where}: {each.reason}")
        document = asdict(summary)
        if summary.warnings:
            text += f" Warnings: {len(summary.warnings):,}."
        else:
            del document["warnings"]
        self.report(document, text, rejected=summary.rejected)
