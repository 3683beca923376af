"""Episodes that run side by side."""

import threading

import pytest
from django.core.management import CommandError

from evaluation.environments.desk.tickets import TICKETS
from memory.models import Episode
from reflection.models import ModelCall
from tests.evaluation.helpers import call, endpoint, evaluate, prompt_of, reply
from tests.scripted_model import status

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_turn_of_every_task_waits_at_the_endpoint_together_and_each_episode_keeps_its_own_calls(settings):
    together = threading.Barrier(16, timeout=30)

    def answer(request):
        together.wait()
        return reply() if "Error" in request["messages"][-1]["content"] else call("get_order", order_id="none")

    with endpoint(settings, answer):
        document = evaluate("react", "--parallel", "16")

    assert (document["episodes"], document["pass_hat_k"]) == (16, {"1": 0.25})
    for episode in Episode.objects.all():
        prompts = ModelCall.objects.filter(episodes=episode).values_list("prompt", flat=True)
        assert [episode.request in prompt_of({"messages": prompt}) for prompt in prompts] == [True, True]


def test_one_episodes_fault_costs_the_others_nothing(settings):
    tasks = ["refund-2", "old-refund-2", "exchange-2"]

    def refuse_the_first(request):
        return status(401, "Wrong key.") if TICKETS[tasks[0]].request in prompt_of(request) else reply()

    with endpoint(settings, refuse_the_first), pytest.raises(CommandError, match="Wrong key"):
        evaluate("react", "--parallel", "3", tasks=" ".join(tasks))
    with endpoint(settings, [reply()]):
        assert evaluate("react", "--parallel", "3", tasks=" ".join(tasks))["episodes"] == 3

    assert list(Episode.objects.order_by("pk").values_list("task", flat=True)) == [*tasks[1:], tasks[0]]
    assert ModelCall.objects.get(episodes=None).prompt == []


def test_a_batch_is_learned_from_once_it_has_ended_and_before_the_next_trial():
    tasks = "late-but-kept discounted-exchange late-but-kept-simplified"

    evaluate("mpr", "--actor", "scripted", "--parallel", "8", "--rounds", "2", "--phase", "train", tasks=tasks)

    revisions = Episode.objects.order_by("pk").values_list("bundle_revision", flat=True)
    assert list(revisions) == [0, 0, 2, 2]
