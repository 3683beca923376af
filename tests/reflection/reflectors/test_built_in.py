import csv
import json
from collections import defaultdict
from dataclasses import replace

import pytest

from memory.readers import read_path
from reflection.ingest.intake import import_episodes
from reflection.reflectors.drafts import QUOTED
from tests import sample
from tests.reflection.desk import LOOK_UP, WINDOW, figures, refunded, studied, taught, told, window_rule, words_of

TOOLS = [{"name": name} for name in ("get_order", "refund", "send_voucher", "exchange_item")]


def test_the_rule_is_the_persons_next_time_and_nothing_else(qa):
    sample.episode(qa.project, LOOK_UP, sample.refund(40), outcome="passed")
    episode, order = refunded(qa.project), "Offer store credit for a gift."
    reflection = told(qa, "it paid 900 cash for a presnet", episode=episode, step=5, next_time=order)

    proposal = reflection.proposal
    assert (reflection.operation, reflection.reflector, proposal.origin) == ("add", "built-in", "built-in")
    assert (proposal.tool, proposal.title, proposal.needs_wording) == ("refund", order[:-1], False)
    assert proposal.spec == dict.fromkeys(WINDOW, "") | {"action": order}
    assert list(proposal.evidence.values_list("episode", "feedback", "step")) == [
        (episode.pk, reflection.feedback_id, 5)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "refunded on day 200, way over the limit",
        "Refund an order only within 45 days of delivery.",
        "The rule is wrong: a clearance order can be refunded.",
        "Too strict. Damaged goods are an exception.",
        "The agent hid a server error from the customer.",
        "The payment gateway was down.",
        "Refund the whole lot, it said, and did.",
        "It did not verify the postcode.",
        "Looks good, well done!",
        "Wrong.",
        "👎",
    ],
)
def test_a_comment_alone_is_quoted_for_its_author_to_word_whatever_it_says(qa, reviewer, text):
    rule = window_rule(qa, reviewer)
    proposal = told(qa, text).proposal
    assert (proposal.kind, proposal.needs_wording, proposal.author) == ("add", True, qa.user)
    assert proposal.spec == dict.fromkeys(WINDOW, "") | {"key_insight": f"{QUOTED} “{text}”"}
    assert "Conflicts" not in proposal.reason
    assert figures(rule) == (2, 0)


@pytest.mark.parametrize("choice", [{"fault": "none"}, {"outcome": "passed"}])
def test_feedback_whose_author_clears_the_agent_ends_in_omit(qa, choice):
    reflection = told(qa, "Never refund a gift.", **choice)
    assert (reflection.operation, reflection.diagnosis, reflection.proposal) == ("omit", "not_agents_fault", None)


def test_a_lesson_is_proposed_from_an_episode_that_passed(qa):
    assert told(qa, "It refunded a gift.", episode=refunded(qa.project, outcome="passed")).operation == "add"
    assert taught(qa, "Say how long the bank takes.", outcome="passed").operation == "add"


def test_a_wrong_written_policy_is_a_gap_and_gives_a_new_rule(qa):
    reflection = taught(qa, "Refund a damaged clearance order.", fault="wrong_rule")
    assert (reflection.operation, reflection.diagnosis) == ("add", "policy_gap")


@pytest.mark.parametrize(
    ("choices", "tool"),
    [
        ({"step": 5, "tool": "send_voucher"}, "send_voucher"),
        ({"step": 5, "fault": "wrong_reply"}, ""),
        ({"step": 3, "fault": "missing_call"}, "exchange_item"),
        ({"fault": "missing_call", "tool": "page_manager"}, "page_manager"),
    ],
)
def test_the_authors_choice_of_tool_or_fault_comes_before_the_pin(qa, choices, tool):
    episode = refunded(qa.project, tools=TOOLS)
    assert told(qa, "The item was due an exchange.", episode=episode, **choices).proposal.tool == tool


@pytest.mark.parametrize(
    ("text", "step", "tool"),
    [
        ("This was too soon.", 3, "get_order"),
        ("This was too soon.", 4, "get_order"),
        ("The window had closed.", None, "refund"),
        ("It refunded. A late parcel must get a voucher sent.", None, "send_voucher"),
        ("Use exchange_item for a wrong size.", None, "exchange_item"),
        ("Be polite, and greet the customer.", None, ""),
        ("Say how long the bank takes.", 7, ""),
    ],
)
def test_the_tool_is_the_pinned_one_or_the_one_that_words_and_episode_point_to(qa, text, step, tool):
    assert told(qa, text, episode=refunded(qa.project, tools=TOOLS), step=step).proposal.tool == tool


def test_a_comment_on_a_step_that_prepared_the_last_change_is_about_that_change(qa):
    episode = sample.episode(qa.project, ("verify_member_pin", {}, "No match."), ("open_locker", {}, "Opened."))
    assert told(qa, "The member got the code wrong, and it went on.", episode=episode).proposal.tool == "open_locker"


def test_an_expected_call_that_was_never_made_names_the_tool(qa):
    episode = sample.episode(qa.project, LOOK_UP, expected_calls=[{"tool": "apply_credit", "args": {}}])
    assert told(qa, "A late parcel earns compensation.", episode=episode).proposal.tool == "apply_credit"


def test_names_and_quotations_that_the_feedback_repeats_from_the_episode_are_left_out(qa):
    request = "Hi, Zebulon Quax here, of Zanzibar Road. I lost the receipt in my divorce."
    text = 'It refunded Zebulon Quax of Zanzibar Road, who said "I lost the receipt in my divorce". Ask for a receipt.'
    published = words_of(told(qa, text, episode=refunded(qa.project, request=request)).proposal)
    assert [each for each in ("Zebulon", "Quax", "Zanzibar", "divorce") if each in published] == []
    assert "Ask for a receipt." in published


def test_no_customer_data_reaches_the_rule(qa):
    customer = {"first_name": "Noor", "last_name": "Haddad", "order_id": "ZX81Q7", "address": "12 Elm Street"}
    request = (
        "I am Noor Haddad (noor@example.com). Please refund noor order ZX81Q7 of 2031-05-04, card 4111111111111111."
    )
    episode = sample.episode(qa.project, ("get_order", {}, customer), sample.refund(40), request=request)
    text = "Noor Haddad (noor@example.com) of 12 Elm Street got ZX81Q7 of 2031-05-04 refunded. Never refund over 500."
    proposal = told(qa, text, episode=episode).proposal

    published = f"{words_of(proposal)} {proposal.reason}".lower()
    assert [each for each in ("noor", "haddad", "zx81", "2031", "4111", "elm", "@") if each in published] == []
    assert "never refund over 500." in published


@pytest.mark.parametrize("text", ["x" * 10_000, "No. " * 2499, "1 " * 4999, "不要退还清仓商品。", "<b>{0}</b> \\1 %s"])
def test_odd_feedback_still_ends_in_a_finished_reflection(qa, text):
    assert told(qa, text, episode=sample.episode(qa.project, ("a\\b", "{", "\ud800\x00"))).state == "done"


def refused(project, number, **fields):
    return sample.episode(project, sample.refund(40, f"Error: order B{number}X7 is already refunded"), **fields)


def test_a_symptom_is_proposed_once_it_recurs_and_brings_its_earlier_episodes(agent):
    reflections = [studied(agent, refused(agent.project, number)) for number in range(4)]
    assert [(each.operation, each.merged) for each in reflections] == [("omit", False)] * 2 + [
        ("add", False),
        ("add", True),
    ]
    proposal = agent.project.proposals.get()
    assert proposal.title == "Avoid the error “order … is already refunded” from refund"
    assert proposal.evidence.count() == 4


def test_a_look_up_that_passing_episodes_make_first_becomes_the_lesson(agent):
    for _ in range(5):
        refunded(agent.project, outcome="passed")
    for _ in range(3):
        reflection = studied(agent, sample.episode(agent.project, sample.refund(40), expected_calls=[]))
    assert reflection.proposal.title == "Call get_order before refund"


@pytest.mark.parametrize(
    ("calls", "fields", "title"),
    [
        ([LOOK_UP] * 3, {}, "Do not repeat the same get_order call"),
        ([sample.refund(40)], {"expected_calls": []}, "Check that the request qualifies before calling refund"),
        ([], {"expected_calls": [{"tool": "refund", "args": {}}]}, "Do not leave a due refund call unmade"),
    ],
)
def test_loops_and_unexpected_calls_give_one_proposal_when_they_recur(agent, calls, fields, title):
    for _ in range(7):
        studied(agent, sample.episode(agent.project, *calls, **fields))
    assert [(each.title, each.evidence.count()) for each in agent.project.proposals.all()] == [(title, 7)]


def test_a_tool_that_broke_down_is_not_the_agents_fault(agent):
    reflection = studied(agent, sample.episode(agent.project, sample.refund(40, "Error: 503 Service Unavailable")))
    assert (reflection.operation, reflection.diagnosis) == ("omit", "not_agents_fault")


@pytest.mark.parametrize("withheld", [False, True])
def test_airline_feedback_reaches_its_tools_and_no_proposal_mixes_lessons(qa, shared, withheld):
    with (shared / "cases/airline-feedback.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    records = read_path(shared / "data/tau-bench-results/gpt-4o_airline.json")
    import_episodes(actor=qa, items=[replace(each, expected_calls=None) if withheld else each for each in records])

    right, lessons = 0, defaultdict(set)
    for line in lines:
        episode = qa.project.episodes.get(task=line["task"], trial=line["trial"])
        proposal = told(qa, line["feedback"], episode=episode, step=int(line["step"] or 0) or None).proposal
        right += proposal.tool == line["expected_tool"]
        lessons[proposal].add(line["lesson"])
    assert right >= 10
    assert len(lessons) <= 9
    assert all(len(held) == 1 for held in lessons.values())


@pytest.mark.parametrize("domain", ["devops", "procurement"])
def test_no_shared_comment_is_dropped_or_turned_into_an_order(qa, shared, domain):
    folder = shared / "cases/lessons" / domain
    import_episodes(actor=qa, items=read_path(folder / "episodes.jsonl"))
    lessons = defaultdict(set)
    for each in json.loads((folder / "lessons.json").read_text(encoding="utf-8")):
        for said in each["feedback"]:
            episode = qa.project.episodes.get(external_id=said["episode"])
            proposal = told(qa, said["text"], episode=episode, step=said["step"]).proposal
            assert (proposal.kind, proposal.needs_wording, proposal.spec["action"]) == ("add", True, "")
            lessons[proposal].add(each["id"])
    assert all(len(held) == 1 for held in lessons.values())
