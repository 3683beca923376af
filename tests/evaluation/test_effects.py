"""How often a rule's mistake occurred in each period, and what the pages make of it."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from evaluation.effects import recounts
from evaluation.effects.reports import ready_to_enforce, report_on_rule, still_broken
from evaluation.models import Effect, Recount, StaleShard
from governance.expiry import expire_rules
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from governance.staleness import flag_rule
from memory.episodes.storage import ImportOptions, store_episodes
from memory.jobs import runner
from memory.readers import read_document
from reflection.feedback_corrections import edit_feedback, withdraw_feedback
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import Comment, give_feedback, rate_episode
from reflection.ingest.retention import prune
from reflection.ingest.upload_corrections import undo_upload
from reflection.ingest.uploads import start_upload
from reflection.models import Judgement
from tests import sample
from tests.mpr_site.web.visitors import Visitor
from tests.sample import refund

BLOCKED = "Refunds go up to 100."
LOOK_UP = ("get_order", {"order_id": "A1"}, {"order_id": "A1", "total": 40})


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(StaleShard, "EPISODES", 4)


def record(*calls, outcome="failed", **fields):
    body = sample.body(*calls, outcome=outcome, **fields)
    for message in body["messages"]:
        if message.get("content") == BLOCKED:
            message["status"] = "blocked"
    return read_document(body)[0]


def store(project, *records, **options):
    return [each.episode for each in store_episodes(project=project, records=records, options=ImportOptions(**options))]


def refunds(project, *, wrong, right):
    store(
        project,
        *(record(refund(900)) for _ in range(wrong)),
        *(record(refund(5), outcome="passed") for _ in range(right)),
    )


def recount():
    """As the scheduler and a worker would."""
    recounts.start_due_recounts()
    assert {job.state for job in runner.finish_all(Recount.objects.all())} <= {"done"}


def counts(rule, *names):
    """These counts in each period, oldest first."""
    recount()
    return [tuple(getattr(row.counts, name) for name in names) for row in report_on_rule(rule).rows]


def promote(author, reviewer, rule, **content):
    sample.approve(reviewer, propose(actor=author, kind="promote", rule=rule, draft=Draft(**content)))


def steps(project):
    recount()
    return [[item.step for item in find(project, limit=5)] for find in (still_broken, ready_to_enforce)]


def test_an_episode_is_placed_by_its_bundle_then_its_clock_then_its_arrival(project, qa, reviewer, admin):
    def stored(**fields):
        store(project, record(refund(900), **fields))

    stored()
    stored(bundle_revision=1, now="2999-01-01T00:00:00Z")
    rule = sample.rule(qa, reviewer, mode="shadow")
    in_shadow = timezone.now().isoformat()
    promote(qa, reviewer, rule, mode="enforced")
    stored()
    expire_rules(actor=admin, rules=[rule], reason="A trial.")
    stored(now="2020-01-01T00:00:00Z")
    stored(bundle_revision=0)
    stored(now=in_shadow)
    stored(bundle_revision=1, now="2020-01-01T00:00:00Z")
    stored(bundle_revision=3)

    assert counts(rule, "ran", "undated") == [(4, 0), (2, 0), (1, 1), (1, 0)]
    assert steps(project) == [[], []]


def test_a_blocked_attempt_is_kept_apart_from_a_mistake_that_ran(project, qa, reviewer):
    rule, blocked = sample.rule(qa, reviewer, mode="enforced"), refund(900, BLOCKED)
    store(
        project,
        record(LOOK_UP),
        record(refund(5)),
        record(refund(5, BLOCKED)),
        record(refund(900, "Error: the bank is closed")),
        record(refund(5), blocked, LOOK_UP),
        record(blocked, refund(100)),
        record(blocked, refund(800, BLOCKED), refund(100)),
    )
    names = ("episodes", "ran", "blocked", "refused", "corrected", "gave_up", "retried")
    assert (counts(rule, *names)[1], steps(project)) == ((6, 0, 3, 1, 1, 1, 1), [["explain"], []])

    store(project, record(blocked, refund(900), refund(901)))
    assert (counts(rule, *names)[1], steps(project)) == ((7, 1, 3, 1, 1, 1, 2), [["connect"], []])


def test_every_tool_that_the_constraint_covers_is_counted(project, qa, reviewer):
    store(project, *(record((tool, refund(900)[1], "Done.")) for tool in ("pay_out", "mcp_shop__refund", "quote")))

    rule = sample.rule(qa, reviewer, mode="shadow", constraint=sample.CONSTRAINT | {"tools": ["pay_*"]})

    assert counts(rule, "episodes", "ran")[0] == (2, 2)


def test_a_call_that_a_person_let_through_is_no_mistake(project, qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    call = {"tool": "refund", "args": refund(900)[1], "expires_at": timezone.now()}
    project.holds.create(**call, episode_key="asked", answer="allowed").rules.add(rule)

    store(project, record(refund(900, BLOCKED), refund(900), external_id="asked"), record(refund(900)))

    assert counts(rule, "episodes", "ran", "retried")[1] == (2, 1, 0)


def test_a_skipped_look_up_is_a_mistake_and_a_missing_clock_is_not(project, qa, reviewer):
    example = {"args": refund(5)[1], "now": "2024-01-01T00:00:00Z"}
    history = [dict(zip(("tool", "args", "result"), LOOK_UP, strict=True))]
    constraint = sample.CONSTRAINT | {
        "require": 'args.amount <= seen("order_id", args.order_id).total && now < timestamp("2025-01-01T00:00:00Z")',
        "examples": [example | {"history": history, "expect": "allow"}, example | {"expect": "deny"}],
    }
    clockless = record(LOOK_UP, refund(5))
    store(project, clockless, record(refund(5), now=example["now"]))
    rule = sample.rule(qa, reviewer, mode="shadow", constraint=constraint)
    assert counts(rule, "episodes", "ran", "left_out")[0] == (1, 1, 1)

    store(project, clockless, now=timezone.now().replace(year=2024, day=1))
    assert counts(rule, "episodes", "ran", "left_out")[0] == (2, 1, 0)


def test_advice_is_counted_from_feedback_and_verdicts(project, qa, reviewer):
    def judged(episode, **verdict):
        Judgement.objects.create(project=project, episode=episode, state="done", finished_at=timezone.now(), **verdict)

    taught, judged_early, _ = store(
        project, *(record(refund(900), outcome=each) for each in ("failed", None, "passed"))
    )
    judged(judged_early, outcome="passed")
    give_feedback(actor=qa, episode=taught, fault="wrong_call", tool="refund", next_time="Never refund over 100.")
    sample.finish_jobs()
    rule = sample.approve(reviewer, project.proposals.get()).rule
    missed, cleared, suspected, _ = store(
        project, record(LOOK_UP), record(refund(5), outcome=None), record(refund(900), outcome=None), record(refund(5))
    )
    names = ("episodes", "ran", "left_out")
    assert counts(rule, *names) == [(2, 1, 1), (0, 0, 3)]

    feedback, _ = give_feedback(actor=qa, episode=missed, text="No refund.", fault="missing_call", rule=rule.pk)
    assert steps(project) == [["reword"], []]
    judged(cleared, outcome="passed")
    judged(suspected, outcome="failed", rule=rule)
    assert (counts(rule, *names)[1], steps(project)) == ((3, 2, 1), [["constrain"], []])

    edit_feedback(
        actor=qa, feedback=feedback, comment=Comment(text="It is wrong.", fault="wrong_rule", rule_id=rule.pk)
    )
    assert counts(rule, *names)[1] == (2, 1, 1)
    withdraw_feedback(actor=qa, feedback=feedback)
    rate_episode(actor=qa, episode=suspected, outcome="passed")
    assert counts(rule, *names)[1] == (2, 0, 1)


def test_counts_follow_erasure_and_undoing_and_read_only_what_changed(project, qa, reviewer, admin, outsider):
    rule = sample.rule(qa, reviewer, mode="shadow")
    refunds(outsider.project, wrong=1, right=0)
    refunds(project, wrong=3, right=9)
    file = json.dumps([sample.body(refund(900)) for _ in range(5)]).encode()
    upload = runner.finish(start_upload(actor=qa, name="traces.json", chunks=[file], options=ImportOptions()))
    assert counts(rule, "episodes", "ran")[1] == (17, 8)

    erase_episode(actor=admin, episode=project.episodes.earliest("pk"), reason="Asked for.")
    assert report_on_rule(rule).is_behind
    assert counts(rule, "episodes", "ran")[1] == (16, 7)
    done = Recount.objects.get(project=project)
    assert done.total == 1
    recount()
    assert Recount.objects.get(project=project) == done

    undo_upload(actor=admin, upload=upload)
    assert counts(rule, "episodes", "ran", "last_episode")[1] == (11, 2, project.episodes.order_by("pk")[2].pk)


def test_a_change_during_a_recount_is_left_for_the_next(project, qa, reviewer, monkeypatch):
    rule, totals = sample.rule(qa, reviewer, mode="shadow"), recounts._totals
    refunds(project, wrong=1, right=0)
    with monkeypatch.context() as patch:
        patch.setattr(recounts, "_totals", lambda project: refunds(project, wrong=1, right=0) or totals(project))
        assert counts(rule, "ran")[1] == (1,)

    assert counts(rule, "ran")[1] == (2,)


def test_the_pages_follow_a_rule_from_shadow_to_enforced(project, qa, reviewer, agent):
    def text(path):
        recount()
        return Visitor(qa).get(path).text

    refunds(project, wrong=5, right=7)
    rule = sample.rule(qa, reviewer, mode="shadow", title="Keep <b>refunds</b> small")
    page = f"rules/{rule.pk}"
    assert "are being counted for this version" in Visitor(qa).get(page).text
    assert "Did it work?" not in Visitor(agent).get(page).text

    refunds(project, wrong=3, right=6)
    assert "Too few episodes to say" in text(page)
    assert "Before the rule 12 5 42% 19%\N{EN DASH}68%" in text(page)
    assert "Version 1 Shadow 9 3 too few" in text(page)
    assert "still being broken Keep <b>refunds</b> smallShadow Broken in 3 of 9 episodes" in text("")

    refunds(project, wrong=0, right=1)
    assert "No clear change" in text(page)
    assert (steps(project), "have earned promotion" in text("")) == ([[], ["enforce"]], True)
    flag = flag_rule(rule, "wrong_block")
    assert steps(project) == [["wait"], []]
    flag.delete()
    store(project, record(refund(900), outcome="passed"))
    assert steps(project) == [["read_passed"], []]
    Effect.objects.update(last_at=timezone.now() - timedelta(days=31))
    assert steps(project) == [[], []]

    promote(qa, reviewer, rule, mode="enforced")
    store(project, *(record(refund(900, BLOCKED), refund(100)) for _ in range(12)))
    assert "rarer. It occurred in 0% of episodes under version 2, against 36% under version 1." in text(page)
    assert "corrected the call12 gave up the call0" in text(page)
    assert "still being broken" not in text("")
    assert "rarer Keep <b>refunds</b> smallEnforced In 0% of 12 episodes under version 2, against 36%" in text("")


def test_a_mistake_counts_on_every_tool_that_the_rule_covers(project, qa, reviewer):
    store(project, record(("pay_out", {"amount": 900}, "Paid.")), record(refund(5)))
    rule = sample.rule(qa, reviewer, mode="shadow", constraint=sample.CONSTRAINT | {"tools": ["pay_*"]})

    assert counts(rule, "episodes", "ran")[0] == (2, 1)


@pytest.mark.parametrize("wrap", [str, "Error: this call was not run. {}".format, lambda text: {"error": text}])
def test_an_unmarked_denial_is_known_by_its_message(project, qa, reviewer, wrap):
    old, other = 'Refund "small" sums, up to 100 €.', "Refund whole tens."
    once = {"require": 'args.amount <= 100 && size(calls("refund")) == 0', "message": old}
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | once)
    store(project, record(refund(900, wrap(f"{old} (amount is 900)")), refund(50)))
    store(project, record(refund(900, wrap(old)), refund(55, wrap(other))))
    sample.rule(qa, reviewer, mode="enforced", title="Tens", constraint=sample.CONSTRAINT | {"message": other})
    promote(qa, reviewer, rule, mode="enforced", constraint={"message": "Less."})

    assert counts(rule, "ran", "blocked", "corrected", "gave_up", "retried")[1] == (0, 2, 1, 1, 0)


def test_an_unanswered_call_tells_nothing_and_a_blocked_one_corrects_nothing(project, qa, reviewer):
    rule, blocked = sample.rule(qa, reviewer, mode="enforced"), refund(900, BLOCKED)
    unanswered = [record(refund(900)), record(refund(5)), record(blocked, refund(900))]
    for each in unanswered:
        del each.messages[-2:]
    store(project, *unanswered, record(blocked, refund(5, BLOCKED)), record(blocked, refund(5, BLOCKED), refund(6)))

    assert counts(rule, "episodes", "ran", "left_out", "corrected", "gave_up")[1] == (3, 0, 2, 1, 1)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ((36, 6, 0), (24, 0, 104), "unexamined"),
        ((24, 0, 104), (36, 6, 0), "unexamined"),
        ((36, 6, 100), (120, 0, 2), "lower"),
        ((120, 0, 2), (36, 6, 100), "higher"),
        ((36, 6, 0), (36, 5, 100), "unclear"),
    ],
)
def test_advice_shows_no_change_that_unexamined_episodes_could_explain(project, qa, reviewer, before, after, change):
    rule = sample.rule(qa, reviewer)
    recount()
    for version, (episodes, ran, left_out) in ((None, before), (rule.versions.get(), after)):
        project.effects.create(rule=rule, version=version, expired=False, episodes=episodes, ran=ran, left_out=left_out)

    assert report_on_rule(rule).change == change
    assert ("have become rarer" in Visitor(qa).get("").text) == (change == "lower")
    assert ("Too few episodes were examined" in Visitor(qa).get(f"rules/{rule.pk}").text) == (change == "unexamined")


def test_the_failures_that_pruning_keeps_are_no_baseline(project, qa, reviewer, admin):
    cut = timezone.now() - timedelta(days=1)
    kept = store(project, *(record(refund(900)) for _ in range(10)))
    refunds(project, wrong=0, right=4)
    project.episodes.update(created_at=cut - timedelta(hours=1))
    refunds(project, wrong=1, right=2)
    rule = sample.rule(qa, reviewer, mode="shadow")
    for episode in kept:
        add_evidence(rule, episode=episode)
    assert counts(rule, "episodes", "ran")[0] == (17, 11)

    prune(actor=admin, before=cut)

    assert counts(rule, "episodes", "ran")[0] == (3, 1)
    assert "were pruned" in Visitor(qa).get(f"rules/{rule.pk}").text
