from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from governance.audit import verify
from memory.episodes.records import Rejected
from memory.models import Episode, Project, Rule
from mpr_site.database.backups import restore_backup
from mpr_site.management.base import MprCommand, add_flags


class Command(MprCommand):
    help = "Fill an empty site, on either database, from a backup, and verify its audit log."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        add_flags(parser, "json")

    def run(self, *, file: Path, **options: Any) -> None:
        restore_backup(file)
        faults = [Rejected(project.slug, fault) for project in Project.objects.all() for fault in verify(project)]
        counts = {f"{model.__name__.lower()}s": model.objects.count() for model in (Project, Episode, Rule)}
        text = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        log = "The audit log does NOT verify." if faults else "The audit log is intact."
        self.report(counts | {"audit_faults": faults}, f"Restored {text}. {log}", rejected=faults)
