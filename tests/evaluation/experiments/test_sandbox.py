import pytest

from evaluation.environments.desk import SupportDesk
from evaluation.experiments import sandbox
from governance.access.actors import Actor
from governance.access.projects import create_project
from memory.errors import ForbiddenError
from memory.models import RuleVersion
from tests import sample


def experiment_in(project):
    return Actor(project, "admin", "experiment 1")


def test_a_constraint_mined_from_training_is_enforced_once_however_often_the_step_is_repeated(db):
    project = create_project(name="lab", sandbox=True)
    for number in range(16):
        sample.episode(project, sample.refund(20 + number), outcome="passed", run="training")
        sample.episode(project, sample.refund(900 + number), outcome="failed", run="training")

    for _ in range(2):
        sandbox.enforce_mined(actor=experiment_in(project), run=project.runs.get())

    version = RuleVersion.objects.get()
    assert version.mode == "enforced"
    assert "args.amount" in version.constraint["require"]


def test_no_step_touches_the_rules_of_a_real_project(project, qa, reviewer):
    sample.rule(qa, reviewer)
    proposal, run = sample.proposal(qa), sample.episode(project, run="training").run
    events = project.audit_events.count()
    steps = {
        sandbox.clear_rules: {},
        sandbox.approve: {"proposal": proposal},
        sandbox.set_aside: {"proposal": proposal},
        sandbox.enforce_checks: {"checks": SupportDesk.checks},
        sandbox.enforce_mined: {"run": run},
        sandbox.adopt_policy: {"policy": SupportDesk.policy, "tools": SupportDesk.tools},
    }

    for step, arguments in steps.items():
        with pytest.raises(ForbiddenError, match="not a sandbox"):
            step(actor=experiment_in(project), **arguments)

    assert project.audit_events.count() == events
