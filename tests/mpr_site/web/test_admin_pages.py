import csv
import io
from datetime import timedelta
from unittest.mock import ANY

import pytest
from django.utils import timezone

from evaluation.models import Measurement
from evaluation.reports import measurements
from evaluation.reports.runs import report_on
from governance.access.projects import NUMERIC_SETTINGS, change_settings
from governance.expiry import renew_rules
from governance.models import Member
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.models import Rule, Tally
from mpr_site.web import trends
from reflection.ingest.feedback import give_feedback, rate_episode
from tests import sample


def overdue_rules(qa, reviewer, count):
    rules = [sample.rule(qa, reviewer, title=f"Rule {number}") for number in range(count)]
    Rule.objects.update(review_at=timezone.now() - timedelta(days=1))
    return [rule.pk for rule in rules]


def test_stale_rules_are_renewed_dated_and_expired_in_bulk(qa, reviewer, admin, visit):
    renewed, dated, *expired = overdue_rules(qa, reviewer, 4)
    visitor, tomorrow = visit(admin), f"{timezone.now() + timedelta(days=2):%Y-%m-%d}"
    assert visitor.get("stale").text.count("It was due for review") == 4
    assert visit(reviewer).post("stale", "settle", action="renew", rule=renewed).status == 403

    refused = visitor.post("stale", "settle", action="expire", rule=expired)
    assert "Reason must not be empty" in refused.text
    assert [int(box["value"]) for box in refused.find("input", name="rule", checked=None)] == expired
    visitor.post("stale", "settle", action="expire", rule=expired, reason="The offer has ended.")
    visitor.post("stale", "settle", action="renew", rule=renewed)
    page = visitor.post("stale", "settle", action="date", rule=dated, expires_at=tomorrow)

    assert page.items == [f"/p/desk/rules/{dated}"]
    assert list(Rule.objects.filter(state="expired").order_by("pk").values_list("pk", flat=True)) == expired
    assert f"Rule 1 leaves the bundle on {tomorrow}" in visitor.get("").text


def test_an_unreadable_date_stops_only_the_button_that_sets_it(qa, reviewer, admin, visit):
    typed = {"rule": overdue_rules(qa, reviewer, 1), "expires_at": "202700-01-01"}

    assert "cannot be read as a time" in visit(admin).post("stale", "settle", action="date", **typed).text
    assert "1 rule renewed" in visit(admin).post("stale", "settle", action="renew", **typed).text


def test_a_renewed_rule_no_longer_expires_on_its_date(qa, reviewer, admin, agent, api, visit):
    rule, visitor = sample.rule(qa, reviewer), visit(admin)
    visitor.post(f"rules/{rule.pk}", "date", expires_at=f"{timezone.now() + timedelta(days=2):%Y-%m-%d}")

    assert "No date set" in visitor.post(f"rules/{rule.pk}", "renew").text
    assert [each["expires_at"] for each in api(agent).get("/api/v1/bundle").json()["rules"]] == [None]


def test_an_expired_rule_and_an_older_version_come_back_only_through_proposals(project, qa, reviewer, admin, visit):
    rule = sample.rule(qa, reviewer)
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="Newer words")))
    visit(admin).post(f"rules/{rule.pk}", "expire", reason="Gone.")

    visit(qa).post(f"rules/{rule.pk}", "restore")
    visit(qa).post(f"rules/{rule.pk}/versions/1", "restore", base=2)

    restores = project.proposals.filter(kind="restore", state="open").order_by("pk")
    assert [each.title for each in restores] == ["Newer words", "Keep refunds small"]
    assert Rule.objects.get().state == "expired"


def test_a_blocked_call_leads_back_to_the_first_failure_and_is_reported(
    project, agent, qa, reviewer, admin, api, visit
):
    failure = sample.episode(project, sample.refund(900))
    give_feedback(actor=qa, episode=failure, text="Never refund more than 100.", step=3)
    sample.finish_jobs()
    rule = sample.approve(reviewer, project.proposals.get()).rule
    draft = Draft(mode="enforced", constraint=sample.CONSTRAINT)
    promotion = sample.approve(admin, propose(actor=qa, kind="promote", rule=rule, draft=draft))
    api(agent).post("/api/v1/check", {"tool": "refund", "args": {"amount": 500}, "episode": "live", "call_id": "c0"})
    live = sample.episode(project, sample.refund(500), external_id="live")
    visitor = visit(qa)

    address = next(link for link in visitor.get(f"episodes/{live.pk}").links if "/decisions/" in link)
    page = visitor.get(address)

    assert visitor.get("decisions").items == [address]
    assert "Approved by admin" in page.text
    assert "Never refund more than 100." in page.text
    trail = [f"rules/{rule.pk}/versions/2", f"proposals/{promotion.pk}", f"episodes/{failure.pk}#step-3"]
    assert {f"/p/desk/{path}" for path in trail} <= set(page.links)
    visitor.post(address, "report", text="A manager had allowed it.")
    assert "reported as wrong. A manager had allowed it." in visitor.get("stale").text
    assert live.feedback.get().step == 3
    assert [segment.text[-9:] for segment in trends.blocks_by_day(project).segments] == ["1 blocked"]


def test_a_new_tool_beside_enforced_rules_alerts_until_it_is_acknowledged(project, qa, reviewer, visit):
    sample.rule(qa, reviewer, mode="enforced")
    sample.episode(project, ("refund_v2", {}, "Done."))
    visitor = visit(reviewer)
    assert "A new tool has appeared: refund_v2" in visitor.get("").text

    visitor.post("tools", "acknowledge", id=project.tools.get().pk)

    assert "A new tool" not in visitor.get("").text


def test_the_pass_rate_is_charted_by_day_with_rule_changes_marked(project, qa, reviewer):
    sample.episode(project, outcome="failed")
    Tally.objects.update(day=timezone.now().date() - timedelta(days=2))
    for outcome in ("passed", "passed", "passed", "failed", "unrated"):
        sample.episode(project, outcome=outcome)
    sample.rule(qa, reviewer)

    rate = trends.pass_rate(project)

    assert (rate.by, rate.passed, rate.rated) == ("day", 3, 5)
    assert [point.value for point in rate.chart.points] == ["0%", "75%"]
    assert [mark.x for mark in rate.chart.marks] == [rate.chart.points[-1].x]


def test_two_runs_are_reported_and_compared(project, qa, visit):
    for run, outcomes in {"before": ("failed", "passed"), "after": ("passed", "passed")}.items():
        for task, outcome in zip("ab", outcomes, strict=True):
            sample.episode(project, task=task, trial=0, run=run, outcome=outcome)
    visitor = visit(qa)
    before = visitor.get("runs", sort="rate").items[-1]

    assert "0.500" in visitor.get(before).text
    assert visitor.get(f"{before}/curve.csv").source.splitlines()[1] == "0,0.5,0.5,0.0,3.0"
    page = visitor.get("runs/compare")
    assert "went from 50% to 100% on 2 shared tasks. That could be noise" in page.text
    assert "Fixed1" in page.text


def test_the_overviews_pass_rate_counts_episodes_with_no_run(project):
    for run, outcome in [("a", "passed"), ("b", "passed"), ("", "failed"), ("", "failed")]:
        sample.episode(project, run=run, outcome=outcome)

    rate = trends.pass_rate(project)

    assert (rate.by, rate.passed, rate.rated) == ("run", 2, 4)
    assert [point.value for point in rate.chart.points] == ["100%", "100%", "0%"]


def test_a_run_has_one_pass_rate_however_its_trials_are_spread(project, qa, visit):
    for run in ("first", "second"):
        for trial, (task, outcome) in enumerate([("a", "passed")] * 3 + [("b", "failed")]):
            sample.episode(project, task=task, trial=trial, run=run, outcome=outcome)
    visitor = visit(qa)
    listed = visitor.get("runs")
    page = visitor.get(listed.items[0])

    assert "75%" in listed.text
    assert "pass rate 75% (3 of 4)" in page.text
    assert "pass^1 weighs each task alike" in page.text
    assert "pass^1 went from 50% to 50%" in visitor.get("runs/compare").text


@pytest.mark.parametrize(
    ("asked", "pair"),
    [({}, "bc"), ({"run": "a"}, "ab"), ({"run": "b"}, "ab"), ({"baseline": "b"}, "bc"), ({"baseline": "c"}, "bc")],
)
def test_a_comparison_runs_from_the_older_run_to_the_newer(asked, pair, project, qa, visit):
    runs = {name: sample.episode(project, task="t", run=name).run_id for name in "abc"}

    page = visit(qa).get("runs/compare", **{side: runs[name] for side, name in asked.items()})

    assert [int(each["value"]) for each in page.find("option", selected=None)] == [runs[name] for name in pair]


def test_a_large_run_is_measured_by_a_worker_and_again_once_it_has_changed(project, qa, visit, monkeypatch):
    monkeypatch.setattr(measurements, "MEASURED_AT_ONCE", 2)
    first, second, _ = (
        sample.episode(project, task=task, run="big", outcome=outcome, metadata={"sister": "complex", "parent": "c"})
        for task, outcome in {"a": "failed", "b": "passed", "c": "passed"}.items()
    )
    visitor, address = visit(qa), f"runs/{first.run_id}"
    assert all("Measuring the episodes" in visitor.get(address).text for _ in range(2))
    assert Measurement.objects.count() == 1

    sample.finish_jobs()
    Measurement.objects.update(finished_at=timezone.now() - measurements.REST)
    assert measurements.latest_report(project, first.run) == (report_on(project, first.run), ANY, None)
    assert visitor.get(address, result="never").items == [f"/p/desk/episodes?run={first.run_id}&task=a"]

    rate_episode(actor=qa, episode=first, outcome="passed")
    rate_episode(actor=qa, episode=second, outcome="failed")
    meanwhile = visitor.get(address).text
    assert "being measured again" in meanwhile
    assert "0.667" in meanwhile

    sample.finish_jobs()
    assert visitor.get(address, result="never").items == [f"/p/desk/episodes?run={first.run_id}&task=b"]
    assert Measurement.objects.count() == 1


def test_the_audit_export_follows_the_search_and_holds_no_formula(project, qa, reviewer, visit):
    attacker = sample.member(project, "+SUM", "admin")
    renew_rules(actor=attacker, rules=[sample.rule(qa, reviewer)], reason="=HYPERLINK(1)")

    rows = list(csv.DictReader(io.StringIO(visit(qa).get("audit/export.csv", q="hyperlink").source)))

    assert [(row["actor"], row["action"]) for row in rows] == [("'+SUM", "rule.renewed")]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in rows[0].values())


def test_verifying_the_audit_log_finds_a_changed_event(project, admin, visit):
    assert "The chain is intact" in visit(admin).post("audit", "verify").text
    project.audit_events.filter(sequence=2).update(actor="someone else")

    assert "Event 2 was changed" in visit(admin).post("audit", "verify").text


def test_settings_are_saved_or_refused_whole(project, admin, visit):
    form = {"name": "Desk", "review_after_days": 90, "unused_after_days": 7, "daily_token_budget": 0, "solo_mode": "on"}

    for quorum, cause in [("11", "must be from 1 to 10"), ("", "must not be empty"), ("x", "must be a whole number")]:
        assert f"Quorum {cause}" in visit(admin).post("settings", "save", quorum=quorum, **form).text
    project.refresh_from_db()
    assert not project.solo_mode
    visit(admin).post("settings", "save", quorum=2, **form)

    project.refresh_from_db()
    assert (project.quorum, project.solo_mode, project.review_after_days) == (2, True, 90)


def test_saving_the_settings_keeps_what_a_colleague_has_changed_since(project, admin, visit):
    visitor, shown = visit(admin), {name: getattr(project, name) for name in NUMERIC_SETTINGS}
    form = visitor.get("settings").form("save", **shown)
    change_settings(actor=admin, quorum=2, solo_mode=True)

    refused = visitor.post("settings", **form, name=" ")
    visitor.post("settings", **refused.form("save", **shown), name="Front desk")

    project.refresh_from_db()
    assert (project.name, project.quorum, project.solo_mode) == ("Front desk", 2, True)


def test_a_member_of_another_project_cannot_be_named_in_a_form(admin, outsider, visit):
    foreign = Member.objects.get(user=outsider.user).pk

    for action in ("role", "remove", "reset"):
        assert "no longer a member" in visit(admin).post("members", action, id=foreign, role="qa").text
    assert list(outsider.user.memberships.values_list("pk", "role")) == [(foreign, "admin")]
