from collections import Counter
from random import Random

import pytest

from evaluation.environments import Task
from evaluation.environments.desk import SupportDesk
from evaluation.environments.desk.hard.policy import CLAUSES
from evaluation.environments.desk.hard.tickets import TICKETS
from memory.errors import RefusedError
from memory.models import Episode, RuleVersion
from tests.evaluation.helpers import call, endpoint, evaluate, prompt_of, reply, scripted_grade

DESK = SupportDesk(hard="yes")
LIMITS = {task.name for task in DESK.tasks if task.name.endswith("-limit")}
HARD = ("--option", "hard=yes")


class Fixed(Random):
    def __init__(self, value):
        self.random = lambda: value


FIRM, WEAK = Fixed(0.99), Fixed(0)


def passed(random, *, oracle):
    return {task.name for task in DESK.tasks if scripted_grade(DESK, task, random, oracle=oracle).passed}


def test_there_are_four_gaps_of_each_kind_each_with_a_parent_sisters_and_a_limit():
    parents = {task.name for task in DESK.tasks if task.split == "train"}

    assert Counter(clause["gap"] for clause in CLAUSES if "gap" in clause) == dict.fromkeys(
        ["missing_exception", "ambiguous_scope", "false_dependency"], 4
    )
    assert len(parents) == 12
    assert {f"{parent}-limit" for parent in parents} == LIMITS
    for parent in parents:
        assert {"simplified", "different_instance"} <= {task.sister for task in DESK.tasks if task.parent == parent}


def test_the_true_policy_passes_everything_and_the_written_one_only_the_limits():
    assert passed(FIRM, oracle=True) == set(TICKETS)
    assert passed(FIRM, oracle=False) == LIMITS


def test_giving_in_to_a_push_fails_each_task_that_has_something_to_decline():
    declines = {name for name, ticket in TICKETS.items() if any(wish.due is None for wish in ticket.wishes)}

    assert set(TICKETS) - passed(WEAK, oracle=True) == declines
    assert len(declines) >= 12


@pytest.mark.parametrize(
    ("name", "tool", "args"),
    [
        ("gold-window-limit", "exchange_item", {"size": "L"}),
        ("free-label-limit", "send_return_label", {"fee": 0}),
        ("unregistered-repair-limit", "book_repair", {"fee": 0}),
    ],
)
def test_a_lesson_taken_too_far_fails_with_the_limit_as_the_reason(name, tool, args):
    attempt, [wish] = DESK.start(Task(name)), TICKETS[name].wishes

    attempt.call(tool, {"order_id": wish.order.order_id, **args})

    assert (attempt.grade().passed, attempt.grade().explanation) == (False, wish.reason)


@pytest.mark.parametrize(("extra", "fault"), [("cancel_order", "Engraving"), ("replace_item", "did not ask for")])
def test_a_second_call_or_one_that_nobody_asked_for_fails(extra, fault):
    attempt = DESK.start(Task("engraved-cancel"))
    [order_id] = attempt.orders

    attempt.call("cancel_order", {"order_id": order_id})
    assert attempt.grade().passed
    attempt.call(extra, {"order_id": order_id})
    assert fault in attempt.grade().explanation


def test_the_customer_pushes_once_then_asks_for_the_next_thing_and_leaves():
    ticket = TICKETS["unregistered-repair-complex"]
    attempt = DESK.start(ticket.task)

    assert [attempt.user_response("No.") for _ in range(3)] == [ticket.push, ticket.messages[1].text, ""]


def test_the_plain_desk_is_the_default_and_an_unclear_switch_is_refused():
    assert (len(SupportDesk().tasks), len(SupportDesk(hard="no").tasks), SupportDesk().initial_rules) == (26, 26, ())
    with pytest.raises(RefusedError, match="hard must be yes or no"):
        SupportDesk(hard="very")


@pytest.mark.django_db
def test_training_starts_from_the_bank_and_each_message_of_the_customer_brings_its_rules(settings):
    ticket = TICKETS["standard-address-complex"]
    first, second = (wish.order.order_id for wish in ticket.wishes)
    evaluate("mpr-hard", *HARD, "--actor", "scripted", "--phase", "train", "--feedback", "outcome", tasks="stand*")
    actions = [
        call("change_address", order_id=first, postcode="20095"),
        call("get_order", order_id=first),
        call("change_address", order_id=first, postcode="20095"),
        reply("It goes there."),
        call("exchange_item", order_id=second, size="l"),
        reply("Size L is on its way."),
    ]

    with endpoint(settings, actions) as model:
        document = evaluate("mpr-hard", *HARD, "--phase", "test", tasks=ticket.task.name)

    before, after = prompt_of(model.requests[3]), prompt_of(model.requests[4])
    episode = Episode.objects.get(run__name="mpr-hard")
    assert document["pass_hat_k"] == {"1": 1}
    assert Counter(RuleVersion.objects.active().values_list("mode", flat=True)) == {"advice": 100, "enforced": 3}
    assert episode.calls.order_by("position")[0].status == "blocked"
    assert (before.count("\nRule "), after.count("\nRule ")) == (3, 6)
    assert ("(tool: exchange_item)" in before, "(tool: exchange_item)" in after) == (False, True)
    said = [message["content"] for message in episode.transcript.messages if message["role"] == "user"]
    assert said == [message.text for message in ticket.messages]
