"""Whether background work is running, as seen from any process."""

from datetime import datetime, timedelta

from django.utils import timezone

from memory.models import Heartbeat

WORKER = "worker"
EMBEDDINGS = "embeddings"
SILENCE = timedelta(seconds=60)


def beat(name: str = WORKER, problem: str = "") -> None:
    """Record a heartbeat. The worker's comes from a scheduled task, so it shows that scheduler and broker run too."""
    Heartbeat(name=name, at=timezone.now(), problem=problem).save()


def last_beat(name: str = WORKER) -> datetime | None:
    return Heartbeat.objects.filter(name=name).values_list("at", flat=True).first()


def worker_is_alive() -> bool:
    return Heartbeat.objects.filter(name=WORKER, at__gte=timezone.now() - SILENCE).exists()


def problem_of(name: str) -> str:
    return Heartbeat.objects.filter(name=name).values_list("problem", flat=True).first() or ""
