from datetime import timedelta

import pytest
from django.utils import timezone

from memory.episodes.storage import store_episodes
from memory.episodes.tallies import count_episodes
from memory.jobs import runner
from memory.models import JobState
from memory.readers import read_document
from memory.readers.traces import otel
from reflection.ingest import traces
from reflection.ingest.feedback import give_feedback, rate_episode
from reflection.models import Span, Trace
from tests.memory.readers import shapes
from tests.memory.readers.shapes import CALLS


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(traces, "QUIET", timedelta(0))


def deliver(actor, spans):
    assert traces.receive_spans(actor=actor, records=spans) == []
    traces.assemble_traces()


def stored_calls(episode):
    return [(c.step, c.tool, c.args, c.result_text, c.status) for c in episode.calls.order_by("position")]


@pytest.mark.parametrize("order", [range(7), range(6, -1, -1), (3, 6, 3, 0, 5, 1, 6, 4, 2, 0)])
def test_spans_that_come_late_twice_or_out_of_order_end_in_one_episode(agent, project, order):
    ids = set()
    for index in order:
        deliver(agent, [shapes.genai()[index]])
        ids.update(project.episodes.values_list("pk", flat=True))
    assert len(ids) == count_episodes(project) == 1
    assert stored_calls(project.episodes.get()) == CALLS
    assert Span.objects.count() == 7


def test_trace_is_not_built_while_its_spans_are_still_coming(agent, project, monkeypatch):
    monkeypatch.setattr(traces, "QUIET", timedelta(minutes=1))
    deliver(agent, shapes.genai())
    assert (project.episodes.count(), Span.objects.count()) == (0, 7)


def test_span_that_arrives_during_a_build_is_in_the_episode(agent, project, monkeypatch):
    first, *late = shapes.genai()[1:]
    read_trace = otel.read_trace

    def read_while_more_arrive(records):
        record = read_trace(records)
        traces.receive_spans(actor=agent, records=late)
        return record

    monkeypatch.setattr(otel, "read_trace", read_while_more_arrive)
    deliver(agent, [first])
    assert stored_calls(project.episodes.get()) == CALLS


def test_late_root_span_names_the_run_fails_the_episode_and_starts_one_reflection(agent, project):
    root, *others = shapes.genai()
    deliver(agent, others[:-1])
    deliver(agent, [{**root, "attributes": {"mpr.outcome": "failed", "mpr.run": "nightly", "mpr.task": "refund"}}])
    deliver(agent, others)
    episode = project.episodes.get()
    assert (episode.outcome, episode.run.name, episode.task) == ("failed", "nightly", "refund")
    assert episode.reflections.count() == count_episodes(project, outcome="failed", run=episode.run) == 1


def test_feedback_stays_on_its_call_when_late_spans_put_steps_before_it(agent, qa, project):
    deliver(agent, [shapes.genai()[5]])
    feedback, _ = give_feedback(actor=qa, episode=project.episodes.get(), text="Too late.", step=1)
    deliver(agent, shapes.genai())
    feedback.refresh_from_db()
    assert feedback.step == project.episodes.get().calls.get(tool="refund").step == 6


def test_persons_rating_outlasts_a_late_span(agent, qa, project):
    deliver(agent, shapes.genai()[:2])
    rate_episode(actor=qa, episode=project.episodes.get(), outcome="passed")
    deliver(agent, shapes.genai())
    assert project.episodes.get().outcome == "passed"


def test_same_trace_id_in_two_projects_makes_an_episode_in_each(agent, outsider):
    deliver(agent, shapes.genai())
    deliver(outsider, shapes.genai()[:2])
    assert [actor.project.episodes.get().call_count for actor in (agent, outsider)] == [3, 2]


def test_stray_span_does_not_replace_an_episode_that_came_from_a_file(agent, project):
    store_episodes(project=project, records=read_document(shapes.genai()))
    deliver(agent, shapes.genai()[1:2])
    assert stored_calls(project.episodes.get()) == CALLS
    assert "already has the id" in Trace.objects.get(state=JobState.FAILED).error


def test_spans_of_an_erased_episode_are_refused(agent, project):
    deliver(agent, shapes.genai()[:2])
    project.episodes.update(erased_at=timezone.now())
    assert traces.receive_spans(actor=agent, records=shapes.genai()[2:3]) == ["The trace's episode has been erased."]
    assert Span.objects.count() == 2


def test_trace_past_its_size_limit_takes_no_more_spans(agent, monkeypatch):
    deliver(agent, shapes.genai()[:2])
    monkeypatch.setattr(otel, "TRACE_BYTES", Trace.objects.get().size)
    assert traces.receive_spans(actor=agent, records=shapes.genai()) == [otel.TRACE_TOO_LARGE] * 5


def test_trace_that_is_not_an_agents_makes_no_episode_and_no_failure(agent, project):
    deliver(agent, [shapes.span(1, {"http.route": "/healthz"})])
    assert (project.episodes.count(), Trace.objects.get().state) == (0, JobState.DONE)


def test_trace_whose_worker_died_is_built_after_the_sweep(agent, project):
    traces.receive_spans(actor=agent, records=shapes.genai())
    Trace.objects.update(state=JobState.RUNNING, attempts=1)
    runner.release_lost(Trace)
    traces.assemble_traces()
    assert stored_calls(project.episodes.get()) == CALLS


def test_old_spans_are_forgotten_and_their_episode_stays(agent, project):
    deliver(agent, shapes.genai())
    Trace.objects.update(due_at=timezone.now() - traces.KEPT_FOR - timedelta(minutes=1))
    traces.assemble_traces()
    assert (Span.objects.count(), project.episodes.count()) == (0, 1)


def test_annotation_that_comes_later_on_a_span_of_its_own_rates_the_episode_and_becomes_feedback_once(agent, project):
    *spans, last = shapes.openinference()
    note = {"name": "correctness", "label": "incorrect", "annotator_kind": "HUMAN", "explanation": "Too late."}
    link = {key: spans[0][key] for key in ("trace_id", "span_id")}
    carrier = shapes.span(99, shapes.flattened("trace.annotations.0.annotation", note), trace="d" * 32, links=[link])

    for batch in (spans, [carrier], [last]):
        deliver(agent, batch)

    episode = project.episodes.get()
    assert (episode.outcome, episode.reflections.get().feedback.text) == ("failed", "Too late.")
    assert count_episodes(project, has_feedback=True) == 1
