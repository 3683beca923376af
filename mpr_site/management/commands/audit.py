from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from governance.audit import REDACTED, verify
from memory.models import Project
from mpr_site.management.base import MprCommand, add_flags


class Command(MprCommand):
    help = "Verify the audit log: find any event that was changed or removed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["verify"])
        parser.add_argument("--project", metavar="P", help="only this project (default: all)")
        add_flags(parser, "json")

    def run(self, *, project: str | None, **options: Any) -> None:
        chains: list[dict[str, Any]] = []
        lines = []
        for each in [self.project()] if project else Project.objects.order_by("slug"):
            faults, events = list(verify(each)), each.audit_events.order_by("sequence")
            count, head = events.count(), events.values_list("hash", flat=True).last()
            redactions = events.filter(action=REDACTED).count()
            chains.append(
                {"project": each.slug, "events": count, "redactions": redactions, "head": head, "faults": faults}
            )
            counts = f"Events: {count:,}." + (f" Redactions: {redactions:,}." if redactions else "")
            lines += [f"{each.slug}: {line}" for line in faults or [f"intact. {counts} Last hash: {head}"]]

        intact = not any(chain["faults"] for chain in chains)
        self.report({"intact": intact, "projects": chains}, "\n".join(lines) or "There are no projects.")
        if not intact:
            raise CommandError("The audit log does not verify.")
