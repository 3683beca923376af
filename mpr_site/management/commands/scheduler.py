from typing import Any

from django.conf import settings

from memory.errors import RefusedError
from mpr_site.management.base import MprCommand
from mpr_site.runtime.embedded_workers import start_scheduler
from mpr_site.runtime.lifecycle import StopRequest, running


class Command(MprCommand):
    help = "Tell the workers when to sweep for lost jobs, expire rules and do other upkeep. Takes Redis."

    def run(self, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise RefusedError("REDIS_URL is not set, so `mpr serve` schedules for itself and this is not needed.")
        with running("scheduler"):
            stop, scheduler = StopRequest(), start_scheduler()
            while not stop.wait(1):
                if not scheduler.is_alive():
                    raise RefusedError("The scheduler has crashed.")
