import signal
import subprocess
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from evaluation.environments.desk import Conversation, SupportDesk
from evaluation.models import Experiment
from governance import audit
from memory import tasks as celery_tasks
from memory.models import Episode, Project, RuleVersion
from reflection.models import Reflection
from tests import sample
from tests.evaluation.helpers import call, endpoint, evaluate, reply
from tests.scripted_model import ScriptedModel, cut_off, delayed, status
from tests.site_process import MPR, wait_for

pytestmark = pytest.mark.django_db

TASKS = "late-but-kept old-refund-1 late-but-kept-simplified refund-2"
SCRIPTED = ("--actor", "scripted")


class NoOracle(SupportDesk):
    true_policy = ""


class OneAtATime(SupportDesk):
    concurrent = False


def test_a_new_project_is_a_sandbox_whose_audit_log_says_who_approved():
    evaluate("mpr-hard", *SCRIPTED, tasks=TASKS)

    project = Project.objects.get(sandbox=True)
    approvals = project.audit_events.filter(action="proposal.self_approved_in_sandbox")
    assert approvals.count() == RuleVersion.objects.count() > len(SupportDesk.checks)
    assert {event.actor for event in approvals} == {str(Experiment.objects.get())}
    assert list(audit.verify(project)) == []


@pytest.mark.parametrize("strategy", ["reflexion", "rar", "expel", "policybank", "mpr", "mpr-hard"])
def test_a_strategy_that_learns_is_refused_in_a_real_project_and_changes_nothing(project, qa, reviewer, strategy):
    sample.rule(qa, reviewer)
    events = project.audit_events.count()

    with pytest.raises(CommandError, match="desk is not a sandbox"):
        evaluate(strategy, *SCRIPTED, project="desk")

    project.refresh_from_db()
    assert (project.sandbox, project.audit_events.count(), project.episodes.count()) == (False, events, 0)


def test_a_real_projects_rules_can_be_measured_as_they_stand(project, qa, reviewer):
    sample.rule(qa, reviewer)

    document = evaluate("mpr-hard", *SCRIPTED, "--rounds", "0", tasks=TASKS, project="desk")

    assert (document["episodes"], document["revision"]) == (2, 1)
    assert (project.proposals.count(), Reflection.objects.count()) == (1, 0)


def test_each_experiment_starts_without_the_last_ones_rules_and_has_a_run_of_its_own():
    first, second = (evaluate("mpr", *SCRIPTED, tasks=TASKS) for _ in range(2))

    opening = Episode.objects.filter(run__name="mpr-2-training").earliest("pk")
    assert (first["run"], second["run"]) == ("mpr", "mpr-2")
    assert RuleVersion.objects.in_revision(first["revision"]).exists()
    assert not RuleVersion.objects.in_revision(opening.bundle_revision).exists()
    with pytest.raises(CommandError, match="a run named mpr already"):
        evaluate("react", *SCRIPTED, "--run", "mpr")


def state_of(name):
    project = Project.objects.get(slug=name)
    return {
        "episodes": list(project.episodes.order_by("pk").values_list("task", "trial", "outcome", "bundle_revision")),
        "reflections": list(
            Reflection.objects.filter(project=project).order_by("pk").values_list("state", "operation")
        ),
        "proposals": list(project.proposals.order_by("pk").values_list("title", "state")),
    }


@pytest.mark.parametrize("strategy", ["reflexion", "expel", "policybank", "mpr-hard"])
def test_an_experiment_interrupted_in_every_episode_ends_as_an_undisturbed_one_does(monkeypatch, strategy):
    flags = (*SCRIPTED, "--trials", "2")
    evaluate(strategy, *flags, tasks=TASKS, project="calm")
    grade, graded = Conversation.grade, []

    def interrupt_every_other(conversation):
        graded.append(conversation)
        if len(graded) % 2:
            raise KeyboardInterrupt
        return grade(conversation)

    monkeypatch.setattr(Conversation, "grade", interrupt_every_other)
    for _ in state_of("calm")["episodes"]:
        with pytest.raises(KeyboardInterrupt):
            evaluate(strategy, *flags, tasks=TASKS, project="rough")
    document = evaluate(strategy, *flags, tasks=TASKS, project="rough")

    assert document["run"] == strategy
    assert state_of("rough") == state_of("calm")


def test_an_endpoint_that_refuses_stops_the_experiment_without_failing_the_task(settings):
    actions = [reply(), call("get_order", order_id="A404"), status(401, "Wrong key."), reply()]
    with endpoint(settings, actions):
        with pytest.raises(CommandError, match=r"401: Wrong key.*resume the run react"):
            evaluate("react", tasks="refund-2 old-refund-2")
        assert Episode.objects.count() == 1

        document = evaluate("react", tasks="refund-2 old-refund-2")

    assert (document["run"], document["episodes"], document["pass_hat_k"]) == ("react", 2, {"1": 0.5})


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(cut_off(""), "cut off.*raise MPR_REPLY_TOKENS"), (status(400, "Your credit balance is too low."), "too low")],
)
def test_a_fault_that_is_not_the_agents_gives_its_cause_and_no_pass_rate(settings, fault, cause):
    with endpoint(settings, lambda request: fault), pytest.raises(CommandError, match=cause):
        evaluate("react", tasks=TASKS)

    assert not Episode.objects.exists()


def test_a_test_of_its_own_needs_the_projects_latest_training_and_runs_once():
    def phase(strategy, name, *flags):
        return evaluate(strategy, *SCRIPTED, "--phase", name, *flags, tasks=TASKS)

    phase("expel", "train")
    phase("mpr", "train", "--run", "june", "--background")
    Experiment.objects.filter(run_name="june").update(state="failed")
    with pytest.raises(CommandError, match="training of june is not finished"):
        phase("mpr", "test")
    phase("mpr", "train")
    with pytest.raises(CommandError, match="do not come from --phase train with expel"):
        phase("expel", "test")
    with pytest.raises(CommandError, match="of the run june, not may"):
        phase("mpr", "test", "--run", "may")
    assert phase("mpr", "test")["run"] == "june"
    with pytest.raises(CommandError, match="has test episodes already"):
        phase("mpr", "test")


def test_a_queued_experiment_holds_the_project_until_a_workers_task_has_run_it():
    assert evaluate("oracle", *SCRIPTED, "--background", tasks=TASKS) == {"run": "oracle"}
    with pytest.raises(CommandError, match="The run oracle is not finished"):
        evaluate("react", *SCRIPTED)

    celery_tasks.work("evaluation.Experiment")

    experiment = Experiment.objects.get()
    assert (experiment.state, experiment.progress, experiment.total, Episode.objects.count()) == ("done", 2, 2, 2)


def test_a_worker_with_another_model_does_not_go_on_with_the_experiment(settings):
    evaluate("react", *SCRIPTED, "--background")
    settings.MPR_MODEL = "another"

    celery_tasks.work("evaluation.Experiment")

    assert "began with no model, and this worker has another" in Experiment.objects.get().error


def test_an_experiment_whose_process_died_gives_way_to_a_different_one():
    evaluate("oracle", *SCRIPTED, "--background")
    Experiment.objects.update(state="running", attempts=1, due_at=timezone.now() - timedelta(seconds=1))

    evaluate("react", *SCRIPTED, tasks=TASKS)

    assert dict(Experiment.objects.values_list("run_name", "state")) == {"oracle": "failed", "react": "done"}


@pytest.mark.parametrize(
    ("strategy", "flags", "place", "cause"),
    [
        ("react", (), {}, "No model is set"),
        ("oracle", SCRIPTED, {"environment": f"{__name__}:NoOracle"}, "has no true policy"),
        ("react", SCRIPTED, {"environment": "tests.evaluation.experiments.test_agent_loop:Corridor"}, "has no script"),
        ("mpr", SCRIPTED, {"tasks": "refund-2"}, "has no training tasks"),
        ("mpr", (*SCRIPTED, "--phase", "test"), {}, "Run --phase train first"),
        ("reflexion", (*SCRIPTED, "--phase", "train"), {}, "has no training"),
        ("react", (*SCRIPTED, "--parallel", "2"), {"environment": f"{__name__}:OneAtATime"}, "one episode at a time"),
        ("react", (*SCRIPTED, "--trials", "0"), {}, "must be from 1 to 1,000"),
        ("react", (*SCRIPTED, "--option", "games"), {}, "must be KEY=VALUE"),
    ],
)
def test_an_experiment_that_cannot_work_is_refused_before_anything_is_made(strategy, flags, place, cause):
    with pytest.raises(CommandError, match=cause):
        evaluate(strategy, *flags, **place)

    assert not Project.objects.exists()


@pytest.mark.services
def test_the_servers_worker_finishes_an_experiment_whose_command_was_killed(site):
    def answer(request):
        return delayed(60, reply()) if len(model.requests) == 5 else reply()

    with ScriptedModel(answer) as model:
        site.env |= {"MPR_MODEL": "scripted", "OPENAI_BASE_URL": model.url}
        command = [MPR, "evaluate", "--project", "lab", "--environment", "support-desk", "--strategy", "react"]
        with subprocess.Popen(command, env=site.env) as process:
            wait_for(lambda: len(model.requests) == 5)
            process.send_signal(signal.SIGKILL)
        assert site.json("report", "--project", "lab")["episodes"] == 4

        site.start()

        wait_for(lambda: len(model.requests) == 17)
        assert wait_for(lambda: site.json("report", "--project", "lab")["episodes"] == 16)
