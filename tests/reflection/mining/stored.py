"""The workshop's episodes, stored in a project."""

from governance.review.evidence import add_evidence
from memory.episodes.storage import store_episodes
from memory.readers import read_document
from tests import sample
from tests.reflection.mining.planted import NOW, visits


def store(project, passes, count=30, **fields):
    """Each visit with its stored episode."""
    bodies = [
        sample.body(*visit.calls, outcome="passed" if passes(visit) else "failed", now=NOW.isoformat(), **fields)
        for visit in visits(count)
    ]
    stored = store_episodes(project=project, records=read_document(bodies))
    return {visit: each.episode for visit, each in zip(visits(count), stored, strict=True)}


def advice(author, reviewer, words, evidence=()):
    rule = sample.rule(author, reviewer, tool="grant_credit", title="Mind the terms", spec={"eligibility": words})
    for episode in evidence:
        add_evidence(rule, episode=episode)
    return rule
