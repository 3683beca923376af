from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import JobState
from mpr_site.management.base import MprCommand, add_flags, read_file
from reflection.policies.edition_changes import PolicySummary
from reflection.policies.imports import start_policy_import
from reflection.policies.placement import unplaced


class Command(MprCommand):
    help = "Propose rules from a written policy, or from what changed in a new edition of it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="Markdown or plain text; - is standard input")
        add_flags(parser, "project", "user", "json")

    def run(self, **options: Any) -> None:
        data = read_file(options["file"])
        name = "standard input" if options["file"] == "-" else Path(options["file"]).name
        document = runner.finish(start_policy_import(actor=self.actor(self.project(create=True)), name=name, data=data))
        if document.state == JobState.FAILED:
            raise RefusedError(f"{document} could not be imported. {document.error}")

        summary, left = document.summary, unplaced(document)
        if document.is_repeat:
            summary = asdict(PolicySummary(unchanged=sum(bool(each.sentences) for each in document.passages.all())))
        opened = document.project.proposals.filter(pk__in=summary["proposal_ids"]).order_by("pk")
        counts = "{proposals} proposed, {unchanged} unchanged, {flagged} flagged, {withdrawn} withdrawn"
        lines = [f"{document}: {counts.format_map(summary)}."]
        lines += [f"  {each.pk}. {each.kind} {each.tool or '(conversation)'}: {each.title}" for each in opened]
        if left:
            lines.append(
                f"Unplaced: {len(left):,}. Place those that bind the agent on the dashboard, in Written policies."
            )
            lines += [f"  line {each.lines[0] + 1}: {each.line()}" for each in left]
        result = {"name": document.name, "edition": document.edition, **summary}
        self.report(result | {"unplaced": [each.line() for each in left]}, "\n".join(lines))
        for note in summary["notes"]:
            self.stderr.write(note)
