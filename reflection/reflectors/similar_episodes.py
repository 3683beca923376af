"""The past episodes that a failure is contrasted with, as in Retrieval-Augmented Reflexion."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import QuerySet

from memory.models import Episode, EpisodeEmbedding, Outcome, ToolCall
from memory.search import embeddings
from memory.search.bm25 import terms
from memory.search.embeddings import Vectors
from reflection.lessons import vectors
from reflection.lessons.words import dice

FAILURES = 3
SUCCESSES = 2
MMR_LAMBDA = 0.5
REQUEST_WEIGHT = 0.7
# Enough to order episodes that are about as similar, and too little to lift one that is not.
CLASS_BONUS = 0.1
MIN_SIMILARITY = 0.15
# Each source of candidates is read this far back along an index, so that the cost does not grow with the project.
RECENT = 80
SHORTLIST = 12


@dataclass(frozen=True)
class Similar:
    failures: list[Episode] = field(default_factory=list)
    successes: list[Episode] = field(default_factory=list)


@dataclass
class _Profile:
    episode: Episode
    words: set[str]
    tools: set[str]
    vector: Vectors | None = None


def comparable_episodes(episode: Episode) -> QuerySet[Episode]:
    """The project's episodes. In a sandbox only the run's, or one experiment would see another's held-out ones."""
    episodes = Episode.objects.filter(project=episode.project_id)
    return episodes.filter(run=episode.run_id) if episode.project.sandbox else episodes


def recent_callers(episode: Episode, tool: str, limit: int) -> list[int]:
    """The ids of the episodes that made the tool's latest calls."""
    calls = ToolCall.objects.filter(project=episode.project_id, tool=tool)
    if episode.project.sandbox:
        calls = calls.filter(episode__run=episode.run_id)
    return list(calls.order_by("-episode_id").values_list("episode_id", flat=True)[:limit])


def similar_episodes(episode: Episode, *, tool: str = "") -> Similar:
    """Failures and successes with a similar request, tools and symptom, chosen by MMR to differ from each other."""
    own, *others = _profiles([episode, *_candidates(episode, tool or episode.symptom_tool)])
    failures = [each for each in others if each.episode.outcome == Outcome.FAILED]
    successes = [each for each in others if each.episode.outcome == Outcome.PASSED]
    return Similar(_choose(own, failures, FAILURES), _choose(own, successes, SUCCESSES))


def _candidates(episode: Episode, tool: str) -> list[Episode]:
    newest = comparable_episodes(episode).order_by("-pk")
    sources = [newest.filter(outcome=Outcome.FAILED), newest.filter(outcome=Outcome.PASSED)]
    if episode.symptom:
        sources.append(newest.filter(symptom_tool=episode.symptom_tool, symptom=episode.symptom))
    if episode.task:
        sources.append(newest.filter(task=episode.task).order_by("-trial"))
    ids = {pk for source in sources for pk in source.values_list("pk", flat=True)[:RECENT]}
    ids.update(recent_callers(episode, tool, RECENT) if tool else ())
    candidates = Episode.objects.filter(pk__in=ids - {episode.pk}, erased_at=None).order_by("-pk")
    return list(candidates.only("outcome", "request", "symptom", "symptom_tool", "has_feedback"))


def _profiles(episodes: Sequence[Episode]) -> list[_Profile]:
    ids = [episode.pk for episode in episodes]
    tools = defaultdict(set)
    for pk, tool in ToolCall.objects.filter(episode__in=ids).values_list("episode_id", "tool").distinct():
        tools[pk].add(tool)
    profiles = [_Profile(episode, set(terms(episode.request)), tools[episode.pk]) for episode in episodes]
    if vectors.available():
        stored = dict(EpisodeEmbedding.objects.filter(pk__in=ids).values_list("pk", "vector"))
        for profile in profiles:
            if vector := stored.get(profile.episode.pk):
                profile.vector = embeddings.from_bytes([vector]).reshape(-1)
    return profiles


def _choose(own: _Profile, candidates: list[_Profile], count: int) -> list[Episode]:
    if candidates and vectors.available():
        candidates = _with_vectors(own, candidates)
    relevance = {each.episode: _similarity(own, each) for each in candidates}
    left = [each for each in candidates if relevance[each.episode] >= MIN_SIMILARITY]
    for each in left:
        relevance[each.episode] += CLASS_BONUS * _same_class(own.episode, each.episode)
    # MMR rewards being unlike the others, so it chooses only among the most relevant.
    left = sorted(left, key=lambda each: -relevance[each.episode])[:SHORTLIST]

    chosen: list[_Profile] = []

    def marginal(each: _Profile) -> float:
        redundancy = max((_similarity(each, other) for other in chosen), default=0)
        return MMR_LAMBDA * relevance[each.episode] - (1 - MMR_LAMBDA) * redundancy

    while left and len(chosen) < count:
        chosen.append(left.pop(max(range(len(left)), key=lambda index: marginal(left[index]))))
    return [each.episode for each in chosen]


def _with_vectors(own: _Profile, candidates: list[_Profile]) -> list[_Profile]:
    """The candidates that have a vector, once the nearest by words have been given one."""
    waiting = sorted((each for each in candidates if each.vector is None), key=lambda each: -_similarity(own, each))
    for each in (own, *waiting[:SHORTLIST]):
        if each.vector is None:
            each.vector = vectors.vector_of(each.episode.request)
    return [each for each in candidates if each.vector is not None]


def _similarity(first: _Profile, second: _Profile) -> float:
    if first.vector is not None and second.vector is not None:
        request = float(first.vector @ second.vector)
    else:
        request = dice(first.words, second.words)
    return REQUEST_WEIGHT * request + (1 - REQUEST_WEIGHT) * dice(first.tools, second.tools)


def _same_class(first: Episode, second: Episode) -> bool:
    return bool(first.symptom) and (first.symptom, first.symptom_tool) == (second.symptom, second.symptom_tool)
