from datetime import UTC, datetime

import pytest

from memory.episodes.records import Call
from memory.episodes.storage import ImportOptions, replace_episode, store_episodes
from memory.episodes.symptoms import find_symptoms
from memory.episodes.tallies import count_episodes
from memory.models import Transcript
from memory.readers import read_document
from memory.tools.effects import BY_NAME
from reflection.ingest.feedback import give_feedback
from reflection.ingest.intake import import_episodes
from tests import sample
from tests.memory.readers import logs, shapes


def store(project, *bodies, **options):
    records = [record for body in bodies for record in read_document(body)]
    return store_episodes(project=project, records=records, options=ImportOptions(**options))


def test_same_content_is_one_episode_in_a_run_and_another_in_the_next(project):
    body = sample.body(sample.refund(20))
    reordered = dict(reversed(body.items())) | {"messages": [dict(reversed(each.items())) for each in body["messages"]]}

    assert [item.status for item in store(project, body, reordered, run="a")] == ["created", "repeated"]
    assert [item.status for item in store(project, body, run="b")] == ["created"]
    assert (count_episodes(project), project.tools.get().call_count) == (2, 2)


def test_import_again_with_a_clock_sets_it_and_adds_nothing(project):
    body, now = sample.body(), datetime(2024, 5, 15, tzinfo=UTC)
    store(project, body)

    store(project, body, now=now)

    assert project.episodes.get().now == now


@pytest.mark.parametrize(("threshold", "outcome"), [(1.0, "failed"), (0.5, "passed")])
def test_reward_is_held_against_the_threshold(project, threshold, outcome):
    [item] = store(project, sample.body(reward=0.5), pass_threshold=threshold)

    assert item.episode.outcome == outcome


def test_tallies_follow_feedback_and_corrections(project, qa):
    first, _ = sample.episode(project), sample.episode(project)

    give_feedback(actor=qa, episode=first, text="This one was fine.", outcome="passed")

    assert count_episodes(project, outcome="failed", has_feedback=False) == 1
    assert count_episodes(project, outcome="passed", has_feedback=True) == 1
    assert count_episodes(project) == 2


def test_replaced_episode_keeps_its_id_its_feedback_and_its_rating(project, qa):
    episode = sample.episode(project, sample.refund(20), external_id="t", outcome="unrated")
    give_feedback(actor=qa, episode=episode, text="Wrong.", outcome="failed")
    [fuller] = read_document(sample.body(sample.refund(20), sample.refund(30), external_id="t"))

    replace_episode(episode=episode, record=fuller)

    stored = project.episodes.get()
    assert (stored.pk, stored.outcome, stored.calls.count(), stored.feedback.count()) == (episode.pk, "failed", 2, 1)
    assert (count_episodes(project), project.tools.get().call_count) == (1, 2)


@pytest.mark.parametrize(
    ("calls", "expected", "symptom"),
    [
        ([sample.refund(20)], [], ("extra_call", "refund")),
        ([sample.refund(20)], [{"tool": "refund", "args": {"amount": 5}}], ("wrong_arguments", "refund")),
        ([("get_order", {}, "{}")], [{"tool": "refund", "args": {}}], ("missing_call", "refund")),
        ([sample.refund(20, "Error: no")], None, ("tool_error", "refund")),
        ([("get_order", {}, "{}")] * 3, None, ("loop", "get_order")),
        ([sample.refund(20), ("get_order", {}, "{}")], None, ("", "refund")),
        ([("get_order", {}, "{}")], None, ("", "")),
    ],
)
def test_episode_is_grouped_by_its_most_telling_symptom(project, calls, expected, symptom):
    episode = sample.episode(project, *calls, expected_calls=expected)

    assert (episode.symptom, episode.symptom_tool) == symptom


def test_look_ups_are_told_by_their_verb():
    names = ["get_order", "crm.searchContacts", "mcp__files__read_file", "cancel_order", "checkout", "退款"]

    assert [BY_NAME.is_read_only(name) for name in names] == [True, True, True, False, False, False]


def test_catalogue_learns_fields_from_accepted_calls_and_masks_keys_that_are_ids(project):
    result = {"cards": {"card_4421": {"last_four": "1"}}, "items": [{"price": 2.5}]}
    sample.episode(project, ("get_order", {"order_id": "A1"}, result), ("get_order", {"oder_id": 1}, "Error: what"))

    tool = project.tools.get()
    assert (tool.argument_fields, tool.call_count, tool.error_count) == ({"order_id": "string"}, 2, 1)
    assert (tool.result_fields["cards.*.last_four"], tool.result_fields["items[].price"]) == ("string", "number")
    assert "4421" not in str(tool.result_fields)


def test_catalogue_learns_declared_tools_even_from_a_schema_that_refers_to_itself(project):
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    parameters = {"properties": {"box": {"anyOf": [{"$ref": "#/$defs/node"}]}}, "$defs": {"node": node}}
    function = {"name": "pack", "description": "Pack a box.", "parameters": parameters}

    sample.episode(project, tools=[{"type": "function", "function": function}])

    tool = project.tools.get()
    assert (tool.description, tool.argument_fields["box.next.size"]) == ("Pack a box.", "number")


def test_new_tool_raises_an_alert_only_beside_enforced_rules(project, qa, reviewer):
    sample.episode(project, ("get_order", {}, "{}"))
    sample.rule(qa, reviewer, mode="enforced")

    sample.episode(project, ("get_order", {}, "{}"), sample.refund(20), ("refund_v2", {}, "Done."))

    assert list(project.tools.filter(alert=True).values_list("name", flat=True)) == ["refund_v2"]


def test_batch_too_large_for_one_statement_keeps_awkward_text_exactly(project):
    awkward = ["tab\tline\nslash\\N", "\\.", "nul\x00", "half\ud83d", "\x1bmark", "100%s", "退款", ""] * 4
    records = [read_document(sample.body(sample.refund(20, text)))[0] for text in awkward]

    stored = [item.episode for item in store_episodes(project=project, records=records)]

    assert [episode.calls.get().result_text for episode in stored] == awkward
    assert [episode.transcript.messages for episode in stored] == [record.messages for record in records]


def test_catalogue_keeps_no_key_that_may_be_a_name(project):
    sample.episode(project, sample.refund(20, {"passengers": {"Zebulon Quax": {"seat": "4A"}}}))

    assert set(project.tools.get().result_fields) == {"passengers", "passengers.*", "passengers.*.seat"}


def imported(actor, bodies, run=""):
    return import_episodes(actor=actor, items=read_document(bodies), options=ImportOptions(run=run))


@pytest.mark.parametrize("names", [("", "monday", "", "monday"), ("monday", "")])
def test_same_file_with_and_without_a_run_name_gives_its_episodes_once_and_in_that_run(project, qa, names):
    bodies = [{"messages": shapes.chat()}, {"messages": shapes.chat(), "external_id": "t"}]

    created = [imported(qa, bodies, run).created for run in names]

    assert (created[0], sum(created)) == (2, 2)
    assert count_episodes(project) == count_episodes(project, run=project.runs.get(name="monday")) == 2
    assert project.audit_events.filter(action="episodes.moved").count() == (names[0] == "")


def test_episode_with_an_id_stays_in_its_run_and_the_import_says_so(project, qa):
    body = {"messages": shapes.chat(), "external_id": "t"}
    imported(qa, body, "monday")

    [warning] = imported(qa, body, "tuesday").warnings

    assert ("another run" in warning.reason, project.episodes.get().run.name) == (True, "monday")


def test_session_that_has_grown_updates_its_episode_and_keeps_its_feedback(project, qa):
    log = logs.claude_code()
    imported(qa, log[:8])
    give_feedback(actor=qa, episode=project.episodes.get(), text="Wrong order.", step=3, outcome="failed")

    summaries = [imported(qa, lines) for lines in (log, log[:8], log)]

    assert [(summary.created, summary.rejected) for summary in summaries] == [(0, [])] * 3
    episode = project.episodes.get()
    assert (episode.calls.count(), episode.outcome, episode.feedback.get().step) == (3, "failed", 3)
    assert imported(qa, [*log[:3], logs.claude_line(3, "assistant", [logs.tool_use("x", "pay", {})])]).rejected


def test_trace_without_arguments_has_the_digest_that_it_was_first_stored_under(project):
    run = shapes.span(2, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"})
    [item] = store(project, [run])
    assert item.episode.content_digest == "cca627fad80f49f06d6c329a1290cc31de3ba4f50903686be8823fd425776cb1"


def test_comparisons_with_expected_calls_grow_in_step_with_their_number():
    compared = []

    class Amount(int):
        __hash__ = int.__hash__

        def __eq__(self, other):
            compared.append(self)
            return int(self) == other

    def comparisons(count):
        calls = [Call(position=n, step=n, tool="pay", args={"sum": Amount(n)}, args_text=str(n)) for n in range(count)]
        expected = [{"tool": "pay", "args": {"sum": number}} for number in range(count // 2, count * 3 // 2)]
        compared.clear()
        assert len(find_symptoms(calls, Transcript(expected_calls=expected), BY_NAME, halted=False)) == count // 2
        return len(compared)

    assert comparisons(1200) < 6 * comparisons(300)
