import pytest

from memory.search import embeddings
from reflection.reflectors.similar_episodes import similar_episodes
from tests import sample
from tests.reflection.desk import LOOK_UP, refunded

REQUEST = "Please refund the broken lamp."


@pytest.mark.parametrize("vectors", ["off", "not made yet", "made"])
def test_three_failures_and_two_successes_are_chosen_from_those_alike(project, outsider, request, vectors):
    if vectors != "off":
        request.getfixturevalue("local_embeddings")
    alike = [refunded(project, request=REQUEST, outcome=outcome) for outcome in ["failed"] * 4 + ["passed"] * 3]
    sample.episode(project, request="Which way is the station?")
    refunded(outsider.project, request=REQUEST)
    if vectors == "made":
        embeddings.embed_new_text()
    found = similar_episodes(alike[0])
    assert set(found.failures) == set(alike[1:4])
    assert len(found.successes) == 2
    assert set(found.successes) < set(alike[4:])


def test_a_shared_class_of_error_orders_near_equals_and_lifts_no_stranger(project):
    refused = sample.refund(40, "Error: too late")
    stranger = sample.episode(project, refused, request="Send money to my cousin abroad.")
    same_class = sample.episode(project, refused, request=REQUEST)
    other_class = sample.episode(project, sample.refund(40), request=REQUEST)
    found = similar_episodes(sample.episode(project, refused, request=REQUEST)).failures
    assert found[0] == same_class
    assert set(found) == {same_class, other_class, stranger}

    for episode in (same_class, stranger):
        episode.request = stranger.request
        episode.save()
    assert similar_episodes(project.episodes.last()).failures[0] == other_class


def test_copies_of_one_episode_do_not_crowd_out_a_different_one(project):
    for _ in range(4):
        refunded(project, request="Please refund the broken lamp now.")
    different = refunded(project, request="The chair is scratched, so refund it.")
    own = refunded(project, request="Refund the broken lamp and the scratched chair now.")
    assert different in similar_episodes(own).failures


def test_only_the_latest_of_each_source_are_candidates(project, monkeypatch):
    monkeypatch.setattr("reflection.reflectors.similar_episodes.RECENT", 3)
    twin = sample.episode(project, LOOK_UP, request=REQUEST)
    for _ in range(3):
        sample.episode(project, LOOK_UP, request="Where is my lamp?")
    own = sample.episode(project, LOOK_UP, request=REQUEST)
    assert twin not in similar_episodes(own).failures


def test_a_sandbox_draws_only_on_the_episodes_own_run(project):
    project.sandbox = True
    project.save()
    own, mate, _ = (refunded(project, run=run) for run in ("a", "a", "b"))
    assert similar_episodes(own, tool="refund").failures == [mate]
