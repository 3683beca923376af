from argparse import ArgumentParser
from typing import Any

from mpr_site.management.base import MprCommand, number
from mpr_site.runtime.embedded_workers import THREADS
from mpr_site.runtime.lifecycle import running
from mpr_site.runtime.workers import run_workers

CONCURRENCY = {"default": 2, "model": 4}


class Command(MprCommand):
    help = "Do background work: imports and backtests (queue default), and what may call a model (queue model)."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--queue", choices=CONCURRENCY, help="serve only this one")
        parser.add_argument(
            "--concurrency", type=number(1), metavar="N", help="processes for each queue (default: 2, and 4 for model)"
        )

    def run(self, *, queue: str | None, concurrency: int | None, **options: Any) -> None:
        plan = {name: concurrency or usual for name, usual in CONCURRENCY.items() if queue in (None, name)}
        if "default" in plan:
            plan |= {name: THREADS[name] for name in ("upkeep", "delivery")}
        with running("worker", queues=plan):
            run_workers(plan)
