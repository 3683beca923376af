"""Scheduled tasks. Their names are in messages that may outlast an upgrade, so they never change."""

from celery import shared_task

from reflection.ingest import live, traces, uploads
from reflection.judge import selection
from reflection.lessons import overlaps


@shared_task
def assemble_traces() -> None:
    traces.assemble_traces()


@shared_task
def finish_idle_episodes() -> None:
    live.finish_idle_episodes()


@shared_task
def screen_new_episodes() -> None:
    selection.screen_new_episodes()


@shared_task(name="reflection.lessons.flagging.flag_overlapping_rules")
def flag_overlapping_rules() -> None:
    overlaps.flag_overlapping_rules()


@shared_task(name="reflection.uploads.drop_old_files")
def drop_old_files() -> None:
    uploads.drop_old_files()
