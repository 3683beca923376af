import json
from datetime import UTC, datetime

import pytest

from governance import backtests
from governance.access.actors import shell
from governance.access.projects import create_project
from governance.backtests import delete_draft_backtests, explain_blocks, start_backtest
from governance.job_retries import retry_job
from governance.models import Backtest, BacktestPart
from memory.episodes.storage import ImportOptions
from memory.errors import ForbiddenError, RefusedError
from memory.formats.times import parse_time
from memory.jobs import runner
from memory.readers import read_path
from reflection.ingest.intake import import_episodes
from tests import sample


def backtest(project, require="args.amount <= 100", tool="refund", **options):
    return runner.finish(start_backtest(actor=shell(project), tool=tool, require=require, **options))


def counts(backtest):
    return {name: getattr(backtest, name) for name in Backtest.COUNTS}


def test_calls_are_counted_by_verdict_and_episodes_by_outcome(project, outsider):
    twice = sample.episode(project, sample.refund(900), sample.refund(901))
    sample.episode(project, sample.refund(20), sample.refund("900"), outcome="passed")
    sample.episode(project, sample.refund(900, "Error: too much"), outcome="passed")
    sample.episode(project, ("refund", "{broken", "Refunded."), outcome="unrated")
    sample.episode(outsider.project, sample.refund(900))

    result = backtest(project)

    assert counts(result) == {
        "calls": 6,
        "violated": 3,
        "unknown": 2,
        "refused_anyway": 1,
        "failed_episodes_blocked": 1,
        "passed_episodes_blocked": 1,
        "unrated_episodes_blocked": 1,
    }
    assert [(each["episode"], each["step"]) for each in result.blocked[:2]] == [(twice.pk, 3), (twice.pk, 5)]
    assert [each["cause"] for each in explain_blocks(result, result.blocked[:2])] == ["amount is 900", "amount is 901"]


@pytest.mark.parametrize("tool", ["refund", "mcp_orders__refund"])
def test_calls_with_an_mcp_servers_prefix_are_found_under_either_name(project, tool):
    sample.episode(project, *[("mcp_orders__refund", {"amount": 5}, "OK")] * 2, ("mcp_orders__ship", {}, "OK"))

    result = backtest(project, f"!calls('{tool}').exists(c, c.args.amount == args.amount)", tool=tool)

    assert (result.calls, result.violated) == (2, 1)
    assert explain_blocks(result, result.blocked)[0]["call"].tool == "mcp_orders__refund"


SUMMARY = {"role": "user", "content": "Here is a summary of the conversation to date:\n\nThey said yes."}


@pytest.mark.parametrize(
    ("opening", "unknown"),
    [
        ([SUMMARY], 1),
        ([{"type": "human", "content": "In short.", "additional_kwargs": {"lc_source": "summarization"}}], 1),
        ([{"role": "assistant", "content": "For context, here is the conversation so far: ..."}], 1),
        ([{"type": "compaction", "encrypted_content": "..."}], 1),
        ([{"role": "tool", "tool_call_id": "earlier", "content": "Refunded."}], 1),
        ([{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}, SUMMARY], 0),
    ],
)
def test_transcript_that_starts_after_its_conversation_has_missing_history(project, opening, unknown):
    sample.episode(project, messages=[*opening, *sample.messages(sample.refund(5))[2:]])

    result = backtest(project, "size(calls('refund')) == 0")

    assert (result.calls, result.unknown) == (1, unknown)


def test_unknown_blocks_nothing_where_the_constraint_allows_it(project):
    sample.episode(project, sample.refund(None))

    result = backtest(project, on_unknown="allow")

    assert (result.unknown, result.blocked) == (1, [])


def test_run_narrows_the_scope(project):
    sample.episode(project, sample.refund(900), run="old")
    newer = sample.episode(project, sample.refund(20), run="new")

    assert (backtest(project).calls, backtest(project, run=newer.run).calls) == (2, 1)


def test_condition_reads_the_episodes_own_clock_context_and_user_message(project):
    require = 'now < timestamp("2020-01-02") && context.tier == "gold" && user_message.contains("yes")'
    facts = {"context": {"tier": "gold"}, "request": "yes please"}
    sample.episode(project, sample.refund(1), now=datetime(2020, 1, 1, tzinfo=UTC).isoformat(), **facts)
    clockless = sample.episode(project, sample.refund(1), **facts)

    result = backtest(project, require)

    assert [(each["episode"], each["verdict"]) for each in result.blocked] == [(clockless.pk, "unknown")]
    assert (result.lacks_clock, backtest(project, "args.absent > 0").lacks_clock) == (True, False)


@pytest.mark.parametrize(
    "require",
    [
        'calls("get_order").exists(c, c.args.id == args.order_id && c.result.paid == args.amount)',
        'calls("get_" + "order").exists(c, c.args.id == args.order_id && c.result.paid == args.amount)',
        'seen("id", args.order_id).paid == args.amount',
    ],
)
def test_condition_sees_the_other_tools_that_it_reads(project, require):
    order = ("get_order", {"id": "A1"}, {"id": "A1", "paid": 20})
    sample.episode(project, order, sample.refund(20))
    wrong = sample.episode(project, order, sample.refund(30))

    assert [(each["episode"], each["verdict"]) for each in backtest(project, require).blocked] == [
        (wrong.pk, "violated")
    ]


@pytest.fixture
def in_parts(project, monkeypatch):
    """Seven episodes, and parts of two, with no worker to help. Gives the result of the backtest in one piece."""
    for amount in (900, 20, None, 901, 902, 20, 903):
        sample.episode(project, sample.refund(amount), sample.refund(amount, "Error: twice"))
    whole = backtest(project)
    monkeypatch.setattr(backtests, "can_spread", lambda: True)
    monkeypatch.setattr(backtests, "EPISODES_PER_PART", 2)
    return whole


def test_backtest_in_parts_gives_the_same_result_with_no_worker(project, in_parts):
    result = backtest(project)

    assert (counts(result), result.blocked, result.progress) == (counts(in_parts), in_parts.blocked, 7)
    assert not BacktestPart.objects.exists()


def test_failed_part_fails_its_backtest_and_a_retry_runs_only_that_part(project, in_parts, monkeypatch):
    run_part, started = backtests.run_part, []

    def fail_the_second(part):
        started.append(part.pk)
        if len(started) == 2:
            raise RefusedError("The disk is full.")
        run_part(part)

    monkeypatch.setattr(backtests, "run_part", fail_the_second)
    result = backtest(project)
    assert (result.state, result.error, result.calls) == ("failed", "The disk is full.", None)

    runner.retry(result)
    runner.finish(result)

    assert started[4:] == [started[1]]
    assert (counts(result), result.blocked) == (counts(in_parts), in_parts.blocked)


def test_public_episodes_give_the_reference_counts(db, shared):
    for case in json.loads((shared / "cases/backtests.json").read_text()):
        project = create_project(name=case["episodes"])
        options = ImportOptions(now=parse_time(case["now"]))
        import_episodes(actor=shell(project), items=read_path(shared / case["episodes"]), options=options)

        for constraint in case["constraints"]:
            found = counts(backtest(project, constraint["require"], constraint["tool"]))
            assert found == constraint["expect"] | {"unrated_episodes_blocked": 0}, constraint["name"]


def test_the_agent_role_neither_starts_nor_retries_nor_deletes_a_backtest(agent, qa):
    started = start_backtest(actor=qa, tool="refund", require="true")
    Backtest.objects.update(state="failed")

    with pytest.raises(ForbiddenError, match="qa role"):
        start_backtest(actor=agent, tool="refund", require="true")
    with pytest.raises(ForbiddenError, match="qa role"):
        retry_job(actor=agent, job=started)
    with pytest.raises(ForbiddenError, match="qa role"):
        delete_draft_backtests(actor=agent, ids=[started.pk])
    assert Backtest.objects.get().state == "failed"


def test_a_draft_is_deleted_only_if_it_is_finished_unused_and_of_the_actors_project(project, qa, outsider):
    proposed = runner.finish(sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT).backtest)
    finished, foreign = backtest(project), backtest(outsider.project)
    waiting = start_backtest(actor=qa, tool="refund", require="true")

    deleted = delete_draft_backtests(actor=qa, ids=[each.pk for each in (proposed, finished, foreign, waiting)])

    assert deleted == [finished.pk]
    assert set(Backtest.objects.all()) == {proposed, foreign, waiting}
