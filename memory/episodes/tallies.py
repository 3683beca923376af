"""Keeping `Tally` in step with the episodes, and counting from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db.models import F, Q, Sum

from memory.models import Episode, Outcome, Project, Tally
from memory.models.episodes import SUSPECTED
from memory.signals import episodes_changed

TRAITS = ("project_id", "run_id", "outcome", "symptom", "symptom_tool", "has_feedback", "suspicion")


def count_episodes(project: Project, *conditions: Q, **traits: object) -> int:
    return int(project.tallies.filter(*conditions, **traits).aggregate(total=Sum("episodes"))["total"] or 0)


def count_queued(project: Project) -> int:
    """The episodes in the QA queue: failed ones without feedback, and unrated ones to confirm."""
    return count_episodes(project, Q(outcome=Outcome.FAILED, has_feedback=False) | SUSPECTED)


def count_suspected(project: Project) -> int:
    """The unrated episodes in the QA queue."""
    return count_episodes(project, SUSPECTED)


def tally(episodes: Sequence[Episode], change: int) -> None:
    """Count episodes in (1) or out (-1). The caller holds the project's lock."""
    if episodes:
        episodes_changed.send(Episode, project_id=episodes[0].project_id, ids=[each.pk for each in episodes])
    groups = Counter((each.created_at.date(), *(getattr(each, trait) for trait in TRAITS)) for each in episodes)
    for values, size in groups.items():
        traits = dict(zip(("day", *TRAITS), values, strict=True))
        row = Tally.objects.filter(**traits)
        if not row.update(episodes=F("episodes") + size * change):
            Tally.objects.create(**traits, episodes=size * change)
        elif change < 0:
            row.filter(episodes=0).delete()


@contextmanager
def changing(episode: Episode) -> Iterator[None]:
    """Change a stored episode's attributes; it is then saved and counted again. The caller holds the lock."""
    episode.refresh_from_db()
    tally([episode], -1)
    yield
    episode.save()
    tally([episode], 1)
