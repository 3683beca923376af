"""The job that brings each episode's stored symptom, and so its group in the QA queue, up to date."""

from django.db.models import QuerySet

from memory.database.locks import batches_of_ids, locked_batch
from memory.episodes.symptoms import group_of, stored_symptoms
from memory.episodes.tallies import tally
from memory.jobs import runner
from memory.models import Episode, Project, Regrouping
from memory.tools.effects import Effects

EPISODES_AT_ONCE = 100


def run_regrouping(job: Regrouping) -> None:
    """The job's progress is the id of the last episode done, so another attempt goes on from there."""
    for ids in batches_of_ids(job.project.episodes.filter(pk__gt=job.progress), EPISODES_AT_ONCE):
        batch = Episode.objects.filter(pk__in=ids, erased_at=None)
        # Most batches have nothing to change, and need no lock.
        if _new_groups(batch, job.project):
            with locked_batch(job.project):
                _move(_new_groups(batch, job.project))
        runner.report_progress(job, ids[-1])


def _new_groups(episodes: QuerySet[Episode], project: Project) -> dict[Episode, tuple[str, str]]:
    effects = Effects.of(project)
    return {
        episode: group
        for episode, calls, symptoms in stored_symptoms(list(episodes.all()), effects)
        if (group := group_of(symptoms, calls, effects)) != (episode.symptom, episode.symptom_tool)
    }


def _move(groups: dict[Episode, tuple[str, str]]) -> None:
    episodes = list(groups)
    tally(episodes, -1)
    for episode, group in groups.items():
        episode.symptom, episode.symptom_tool = group
    Episode.objects.bulk_update(episodes, ["symptom", "symptom_tool"])
    tally(episodes, 1)
