import random
from dataclasses import replace

import pytest

from benchmarks.mining import FILES, Constraint, block_every_write, load, score
from memory.episodes.transcripts import index_calls
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.constraints import try_condition
from reflection.mining.guidance import Guidance
from reflection.mining.miner import acting_tools, mine
from reflection.mining.truth_table import Table
from tests.reflection.mining.planted import NOW, episodes, rated, visits
from tests.sample import messages

LOAN = 'seen("loan_id", args.loan_id)'


def requires(rated_episodes):
    return [finding.require for finding in mine(rated_episodes)]


def episode_of(number, passed, *calls, steps=None, **fields):
    steps = steps or messages(*calls)
    return RatedEpisode(task=f"t{number}", passed=passed, calls=index_calls(steps), messages=steps, **fields)


@pytest.mark.parametrize(
    ("passes", "require"),
    [
        (lambda visit: visit.credit <= 500, "args.credit <= 500"),
        (lambda visit: visit.grade != "heavy", f'{LOAN}.grade != "heavy"'),
        (lambda visit: visit.credit <= visit.deposit, f"args.credit <= {LOAN}.deposit"),
        (lambda visit: visit.days_out < 30, f'now - timestamp({LOAN}.lent_at) <= duration("720h")'),
        (lambda visit: visit.inspected, 'size(calls("inspect_loan")) > 0'),
        (lambda visit: not visit.repeated, 'size(calls("grant_credit")) == 0'),
        (
            lambda visit: visit.insured or visit.grade == "hand",
            f'cel.bind(loan, {LOAN}, loan.insured || loan.grade == "hand")',
        ),
    ],
    ids=["argument", "looked-up choice", "bound", "time", "order", "count", "exception"],
)
def test_a_planted_rule_is_found_from_outcomes_alone_and_nothing_else(passes, require):
    [finding] = mine(episodes(passes))

    assert (finding.tool, finding.require, finding.harmed) == ("grant_credit", require, 0)
    assert finding.caught == sum(not passes(visit) for visit in visits())


def test_two_planted_rules_are_both_found():
    found = requires(episodes(lambda visit: visit.credit <= 500 and visit.inspected))

    assert sorted(found) == ["args.credit <= 500", 'size(calls("inspect_loan")) > 0']


def test_a_planted_rule_is_found_among_failures_with_other_causes():
    found = requires(episodes(lambda visit: visit.grade != "heavy" and visit.number % 7 > 0))

    assert found == [f'{LOAN}.grade != "heavy"']


def test_a_finding_tells_the_agent_what_must_hold():
    [finding] = mine(episodes(lambda visit: visit.days_out < 30))

    assert finding.message == "Call grant_credit only if the loan's lent at is at most 30 days ago."


def test_shuffled_outcomes_yield_next_to_nothing():
    outcomes = [visit.credit <= 400 for visit in visits(40)]
    offers = 0
    for seed in range(20):
        random.Random(seed).shuffle(outcomes)
        offers += bool(mine([rated(visit, passed) for visit, passed in zip(visits(40), outcomes, strict=True)]))

    assert offers <= 2


def test_a_tool_that_usually_fails_for_no_visible_reason_yields_nothing():
    callers = [rated(visit, passed=visit.number % 6 == 0) for visit in visits()]
    others = [episode_of(number, True) for number in range(120)]

    assert mine(callers + others) == []


@pytest.mark.parametrize("passes", [lambda visit: visit.clerk != "Ada", lambda visit: visit.number % 4 > 0])
def test_failures_that_follow_a_name_or_an_id_yield_nothing(passes):
    assert mine(episodes(passes)) == []


def test_failures_from_two_tasks_yield_nothing_however_often_they_were_tried():
    def task_of(visit):
        return f"hard-{visit.number % 2}" if visit.credit > 500 else f"visit-{visit.number}"

    assert mine([rated(visit, visit.credit <= 500, task=task_of(visit)) for visit in visits()]) == []


@pytest.mark.parametrize("tool", ["search_stock", "transfer_to_human"])
def test_reading_and_handing_over_are_never_blocked(tool):
    def tried(name):
        return [episode_of(n, n < 40, (name, {"level": n}, "Done.")) for n in range(60)]

    assert requires(tried("raise_stock")) != []
    assert requires(tried(tool)) == []


def test_a_condition_too_rare_for_one_tool_is_found_across_several():
    def attempt(number):
        agreed = number % 3 > 0
        steps = messages((f"action_{'abcdefgh'[number % 8]}", {}, "Done."), request="Okay, do." if agreed else "Hmm.")
        chatter = [{"role": "user", "content": "Thanks."}] * 2
        return episode_of(number, agreed, steps=steps + chatter)

    findings = mine([attempt(number) for number in range(48)])

    assert {finding.require for finding in findings} == {r'user_message.matches(r"(?i)\bokay\b")'}
    assert len(findings) == 8


def test_a_threshold_in_the_instructions_is_preferred_to_a_round_one():
    def attempt(number):
        size = number * 5 if number < 40 else 400 + number
        steps = messages(("order_stock", {"size": size}, "Done."))
        steps[0]["content"] = "Be brief.\nNever order more than 365 units."
        return episode_of(number, number < 40, steps=steps)

    assert requires([attempt(number) for number in range(60)]) == ["args.size <= 365"]


def test_an_unknown_verdict_is_allowed_where_right_calls_meet_it():
    def with_clock(visit):
        return rated(visit, visit.days_out < 30, now=None if visit.days_out < 3 else NOW)

    [with_gaps] = mine([with_clock(visit) for visit in visits()])
    [complete] = mine(episodes(lambda visit: visit.days_out < 30))

    assert (with_gaps.on_unknown, complete.on_unknown) == ("allow", "deny")


@pytest.mark.parametrize("rated_episodes", [[], episodes(lambda visit: True, 9), episodes(lambda visit: False, 9)])
def test_episodes_with_nothing_to_contrast_yield_nothing(rated_episodes):
    assert mine(rated_episodes) == []


def test_odd_arguments_and_results_do_not_hide_a_rule():
    oddities = [None, float("nan"), 10**400, "\x00\ud800", [], [[1]], [{"id": {}}], {"": 1}, True, "2030-13-45", 1e-320]

    def attempt(number):
        odd = oddities[number % len(oddities)]
        args = {"unit price": number, "in": odd, "part_id": odd, 'a"b': odd, "part_ids": odd}
        return episode_of(number, number <= 50, ("get_part", "{", args), ("buy", args, "[1,"), now=NOW, context=args)

    assert requires([attempt(number) for number in range(80)]) == ['args["unit price"] <= 50']


def test_every_atom_of_the_search_agrees_with_the_evaluator():
    def attempt(visit):
        parts = [{"part_id": f"{kind}_{visit.number}", "count": visit.days_out} for kind in ("nut", "bolt")]
        kit = {"kit_id": visit.number, "parts": parts[: 1 + visit.insured], "grade": visit.grade, "due": "2030-03-04"}
        args = {**kit, "parts": parts[visit.repeated :], "grade": "hand", "part_id": parts[visit.inspected]["part_id"]}
        calls = [*visit.calls, ("get_kit", {}, kit), ("get_rates", {}, {"cap": visit.deposit}), ("pack_kit", args, "")]
        return replace(episode_of(visit.number, True, *calls), now=NOW, context={"limit": 300})

    tried = [attempt(visit) for visit in visits(12)]
    table = Table(tried, acting_tools(tried), Guidance([]), min_tasks=3)

    plainest = [atom for atom in table.atoms if atom.rank <= 2]
    assert len(plainest) > 50
    for atom in plainest:
        for tool, calls in table.of_tool.items():
            satisfied, violated, _ = try_condition(table, tool, atom.predicate.cel)
            assert atom.holds & calls & ~satisfied == 0, atom.predicate.cel
            assert atom.fails & calls & ~violated == 0, atom.predicate.cel


def test_the_public_airline_episodes_yield_their_policys_demand_for_a_yes(shared):
    recorded = load(shared / "data" / FILES["airline"])

    findings = mine(recorded)

    assert {finding.require for finding in findings} == {r'user_message.matches(r"(?i)\byes\b")'}
    assert score(recorded, [Constraint(each.tool, each.require, each.on_unknown) for each in findings]) == (25, 2)
    assert score(recorded, block_every_write(recorded)) == (70, 27)
