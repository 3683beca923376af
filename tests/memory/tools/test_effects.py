"""Whether a tool changes anything: who has the last word, and what follows from the answer."""

import json
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from governance.tools import correct_tool_effect
from memory.episodes.storage import replace_episode, store_episodes
from memory.episodes.tallies import changing
from memory.errors import ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import Regrouping
from memory.readers import read_document
from memory.tools.effects import Effects, effect_of
from reflection.ingest.erasure import erase_episode
from tests import sample
from tests.memory.readers import shapes

STATUS = ("git_status", {}, "Clean.")
READ_ONLY = {"readOnlyHint": True}


def declared(name, annotations):
    return [{"name": name, "inputSchema": {"type": "object"}, "annotations": annotations}]


def groups(project):
    """Each episode's group, once it is sure that the tallies agree."""
    sample.finish_jobs()
    stored = list(project.episodes.order_by("pk").values_list("symptom", "symptom_tool"))
    tallied = [(each.symptom, each.symptom_tool) for each in project.tallies.all() for _ in range(each.episodes)]
    assert sorted(tallied) == sorted(stored)
    return stored


@pytest.mark.parametrize(
    ("name", "annotations", "effect"),
    [
        ("git_status", READ_ONLY, (True, "annotations")),
        ("git_status", {"readOnlyHint": True, "destructiveHint": True}, (True, "annotations")),
        ("get_lock", {"readOnlyHint": False, "destructiveHint": False}, (False, "annotations")),
        ("get_lock", {"destructiveHint": True}, (False, "annotations")),
        ("get_lock", {"destructiveHint": False}, (True, "name")),
        ("git_status", {"readOnlyHint": "true"}, (False, "name")),
        ("git_status", ["readOnlyHint"], (False, "name")),
    ],
)
def test_annotations_of_a_posted_episode_outrank_the_name(api, agent, name, annotations, effect):
    reply = api(agent).post("/api/v1/episodes", sample.body(tools=declared(name, annotations)))

    assert reply.status_code == 201
    assert effect_of(agent.project.tools.get()) == effect
    assert Effects.of(agent.project).is_read_only(name) is effect[0]


def as_spans(tools):
    traced = shapes.traced(shapes.genai_model, shapes.genai_tool)
    return shapes.spans_of([each | {"gen_ai.tool.definitions": json.dumps(tools)} for each in traced])


@pytest.mark.parametrize(
    "document",
    [
        sample.body(tools=declared("git_status", READ_ONLY)),
        sample.body(tools=[{"type": "function", "function": declared("git_status", READ_ONLY)[0]}]),
        sample.body(tools=[{"type": "function", "function": {"name": "git_status"}, "annotations": READ_ONLY}]),
        shapes.atif() | {"agent": {"name": "coder", "tool_definitions": declared("git_status", READ_ONLY)}},
        as_spans(declared("git_status", READ_ONLY)),
    ],
    ids=["MCP's shape", "in a function", "beside a function", "ATIF", "OpenTelemetry"],
)
def test_annotations_are_read_from_an_imported_file(project, document):
    store_episodes(project=project, records=[shapes.read_one(json.dumps(document).encode())])

    assert effect_of(project.tools.get(name="git_status")) == (True, "annotations")


def test_declaration_without_annotations_leaves_the_earlier_ones(project):
    bodies = [sample.body(tools=declared("git_status", annotations)) for annotations in (READ_ONLY, None)]
    store_episodes(project=project, records=read_document(bodies))
    sample.episode(project, tools=declared("git_status", None))

    assert effect_of(project.tools.get()) == (True, "annotations")


def test_episode_is_grouped_by_the_annotations_that_it_brings(project):
    episode = sample.episode(project, STATUS, expected_calls=[], tools=declared("git_status", READ_ONLY))

    assert (episode.symptom, Regrouping.objects.count()) == ("", 0)


def test_replaced_episode_is_grouped_by_its_new_annotations(project):
    episode = sample.episode(project, STATUS, expected_calls=[])
    [record] = read_document(sample.body(STATUS, expected_calls=[], tools=declared("git_status", READ_ONLY)))

    replace_episode(episode=episode, record=record)

    assert episode.symptom == ""


def test_later_annotations_regroup_earlier_episodes_of_that_project_alone(project, outsider):
    for each in (project, outsider.project):
        sample.episode(each, STATUS, expected_calls=[])

    sample.episode(project, tools=declared("git_status", READ_ONLY))

    assert groups(project) == [("", ""), ("", "")]
    assert groups(outsider.project) == [("extra_call", "git_status")]


def test_correction_outranks_annotations_and_regroups_until_it_is_cleared(project, reviewer, monkeypatch):
    monkeypatch.setattr("memory.episodes.regrouping.EPISODES_AT_ONCE", 2)
    tools, missing = declared("git_status", READ_ONLY), [{"tool": "git_status", "args": {}}]
    sample.episode(project, STATUS, expected_calls=[], tools=tools)
    sample.episode(project, sample.refund(5), STATUS)
    sample.episode(project, sample.refund(5, "Error: no"), expected_calls=missing)
    before, tool = groups(project), project.tools.get(name="git_status")
    assert before == [("", ""), ("", "refund"), ("tool_error", "refund")]

    correct_tool_effect(actor=reviewer, tool=tool, read_only=False)
    assert groups(project) == [("extra_call", "git_status"), ("", "git_status"), ("missing_call", "git_status")]
    assert sample.episode(project, STATUS, tools=tools).symptom_tool == "git_status"

    correct_tool_effect(actor=reviewer, tool=tool, read_only=None)
    assert groups(project) == [*before, ("", "")]
    events = project.audit_events.filter(action="tool.corrected").order_by("sequence")
    assert [(event.actor, event.after) for event in events] == [
        ("reviewer", {"read_only": False, "source": "reviewer"}),
        ("reviewer", {"read_only": True, "source": "annotations"}),
    ]


def test_regrouping_takes_no_more_queries_for_more_episodes(project, reviewer, django_assert_max_num_queries):
    for amount in range(50):
        sample.episode(project, sample.refund(amount), STATUS)
    correct_tool_effect(actor=reviewer, tool=project.tools.get(name="git_status"), read_only=True)

    with django_assert_max_num_queries(50):
        runner.run_next(Regrouping.objects.all())

    assert groups(project) == [("", "refund")] * 50


def test_erased_episode_keeps_its_group(project, reviewer, admin):
    erase_episode(actor=admin, episode=sample.episode(project, sample.refund(5), STATUS), reason="Asked.")
    before = groups(project)

    correct_tool_effect(actor=reviewer, tool=project.tools.get(name="git_status"), read_only=True)

    assert groups(project) == before


def test_only_a_reviewer_of_the_tools_project_corrects_it(project, qa, outsider):
    sample.episode(project, STATUS)

    with pytest.raises(ForbiddenError):
        correct_tool_effect(actor=qa, tool=project.tools.get(), read_only=True)
    with pytest.raises(RefusedError, match="not one of this project's tools"):
        correct_tool_effect(actor=outsider, tool=project.tools.get(), read_only=True)
    assert project.tools.get().corrected_read_only is None


def test_upgrade_regroups_what_an_earlier_guess_stored(project):
    episode = sample.episode(project, ("check_in_guest", {}, "Done."), expected_calls=[])
    with changing(episode):
        episode.symptom = episode.symptom_tool = ""

    migration = import_module("memory.migrations.0014_regroup_episodes")
    migration.start_regrouping(apps, SimpleNamespace(connection=connection))

    assert groups(project) == [("extra_call", "check_in_guest")]
