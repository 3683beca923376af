from evaluation.demo import seed_demo
from evaluation.effects.reports import ready_to_enforce, report_on_rule, still_broken
from evaluation.environments.desk.policy import REFUND_WINDOW
from evaluation.reports.runs import compare
from governance import audit
from governance.access.members import find_or_create_user
from governance.access.projects import create_project
from governance.review.evidence import evidence_for
from governance.staleness import stale_rules
from memory.models import Episode, RuleVersion, User
from reflection.models import Reflection
from reflection.suggestions.status import suggestions_for


def test_demo_gives_each_role_something_to_do_and_is_seeded_once(db):
    project = seed_demo()

    assert (project.slug, project.synthetic, project.sandbox) == ("demo", True, False)
    assert {member.user.username: member.role for member in project.members.all()} == {
        f"demo-{role}": role for role in ("admin", "reviewer", "qa", "agent")
    }
    assert not any(user.has_usable_password() for user in User.objects.all())
    assert User.objects.get(is_superuser=True).username == "demo-admin"

    assert project.episodes.filter(outcome="failed", has_feedback=False).exists()
    assert set(Reflection.objects.values_list("state", flat=True)) == {"done"}
    assert set(project.proposals.filter(state="open", kind="add").values_list("tool", flat=True)) == {
        "exchange_item",
        "refund_order",
        "send_voucher",
    }
    assert {version.mode for version in RuleVersion.objects.active()} == {"advice", "shadow", "enforced"}
    violations = project.decisions.filter(verdict="violated")
    assert set(violations.values_list("mode", "blocked")) == {("shadow", False), ("enforced", True)}
    assert evidence_for(violations.filter(blocked=True).first().rule).exclude(feedback=None).exists()
    assert not project.episodes.filter(outcome="failed", symptom="").exists()
    backtest = project.proposals.get(state="open", kind="promote").backtest
    assert backtest.failed_episodes_blocked > backtest.passed_episodes_blocked == 0
    window = suggestions_for(project.proposals.get(state="open", kind="add", tool="refund_order"))
    assert (window.settled, window.candidates[0].constraint["require"]) == (True, REFUND_WINDOW.constraint["require"])
    assert [reason.kind for stale in stale_rules(project) for reason in stale.reasons] == ["review_due"]
    assert list(audit.verify(project)) == []

    effect = report_on_rule(RuleVersion.objects.active().get(mode="enforced").rule)
    assert (effect.change, effect.current.counts.ran) == ("lower", 0)
    assert effect.current.blocks == violations.filter(blocked=True).count()
    assert [item.step for item in still_broken(project, limit=5)] == ["reword"]
    assert [item.version.mode for item in ready_to_enforce(project, limit=5)] == ["shadow"]

    baseline, run = project.runs.order_by("pk")
    comparison = compare(baseline=baseline, run=run)
    assert comparison.difference.fixed
    assert not comparison.difference.broken
    assert len(comparison.rules) == 4

    episodes = Episode.objects.count()
    assert (seed_demo(), Episode.objects.count()) == (project, episodes)


def test_demo_on_a_site_in_use_leaves_its_project_and_its_owner_alone(db, monkeypatch):
    monkeypatch.setattr("evaluation.demo._live_in", lambda demo: demo.project)
    theirs = create_project(name="demo")
    User.objects.filter(pk=find_or_create_user("owner").pk).update(is_superuser=True)

    assert seed_demo().slug == "demo-2"
    assert not theirs.members.exists()
    assert User.objects.get(is_superuser=True).username == "owner"
