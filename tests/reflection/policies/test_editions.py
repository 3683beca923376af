import textwrap

import pytest
from django.db import connection

from governance.expiry import expire_rules
from governance.models import Flag, Proposal
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import edit_proposal, propose, rebase_proposal
from governance.review.reviews import review
from memory.jobs import runner
from reflection.models import PolicyDocument
from reflection.policies.edition_changes import Proposer
from reflection.policies.imports import start_policy_import
from reflection.policies.placement import unplaced
from tests import sample
from tests.reflection.policies.samples import CLAUSES, MARKDOWN, declare_tools, imported, open_proposals

SHORTER_NOTICE = MARKDOWN.replace("48 hours", "24 hours")
VOUCHERS = MARKDOWN[MARKDOWN.index("## Vouchers") : MARKDOWN.index("## History")]


@pytest.fixture
def hotel(project, qa):
    declare_tools(project)
    imported(qa, MARKDOWN)
    return project


@pytest.fixture
def rules(hotel, reviewer):
    return {tool: sample.approve(reviewer, proposal).rule for tool, proposal in open_proposals(hotel).items()}


def effects(document):
    return {name: count for name in ("proposals", "flagged", "withdrawn") if (count := document.summary[name])}


def test_the_same_document_again_adds_nothing_and_leaves_its_record_under_any_name(hotel):
    def record():
        return list(PolicyDocument.objects.values()), list(hotel.proposals.values())

    before = record()

    imported(sample.member(hotel, "colleague", "qa"), MARKDOWN, name="copy.md")

    assert record() == before


def test_a_rejected_or_expired_rule_does_not_return_with_an_edition_that_leaves_it_alone(hotel, qa, reviewer, admin):
    rejected, approved = (open_proposals(hotel)[tool] for tool in ("issue_voucher", "cancel_booking"))
    review(actor=reviewer, proposal=rejected, action="reject", digest=rejected.digest)
    expire_rules(actor=admin, rules=[sample.approve(reviewer, approved).rule], reason="Not needed.")

    assert effects(imported(qa, MARKDOWN.replace("1962", "1963"))) == {}


@pytest.mark.parametrize(
    "edition",
    [
        "\n".join(textwrap.fill(line, 24) if line[:1].isalpha() else line for line in MARKDOWN.split("\n")),
        MARKDOWN.replace(VOUCHERS, "").replace("## Cancellations", VOUCHERS + "## Cancellations"),
        MARKDOWN.replace("only once", "**only** once").replace("guest's", "guest’s").replace("\n- ", "\n* "),
        MARKDOWN.replace("number. A stay", "number.\n\nA stay").replace("## Cancellations", "## 2. Cancelling"),
        MARKDOWN.replace("- the heating failed\n", "").replace("- the room", "- the heating failed\n- the room"),
        MARKDOWN.replace(" ", "\N{NO-BREAK SPACE}"),
    ],
    ids=["wrapped", "moved", "restyled", "regrouped", "list reordered", "no-break spaces"],
)
def test_layout_is_no_change(rules, qa, edition):
    document = imported(qa, edition)

    assert (document.edition, effects(document)) == (2, {})


def test_renumbered_clauses_are_no_change(project, qa):
    declare_tools(project)
    imported(qa, CLAUSES)

    assert effects(imported(qa, CLAUSES.replace("\n2.", "\n7."))) == {}


def test_a_changed_passage_flags_and_revises_its_rule_alone(hotel, rules, qa):
    assert effects(imported(qa, SHORTER_NOTICE, name="policy-2026.md")) == {"proposals": 1, "flagged": 1}

    flag, proposal = Flag.objects.get(), open_proposals(hotel)["cancel_booking"]
    assert (flag.rule, flag.kind) == (rules["cancel_booking"], "passage_changed")
    assert "Was: A stay can be cancelled free of charge up to 48 hours" in flag.detail
    assert (proposal.kind, proposal.rule) == ("revise", flag.rule)
    assert proposal.spec["action"] == proposal.base.spec["action"].replace("48", "24")
    assert "24 hours" in proposal.evidence.get().quote


def test_a_revision_keeps_what_was_learnt_since(hotel, rules, qa, reviewer):
    rule = rules["cancel_booking"]
    learnt = {
        "key_insight": "Storms are an exception.",
        "action": rule.versions.get().spec["action"] + "\nAsk.",
    }
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="Notice", spec=learnt)))

    imported(qa, SHORTER_NOTICE)

    proposal = open_proposals(hotel)["cancel_booking"]
    assert (proposal.title, proposal.spec["key_insight"]) == ("Notice", "Storms are an exception.")
    assert proposal.spec["action"] == learnt["action"].replace("48", "24")


def test_an_obsolete_open_proposal_gives_way_and_hands_over_its_episodes(hotel):
    obsolete, episode = open_proposals(hotel)["cancel_booking"], sample.episode(hotel)
    add_evidence(obsolete, episode=episode)

    document = imported(sample.member(hotel, "colleague", "qa"), SHORTER_NOTICE)

    successor = open_proposals(hotel)["cancel_booking"]
    assert effects(document) == {"proposals": 1, "withdrawn": 1}
    assert (successor.kind, successor.author_name) == ("add", "colleague")
    assert successor.evidence.filter(episode=episode).exists()


def test_a_third_edition_replaces_the_revision_that_the_second_left_open(hotel, rules, qa):
    imported(qa, SHORTER_NOTICE)
    imported(qa, MARKDOWN.replace("48 hours", "12 hours"))

    assert open_proposals(hotel)["cancel_booking"].spec["action"].count("hours") == 1
    assert "12 hours" in open_proposals(hotel)["cancel_booking"].text


def test_going_back_to_the_approved_text_leaves_no_proposal(hotel, rules, qa):
    imported(qa, SHORTER_NOTICE)

    assert imported(qa, MARKDOWN).edition == 3
    assert open_proposals(hotel) == {}


def test_a_passage_that_goes_flags_its_rule_and_is_not_duplicated_if_it_returns(hotel, rules, qa):
    assert effects(imported(qa, MARKDOWN.replace(VOUCHERS, ""))) == {"flagged": 1}
    assert Flag.objects.get().rule == rules["issue_voucher"]

    imported(qa, MARKDOWN.replace("16:00", "15:00"))

    assert open_proposals(hotel)["issue_voucher"].rule == rules["issue_voucher"]


def test_a_passage_that_goes_before_review_takes_its_proposal_along(hotel, qa):
    assert effects(imported(qa, MARKDOWN.replace(VOUCHERS, ""))) == {"withdrawn": 1}
    assert "issue_voucher" not in open_proposals(hotel)


def test_sections_move_to_their_tools_once_those_are_known(project, qa, reviewer):
    imported(qa, MARKDOWN)
    rule = sample.approve(reviewer, project.proposals.get(title="Cancellations")).rule
    first = list(PolicyDocument.objects.values())
    declare_tools(project)

    assert imported(qa, MARKDOWN).edition == 1

    assert list(PolicyDocument.objects.order_by("pk").values())[:1] == first
    proposals = open_proposals(project)
    assert set(proposals) == {"", "cancel_booking", "update_booking_dates", "update_booking_guests", "issue_voucher"}
    assert (proposals["cancel_booking"].kind, proposals["cancel_booking"].rule) == ("revise", rule)


def test_another_policy_leaves_this_ones_rules_alone(rules, qa):
    document = imported(qa, "# Parking\n\nNever promise a parking space.", name="parking.md")

    assert (document.edition, effects(document)) == (1, {"proposals": 1})


def test_a_long_unrelated_policy_under_the_same_name_is_no_edition(rules, qa):
    text = "# Spa rules\n\n" + "\n\n".join(f"Never heat pool {number} past 30 degrees." for number in range(12))

    assert effects(imported(qa, text)) == {"proposals": 1}


def test_an_edition_that_is_overtaken_changes_nothing(hotel, qa):
    second = start_policy_import(actor=qa, name="policy.md", data=SHORTER_NOTICE.encode())
    imported(qa, MARKDOWN.replace("48 hours", "12 hours"))

    assert effects(runner.finish(second)) == {}
    assert "12 hours" in open_proposals(hotel)["cancel_booking"].text


def test_a_new_edition_keeps_a_reviewers_edits_to_the_open_proposal(hotel, qa, reviewer):
    proposal = open_proposals(hotel)["cancel_booking"]
    edit_proposal(actor=reviewer, proposal=proposal, draft=Draft(title="Notice", spec={"key_insight": "Mind storms."}))

    imported(qa, SHORTER_NOTICE)

    now = open_proposals(hotel)["cancel_booking"]
    assert (now.title, now.spec["key_insight"]) == ("Notice", "Mind storms.")
    assert now.spec["action"] == proposal.spec["action"].replace("48", "24")
    assert reviewer.user in now.contributors.all()
    assert "24 hours" in now.evidence.get().quote


def test_a_reworded_line_stays_beside_the_new_one_with_a_warning(hotel, qa, reviewer):
    proposal = open_proposals(hotel)["cancel_booking"]
    edit_proposal(actor=reviewer, proposal=proposal, draft=Draft(spec={"action": "Two days' notice."}))

    imported(qa, SHORTER_NOTICE)

    proposal.refresh_from_db()
    assert {"Two", "24"} <= set(proposal.spec["action"].split())
    assert "had reworded a line" in proposal.reviews.get().comment


def test_an_edited_proposal_outlives_its_passage_and_is_told(hotel, qa, reviewer):
    proposal = open_proposals(hotel)["issue_voucher"]
    edit_proposal(actor=reviewer, proposal=proposal, draft=Draft(title="Goodwill"))

    imported(qa, MARKDOWN.replace(VOUCHERS, ""))

    assert "gone" in open_proposals(hotel)["issue_voucher"].reviews.get().comment


def test_only_an_approval_that_takes_the_change_in_settles_the_flag(hotel, rules, qa, reviewer):
    imported(qa, SHORTER_NOTICE)
    revision, rule = open_proposals(hotel)["cancel_booking"], rules["cancel_booking"]

    for draft in (Draft(title="Notice"), Draft(spec={"key_insight": "Mind storms."})):
        sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=draft))
        assert Flag.objects.get().settled_at is None

    sample.approve(reviewer, rebase_proposal(actor=qa, proposal=revision))
    assert Flag.objects.get().settled_at


def test_a_persons_revision_with_the_same_change_settles_the_flag(hotel, rules, qa, reviewer):
    imported(qa, SHORTER_NOTICE)
    draft = Draft(title="Notice", spec=open_proposals(hotel)["cancel_booking"].spec)

    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rules["cancel_booking"], draft=draft))

    assert Flag.objects.get().settled_at


def test_the_editions_revision_settles_nothing_once_its_change_is_edited_out(hotel, rules, qa, reviewer):
    imported(qa, SHORTER_NOTICE)
    revision = open_proposals(hotel)["cancel_booking"]
    edit_proposal(actor=qa, proposal=revision, draft=Draft(title="Notice", spec=revision.base.spec))

    sample.approve(reviewer, revision)

    assert Flag.objects.get().settled_at is None


def test_no_transaction_of_an_import_grows_with_the_policy(project, qa):
    def longest_transaction(sections):
        lengths, depth = [0], len(connection.atomic_blocks)

        def count(execute, *arguments):
            if len(connection.atomic_blocks) > depth:
                lengths[-1] += 1
            else:
                lengths.append(0)
            return execute(*arguments)

        text = "".join(f"## Wing {number}\n\nNever run {sections}.\n\n" for number in range(sections))
        with connection.execute_wrapper(count):
            assert imported(qa, text, name=f"{sections}.md").summary["proposals"] == sections
        return max(lengths)

    assert longest_transaction(12) <= longest_transaction(2)


def test_an_import_that_stops_halfway_goes_on_without_doubling(hotel, qa, monkeypatch):
    take, calls = Proposer.take, []

    def failing_once(self, topic):
        calls.append(topic)
        if len(calls) == 4:
            raise runner.RetryLaterError("Stopped.", seconds=0)
        take(self, topic)

    monkeypatch.setattr(Proposer, "take", failing_once)
    document = imported(qa, SHORTER_NOTICE.replace("16:00", "15:00") + "\n## Parking\n\nNever promise a space.")

    assert effects(document) == {"proposals": 3, "withdrawn": 2}
    assert hotel.proposals.filter(state=Proposal.State.OPEN).count() == document.passages.count() == 6
    assert len(unplaced(document)) == 3
