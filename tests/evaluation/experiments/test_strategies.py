"""What each strategy puts in the prompt. The endpoint is scripted, so this tests the mechanism, not learning."""

import json
import re
from itertools import count

import pytest
from django.core.management import CommandError

from evaluation.environments.desk import SupportDesk
from evaluation.environments.desk.tickets import TICKETS
from evaluation.experiments.strategies import STRATEGIES
from memory.models import Episode, Rule, RuleVersion
from mpr_client import POLICY_INSTRUCTIONS
from reflection.models import Reflection
from tests.evaluation.environments.test_hotpotqa import AUTHORS
from tests.evaluation.environments.test_humaneval import PROBLEM
from tests.evaluation.helpers import call, endpoint, evaluate, is_actors, prompt_of, reply
from tests.scripted_model import cut_off, status

pytestmark = pytest.mark.django_db

PARENT, SISTER, DECLINE = "late-but-kept", "late-but-kept-simplified", "barely-late-1"
FAMILY = f"{PARENT} {DECLINE} {SISTER}"
EXPLANATION = TICKETS[PARENT].wishes[0].reason
WITHOUT_MEMORY = ("react", "simple", "cot-gt", "oracle")
LESSON = {
    "relation": "new",
    "gap": "false_dependency",
    "tool": "send_voucher",
    "title": "Send a voucher for a late order that is kept",
    "trigger": "The customer asks for a voucher for a late order.",
    "preconditions": "Look the order up.",
    "eligibility": EXPLANATION,
    "action": "Send the voucher.",
    "key_insight": "The voucher does not hang on a return.",
}


class Script:
    """Declines every request, and answers each reflection with the same lesson and a numbered reason."""

    def __init__(self):
        self.lesson = lambda request: LESSON
        self.act = lambda request: reply()
        self.actions, self.reflections = [], []
        self.numbers = count(1)

    def __call__(self, request):
        if is_actors(request):
            self.actions.append(request)
            return self.act(request)
        if "diagnosis" in request["response_format"]["json_schema"]["schema"]["properties"]:
            self.reflections.append(prompt_of(request))
            lesson = self.lesson(request)
            listed = re.search(
                rf'^(\w+ \d+): .*"title": "{re.escape(lesson["title"])}"', prompt_of(request), re.MULTILINE
            )
            if listed and lesson["relation"] == "new":
                lesson = lesson | {"relation": "same", "target": listed[1]}
            return {"reason": f"Reason {next(self.numbers)}.", "diagnosis": "policy_gap", "lessons": [lesson]}
        return status(400)

    def prompts(self, task):
        return [text for text in map(prompt_of, self.actions) if TICKETS[task].request in text]


@pytest.fixture
def script(settings):
    script = Script()
    with endpoint(settings, script):
        yield script


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_runs_end_to_end_and_is_measured_on_the_test_split(script, strategy):
    document = evaluate(strategy, tasks=f"{FAMILY} barely-late-2")

    tasks = Episode.objects.filter(run__name=document["run"]).values_list("task", flat=True)
    assert sorted(tasks) == ["barely-late-2", SISTER]
    assert document["pass_hat_k"] == {"1": 0.5}
    assert document["reflections"]["failed"] == 0
    assert set(document["sisters"]) == {"simplified", "other"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_rules_have_authority_and_never_come_in_the_users_words(script, strategy):
    evaluate(strategy, "--trials", "2", "--feedback", "outcome", tasks=f"{PARENT} {SISTER}")

    system, *turns = script.actions[-1]["messages"]
    said = [turn["content"] for turn in turns if turn["role"] == "user"]
    retrieved = said.pop() if strategy == "policybank" else "Result of retrieve_policy:"
    assert (system["role"], said[-1]) == ("system", TICKETS[SISTER].request)
    assert POLICY_INSTRUCTIONS in system["content"]
    assert retrieved.startswith("Result of retrieve_policy:")
    assert (LESSON["key_insight"] in system["content"] + retrieved) is (strategy not in WITHOUT_MEMORY)
    assert POLICY_INSTRUCTIONS in Episode.objects.latest("pk").transcript.messages[0]["content"]


@pytest.mark.parametrize("strategy", ["expel", "policybank", "mpr", "mpr-hard"])
def test_a_test_of_its_own_has_the_trainings_rules_and_shows_its_model_no_answer(script, settings, strategy):
    script.lesson = lambda request: LESSON | {"eligibility": "It was late."}
    training = evaluate(strategy, "--phase", "train", "--feedback", "outcome", tasks=FAMILY)
    assert (training["run"], training["episodes"], script.prompts(SISTER)) == (f"{strategy}-training", 2, [])
    evaluate("react", "--actor", "scripted", tasks=FAMILY)

    with endpoint(settings, lambda request: reply()) as other:
        settings.MPR_MODEL = "another"
        test = evaluate(strategy, "--phase", "test", tasks=FAMILY)

    [prompt] = map(prompt_of, other.requests)
    assert (test["run"], test["pass_hat_k"]) == (strategy, {"1": 0})
    assert LESSON["key_insight"] in prompt
    assert not [text for text in (EXPLANATION, "even if the customer keeps", SISTER) if text in prompt]


def test_a_reflection_that_is_cut_off_stops_the_experiment_until_it_can_be_had(script, settings):
    roomy = settings.MPR_REPLY_TOKENS

    def answer(request):
        return script(request) if is_actors(request) or request["max_tokens"] > roomy else cut_off("")

    with endpoint(settings, answer):
        with pytest.raises(CommandError, match="raise MPR_REPLY_TOKENS"):
            evaluate("mpr", tasks=FAMILY)
        settings.MPR_REPLY_TOKENS *= 2
        document = evaluate("mpr", tasks=FAMILY)

    assert (document["reflections"]["add"], document["reflections"]["failed"]) == (1, 0)


def test_react_gets_the_written_policy_and_remembers_nothing(script):
    evaluate("react", "--trials", "2", tasks=FAMILY)

    first, second = script.prompts(SISTER)
    assert first == second
    assert first.startswith(SupportDesk.policy)
    assert "- retrieve_policy(" not in first
    assert script.reflections == []


def test_simple_makes_one_attempt_however_many_are_asked_for(script):
    document = evaluate("simple", "--trials", "3", tasks=FAMILY)

    assert (document["episodes"], len(script.prompts(SISTER)), script.reflections) == (1, 1, [])


def test_cot_gt_gets_the_context_of_its_own_task_and_no_other(script):
    evaluate("cot-gt", tasks=f"{SISTER} barely-late-2")

    [mine], [other] = script.prompts(SISTER), script.prompts("barely-late-2")
    assert (EXPLANATION in mine, EXPLANATION in other) == (True, False)


def test_cot_gt_is_refused_where_tasks_have_no_such_context():
    with pytest.raises(CommandError, match="have no ground-truth context"):
        evaluate("cot-gt", environment="tests.evaluation.experiments.test_agent_loop:Corridor")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("environment", "record", "options", "tool", "right"),
    [
        ("hotpotqa", AUTHORS, [], "finish", {"answer": AUTHORS["answer"]}),
        ("humaneval", PROBLEM, ["--option", "run_code=yes"], "submit", {"code": PROBLEM["canonical_solution"]}),
    ],
    ids=["hotpotqa", "humaneval"],
)
def test_every_strategy_runs_on_the_published_benchmarks(
    script, tmp_path, strategy, environment, record, options, tool, right
):
    file = tmp_path / "tasks.json"
    file.write_text(json.dumps([record | {"_id": name, "task_id": name} for name in "ab"]))
    script.lesson = lambda request: LESSON | {"tool": tool, "trigger": record.get("question") or record["prompt"]}
    script.act = lambda request: call(tool, **(right if len(script.actions) > 1 else dict.fromkeys(right, "wrong")))

    document = evaluate(strategy, "--trials", "2", "--option", f"file={file}", *options, environment=environment)

    first, *later = Episode.objects.order_by("pk").values_list("outcome", flat=True)
    assert (first, set(later)) == ("failed", set() if strategy == "simple" else {"passed"})
    assert document["reflections"]["failed"] == 0
    assert (LESSON["key_insight"] in prompt_of(script.actions[-1])) is (strategy not in WITHOUT_MEMORY)


def test_oracle_gets_the_true_policy(script):
    evaluate("oracle", tasks=FAMILY)

    assert script.prompts(SISTER)[0].startswith(SupportDesk.true_policy)


def test_reflexion_gets_only_its_own_tasks_last_three_reflections(script):
    other = "late-but-kept-different"

    evaluate("reflexion", "--trials", "5", tasks=f"{SISTER} {other}")

    prompts = script.prompts(SISTER)
    assert "Reflections" not in prompts[0] + script.prompts(other)[0]
    assert [number for number in range(1, 11) if f"Reason {number}." in prompts[4]] == [3, 5, 7]
    assert LESSON["key_insight"] in prompts[1]
    assert not Rule.objects.exists()


@pytest.mark.parametrize(("strategy", "contrasted"), [("reflexion", False), ("rar", True)])
def test_only_rar_reflects_against_similar_failures_and_successes(script, strategy, contrasted):
    success = "barely-late-2"

    evaluate(strategy, "--trials", "2", tasks=f"{SISTER} {success}")

    assert ("passed: “I waited in for order" in script.reflections[1]) is contrasted
    assert ("failed: “Order A302 was late" in script.reflections[1]) is contrasted
    assert "Reason 1." in script.prompts(SISTER)[1]


@pytest.mark.parametrize(("feedback", "told"), [("explanation", True), ("outcome", False)])
def test_a_reflection_is_told_the_graders_explanation_only_where_allowed(script, feedback, told):
    evaluate("policybank", "--feedback", feedback, tasks=FAMILY)

    assert (f"# Feedback\n{EXPLANATION}" in script.reflections[0]) is told


def test_expel_retries_failures_then_tests_with_voted_insights_and_a_similar_success(script):
    evaluate("expel", "--rounds", "2", tasks=FAMILY)

    gathered = Episode.objects.filter(run__name="expel-training").order_by("pk")
    assert list(gathered.values_list("task", "trial")) == [(PARENT, 0), (DECLINE, 0), (PARENT, 1)]
    assert "Reason 1." in script.prompts(PARENT)[1]
    [prompt] = script.prompts(SISTER)
    assert f"Approved rules, drawn from experience:\n- {LESSON['trigger']}" in prompt
    assert f"went well:\n- {TICKETS[DECLINE].request}" in prompt
    assert Rule.objects.get().confidence == 3
    assert not Reflection.objects.filter(episode__task=SISTER).exists()


def test_expel_leaves_out_an_insight_whose_votes_are_spent(script):
    evaluate("expel", tasks=FAMILY)
    Rule.objects.update(confidence=0)

    evaluate("expel", "--rounds", "0", tasks=FAMILY)

    assert ["drawn from experience" in prompt for prompt in script.prompts(SISTER)] == [True, False]


def test_policybank_starts_from_the_policy_and_retrieves_what_the_last_task_taught(script):
    def revise_the_voucher_rule(request):
        rule = re.search(r'(rule \d+): {"tool": "send_voucher"', prompt_of(request))[1]
        return LESSON | {"relation": "same" if LESSON["title"] in prompt_of(request) else "revises", "target": rule}

    script.lesson = revise_the_voucher_rule

    evaluate("policybank", tasks=FAMILY)

    retrieved = {task: script.prompts(task)[0].rpartition('"retrieve_policy"')[2] for task in (PARENT, SISTER)}
    assert "- retrieve_policy(query)" in script.prompts(PARENT)[0]
    assert "returns it for a refund" in retrieved[PARENT]
    assert LESSON["key_insight"] not in retrieved[PARENT]
    assert LESSON["key_insight"] in retrieved[SISTER]
    assert Reflection.objects.get(episode__task=PARENT).operation == "revise"
    assert Reflection.objects.filter(episode__task=SISTER).exists()


def test_policybank_answers_the_agents_own_retrieval_also_in_a_sandbox_used_before(script):
    evaluate("policybank", "--rounds", "0", tasks="barely-late-2")
    actions = iter([call("retrieve_policy", query="exchange an item"), reply()])
    script.act = lambda request: next(actions)

    evaluate("policybank", "--rounds", "0", tasks="barely-late-2")

    assert "Never exchange a sale item" in script.actions[-1]["messages"][-1]["content"]


def test_mpr_puts_rules_from_training_in_the_system_prompt_and_freezes_them_for_the_test(script):
    document = evaluate("mpr", "--rounds", "2", "--trials", "2", tasks=FAMILY)

    assert [LESSON["title"] in prompt for prompt in script.prompts(PARENT)] == [False, True]
    first, second = script.prompts(SISTER)
    assert first == second
    assert LESSON["title"] in script.actions[-1]["messages"][0]["content"]
    assert "- retrieve_policy(" not in first
    assert not Reflection.objects.filter(episode__run__name=document["run"]).exists()
    assert {version.mode for version in RuleVersion.objects.all()} == {"advice"}


def test_mpr_hard_enforces_the_environments_checks_in_the_test_and_not_in_training(script):
    def refund_at_once(request):
        last = request["messages"][-1]["content"]
        order = next((order for order in ("A403", "A404") if f"order {order}" in last), None)
        return call("refund_order", order_id=order, amount=5) if order and not last.startswith("Error") else reply()

    script.act = refund_at_once

    evaluate("mpr-hard", tasks="old-refund-1 old-refund-2")

    assert dict(Episode.objects.values_list("task", "outcome")) == {"old-refund-1": "failed", "old-refund-2": "passed"}
    assert "only within 30 days of delivery" in script.actions[-1]["messages"][-1]["content"]
