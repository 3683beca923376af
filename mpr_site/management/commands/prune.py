from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.utils import timezone

from memory.errors import RefusedError
from mpr_site.management.base import MprCommand, add_flags
from mpr_site.monitoring import counters
from reflection.ingest.retention import prune

MAX_DAYS = 36_500


class Command(MprCommand):
    help = "Delete old episodes, decisions and holds, except what a rule, a proposal or waiting work rests on."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "json")
        parser.add_argument("--keep-days", type=int, required=True, metavar="N", help="keep what came in since then")
        parser.add_argument("--dry-run", action="store_true", help="only count")

    def run(self, *, keep_days: int, dry_run: bool, **options: Any) -> None:
        if not 0 <= keep_days <= MAX_DAYS:
            raise RefusedError(f"--keep-days must be from 0 to {MAX_DAYS:,}.")
        before = timezone.now() - timedelta(days=keep_days)
        counters.settle_now()
        pruned = prune(actor=self.actor(self.project()), before=before, dry_run=dry_run)
        verb = "Would delete" if dry_run else "Deleted"
        self.report(
            pruned, f"{verb} episodes: {pruned.episodes:,}, decisions: {pruned.decisions:,}, holds: {pruned.holds:,}."
        )
