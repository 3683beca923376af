from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from memory.episodes.records import Rejected
from memory.errors import RefusedError
from mpr_site.management.base import MprCommand, add_flags, read_file
from reflection.ingest.feedback_tables import FeedbackSummary, import_feedback


class Command(MprCommand):
    help = "Give feedback from a CSV, TSV or xlsx table. Each row starts a reflection."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file",
            metavar="FILE",
            help="columns: episode, or task and trial; feedback; perhaps step, fault, tool, rule, next_time",
        )
        add_flags(parser, "project", "run", "user", "json")

    def run(self, *, file: str, **options: Any) -> None:
        project = self.project()
        actor, run = self.actor(project), self.named_run(project)
        try:
            summary = import_feedback(actor=actor, data=read_file(file), name=Path(file).name, run=run)
        except RefusedError as error:
            summary = FeedbackSummary(rejected=[Rejected(file, error.message)])
        text = f"New feedback: {summary.created:,}."
        if summary.created:
            text += " A running server reflects on it; so does `mpr reflect`."
        self.report(summary, text, rejected=summary.rejected)
