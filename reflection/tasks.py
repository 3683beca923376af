"""Scheduled tasks. Their names are in messages that may outlast an upgrade, so they never change."""

from celery import shared_task

from reflection.ingest import live, traces, uploads
from reflection.judge import selection
from reflection.lessons import overlaps

assemble_traces = shared_task(name="reflection.tasks.assemble_traces")(traces.assemble_traces)
finish_idle_episodes = shared_task(name="reflection.tasks.finish_idle_episodes")(live.finish_idle_episodes)
screen_new_episodes = shared_task(name="reflection.tasks.screen_new_episodes")(selection.screen_new_episodes)
flag_overlapping_rules = shared_task(name="reflection.lessons.flagging.flag_overlapping_rules")(
    overlaps.flag_overlapping_rules
)
drop_old_files = shared_task(name="reflection.uploads.drop_old_files")(uploads.drop_old_files)
