from datetime import timedelta

from django.utils import timezone

from governance.enforcement.decisions import record_decisions
from governance.models import Decision
from governance.review.evidence import add_evidence
from governance.review.proposals import withdraw_proposal
from memory.episodes.tallies import count_episodes
from reflection.ingest.feedback import give_feedback, report_wrong_block
from reflection.ingest.retention import prune
from tests import sample


def test_pruning_keeps_what_is_recent_and_what_rules_and_open_proposals_rest_on(api, project, qa, reviewer, admin):
    evidence, example, pending, dropped, _ = (sample.episode(project, sample.refund(900)) for _ in range(5))
    examples = [sample.CONSTRAINT["examples"][0], {"call": example.calls.get().pk, "expect": "deny"}]
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"examples": examples})
    add_evidence(rule, episode=evidence)
    add_evidence(sample.proposal(qa), episode=pending)
    add_evidence(withdraw_proposal(actor=qa, proposal=sample.proposal(qa)), episode=dropped)
    for _ in range(2):
        api(qa).post("/api/v1/check", {"tool": "refund", "args": {"amount": 900}})
    reported = report_wrong_block(actor=qa, decision=Decision.objects.first(), text="Agreed.").decision
    cut = timezone.now()
    recent = sample.episode(project)

    assert prune(actor=admin, before=cut - timedelta(days=1)).episodes == 0
    counted = prune(actor=admin, before=cut, dry_run=True)
    assert prune(actor=admin, before=cut) == counted

    assert (counted.episodes, counted.decisions) == (2, 1)
    assert list(project.episodes.order_by("pk")) == [evidence, example, pending, recent]
    assert (list(Decision.objects.all()), count_episodes(project)) == ([reported], 4)


def test_feedback_keeps_its_episode_until_it_is_studied_and_old(project, qa, admin):
    waiting, failed, recent, studied = (sample.episode(project, sample.refund(900)) for _ in range(4))
    for episode in (waiting, failed, studied):
        give_feedback(actor=qa, episode=episode, text="Too much.")
    cut = timezone.now()
    give_feedback(actor=qa, episode=recent, text="Too much.")
    for episode, state in ((failed, "failed"), (recent, "done"), (studied, "done")):
        episode.reflections.update(state=state)

    prune(actor=admin, before=cut)

    assert list(project.episodes.order_by("pk")) == [waiting, failed, recent]


def test_decisions_age_by_the_servers_clock(project, qa, reviewer, admin):
    rule = sample.rule(qa, reviewer, mode="shadow")
    result = {"rule": rule.pk, "version": 1, "mode": "shadow", "verdict": "satisfied", "blocks": False}
    now, year = timezone.now(), timedelta(days=365)
    checks = [
        {"id": name, "tool": "refund", "revision": 1, "at": at, "results": [result]}
        for name, at in {"behind": now - year, "ahead": now + year, "released": now - year}.items()
    ]
    record_decisions(project=project, checks=checks)
    Decision.objects.filter(check_id="released").update(received_at=None)

    assert prune(actor=admin, before=now - timedelta(days=30)).decisions == 1
    assert prune(actor=admin, before=timezone.now()).decisions == 2
