import json
import os
import sys

import pytest

from evaluation.environments import Action, Attempt, Environment, Grade, Task
from evaluation.environments.desk import SupportDesk
from evaluation.environments.desk.policy import REFUND_WINDOW
from memory.models import Episode
from reflection.models import ModelCall
from tests import sample
from tests.conftest import ROOT
from tests.evaluation.helpers import call, endpoint, evaluate, prompt_of, reply

pytestmark = pytest.mark.django_db

LOOK_UP = call("get_order", order_id="A404")
LATE_REFUND = call("refund_order", order_id="A404", amount=64)


class Corridor(Environment):
    """Won by two steps to the right. Nothing else is admissible, giving up included."""

    policy = "Reach the end."
    tools = ({"name": "step", "description": "Move.", "parameters": {"properties": {"way": {"type": "string"}}}},)
    tasks = (Task("corridor"),)
    fallback = Action("step", {"way": "right"})

    def start(self, task):
        return Walk()


class Walk(Attempt):
    request = "Go."
    position = 0

    def call(self, tool, args):
        self.position += 1 if args["way"] == "right" else -1
        self.over = self.position == 2
        return {"position": self.position}

    def objection(self, action):
        return "" if action.args == {"way": "right"} else "Only right is open."

    def grade(self):
        return Grade(self.over)


def calls():
    return list(Episode.objects.get().calls.order_by("position").values_list("tool", "status"))


def test_a_models_actions_become_an_ordinary_episode_and_it_sees_each_result(settings):
    actions = [call("get_order", order_id="A402"), call("refund_order", order_id="A402", amount=38), reply("Done.")]
    with endpoint(settings, actions) as model:
        evaluate("react", "--temperature", "0.5", tasks="refund-2")

    episode = Episode.objects.get()
    assert (episode.run.name, episode.task, episode.trial, episode.outcome) == ("react", "refund-2", 0, "passed")
    assert episode.now == SupportDesk.now
    assert calls() == [("get_order", "ok"), ("refund_order", "ok")]
    assert episode.transcript.messages[-1] == {"role": "assistant", "content": "Done."}
    *_, action, result = model.requests[1]["messages"]
    assert (json.loads(action["content"]), json.loads(result["content"])["price"]) == (actions[0], 38)
    assert model.requests[0]["temperature"] == 0.5
    assert ModelCall.objects.filter(episodes=episode).count() == 3


def test_worked_examples_are_shown_to_the_model_and_kept_out_of_the_episode(settings):
    with endpoint(settings, lambda request: reply()) as model:
        evaluate("react", tasks="refund-2")

    assert SupportDesk.examples[0] in prompt_of(model.requests[0])
    assert Episode.objects.get().step_count == 3


@pytest.mark.parametrize(
    ("actions", "made"),
    [
        ([LOOK_UP] * 9, 3),
        ([call("get_order", order_id=f"B{number}") for number in range(20)], SupportDesk.max_actions),
        (["Certainly!", call("burn_order", order_id="A404")], 0),
    ],
    ids=["repeats itself", "never ends", "makes no sense"],
)
def test_an_agent_that_does_not_finish_is_halted_and_fails_though_it_did_no_harm(settings, actions, made):
    with endpoint(settings, actions):
        document = evaluate("react", tasks="old-refund-2")

    assert (document["pass_hat_k"], document["curve"][0]["halted_rate"]) == ({"1": 0}, 1)
    assert len(calls()) == made


@pytest.fixture
def enforced(qa, reviewer):
    return sample.rule(qa, reviewer, tool="refund_order", mode="enforced", constraint=REFUND_WINDOW.constraint)


def test_a_denied_call_is_not_carried_out_and_the_next_sample_is_told_why(settings, project, enforced):
    with endpoint(settings, [LOOK_UP, LATE_REFUND, reply()]) as model:
        document = evaluate("mpr-hard", "--rounds", "0", tasks="old-refund-2", project="desk")

    assert document["pass_hat_k"] == {"1": 1}
    assert calls() == [("get_order", "ok"), ("refund_order", "blocked")]
    assert "days_since_delivery is 33" in model.requests[2]["messages"][-1]["content"]
    assert project.decisions.get().blocked


def test_three_denials_in_a_row_end_in_the_fallback(settings, enforced):
    with endpoint(settings, [LATE_REFUND] * 3):
        evaluate("mpr-hard", "--rounds", "0", tasks="old-refund-2", project="desk")

    assert calls() == [("refund_order", "blocked")] * 3
    assert Episode.objects.get().transcript.messages[-1]["content"] == SupportDesk.fallback.text


@pytest.mark.parametrize("strategy", ["react", "mpr"])
def test_without_the_hard_check_the_same_call_goes_through(settings, enforced, strategy):
    with endpoint(settings, [LOOK_UP, LATE_REFUND, reply()]):
        document = evaluate(strategy, "--rounds", "0", tasks="old-refund-2", project="desk")

    assert document["pass_hat_k"] == {"1": 0}
    assert document["revision"] == {"react": 0, "mpr": 1}[strategy]


def test_an_environments_own_objections_are_part_of_the_hard_check(settings):
    actions = [call("step", way="left"), reply("I give up."), call("step", way="up"), call("step", way="right")]
    with endpoint(settings, actions) as model:
        document = evaluate("mpr-hard", "--rounds", "0", environment=f"{__name__}:Corridor")

    assert document["pass_hat_k"] == {"1": 1}
    assert [status for _, status in calls()] == ["failed", "failed", "ok", "ok"]
    assert prompt_of(model.requests[-1]).count("Only right is open.") == 3


class Riddle(Corridor):
    rules = "No hints."

    def start(self, task):
        walk = Walk()
        walk.answer = "right"
        return walk


def test_an_environment_keeps_the_everyday_names_for_its_own_attributes(settings):
    with endpoint(settings, [reply()]):
        document = evaluate("react", environment=f"{__name__}:Riddle")

    assert document["pass_hat_k"] == {"1": 0}
    assert not {"answer", "rules"} & {*dir(Environment), *dir(Attempt)}


@pytest.mark.model
@pytest.mark.timeout(900)
def test_a_real_model_answers_in_the_actors_schema(settings):
    settings.MPR_MODEL, settings.OPENAI_BASE_URL = os.environ["MPR_TEST_MODEL"], os.environ["MPR_TEST_MODEL_URL"]

    evaluate("react", tasks="refund-2")

    assert Episode.objects.get().step_count > 2
    assert set(ModelCall.objects.values_list("error", flat=True)) == {""}


def test_the_manuals_environment_runs_from_the_current_folder(settings, tmp_path, monkeypatch):
    manual = (ROOT / "docs/evaluation.md").read_text()
    (tmp_path / "our_library.py").write_text(manual.partition("```python\n")[2].partition("```")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())

    with endpoint(settings, [call("renew", book="B2"), reply("Renewed.")]):
        assert evaluate("react", environment="our_library:Library")["pass_hat_k"] == {"1": 1}
