from argparse import ArgumentParser
from collections import Counter
from typing import Any

from django.db.models import Max, Q
from django.utils import timezone

from memory.jobs import runner
from memory.models import JobState
from mpr_site.management.base import MprCommand, add_flags
from reflection.ingest.intake import reflect_on_all_failed
from reflection.models import Reflection

FAILURES_SHOWN = 5


class Command(MprCommand):
    help = "Finish the waiting reflections."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "user", "json")
        parser.add_argument("--all-failed", action="store_true", help="also study failed episodes that have none")
        parser.add_argument("--retry", action="store_true", help="also try the reflections that failed again")

    def run(self, **options: Any) -> None:
        began = timezone.now()
        project = self.project()
        reflections = Reflection.objects.filter(project=project)
        if options["all_failed"]:
            reflect_on_all_failed(actor=self.actor(project))
        for failed in reflections.filter(state=JobState.FAILED, proposal=None) if options["retry"] else ():
            runner.retry(failed)

        # A running server takes its share of these, and agents may start more while they are being worked on.
        newest = reflections.aggregate(pk=Max("pk"))["pk"] or 0
        ours = reflections.filter(Q(finished_at=None) | Q(finished_at__gte=began), pk__lte=newest)
        total = ours.count()
        for _ in runner.finish_all(ours):
            self.show_progress(lambda: f"{ours.exclude(finished_at=None).count():,} of {total:,} reflections")

        ends = Counter(
            "failed" if state == JobState.FAILED else "merged" if merged else operation
            for state, merged, operation in ours.values_list("state", "merged", "operation")
        )
        counts = {name: ends[name] for name in ("add", "revise", "omit", "merged", "failed")}
        text = (
            "{add:,} proposed a rule, {revise:,} proposed a revision, {merged:,} joined an open proposal, "
            "{omit:,} ended in omit and {failed:,} failed."
        )
        self.report(counts, text.format(**counts) if total else "No reflection was waiting.")
        for each in ours.filter(state=JobState.FAILED).order_by("pk")[:FAILURES_SHOWN]:
            self.stderr.write(f"Reflection {each.pk}, on episode {each.episode_id}: {each.error}")
