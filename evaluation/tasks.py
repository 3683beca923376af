"""The scheduled task that keeps the counts of rules' mistakes up to date."""

from celery import shared_task

from evaluation.effects import recounts


@shared_task
def start_recounts() -> None:
    recounts.start_due_recounts()
