import json

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import BinaryField, CharField, TextField

from governance import audit
from governance.constraints.examples import example_digest, load_examples
from governance.enforcement.decisions import place_of
from governance.expiry import expire_rules, renew_rules
from governance.models import AuditEvent, Decision, Example
from governance.review.drafts import Draft
from governance.review.proposals import propose
from governance.review.reviews import add_comment, approvers, review
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.models import Episode, RuleEmbedding, RuleVersion
from memory.redaction.rows import project_tables
from memory.search.retrieval import search_rules
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback
from reflection.models import Upload, UploadChunk
from reflection.policies.imports import start_policy_import
from tests import sample
from tests.mpr_site.web.visitors import Visitor
from tests.reflection.ingest.remains import database_bytes, tables_holding

NAME, PHONE, BORN = "Zoë Quillfeather", "415-555-0134", "1987-03-09"
TEXTS = [NAME, PHONE, BORN, "Xanthe"]


def erase(admin, *texts, reason="They asked."):
    erase_episode(actor=admin, episode=sample.episode(admin.project), reason=reason, redact=texts)


def check(api, actor, **args):
    return api(actor).post("/api/v1/check", {"tool": "refund", "args": args}).json()


@pytest.mark.django_db(transaction=True)
def test_marked_texts_go_from_everywhere_and_checks_and_the_chain_hold(api, project, qa, reviewer, admin):
    call = ("refund", {"name": NAME, "amount": 900}, {"guests": {"Xanthe": {"born": BORN}}})
    said = f"I am {NAME.upper()}, on (415) 555 0134."
    body = sample.body(call, request=said, task=f"call {PHONE}", external_id=f"t-{PHONE}", run=NAME, outcome="failed")
    episode = Episode.objects.get(pk=api(qa).post("/api/v1/episodes", body).json()["id"])
    other = sample.episode(project, call, request=said, metadata={NAME: BORN})
    give_feedback(actor=qa, episode=other, text=f"Never refund {NAME} more than 100.", step=3)
    examples = [sample.CONSTRAINT["examples"][0], {"args": call[1], "expect": "deny"}]
    constraint = {"require": f"args.amount <= 100 // {NAME}", "message": f"Call {PHONE}.", "examples": examples}
    spec = sample.SPEC | {"action": f"Ask {NAME}, born {BORN}."}
    first = sample.proposal(qa, title=f"Refunds for {NAME}", spec=spec, mode="enforced", constraint=constraint)
    add_comment(actor=qa, proposal=first, comment=f"Xanthe rang from {PHONE}.")
    rule = sample.approve(reviewer, first, f"As {NAME} asked.").rule
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="Small"), reason=BORN))
    renew_rules(actor=admin, rules=[rule], reason=f"Still right for {PHONE}.")
    start_policy_import(actor=qa, name=f"{NAME}.md", data=f"# Refunds\n\nYou must ring {PHONE} first.".encode())
    sample.finish_jobs()
    check(api, qa, **call[1])
    assert NAME in search_rules(project, "refund", tool="refund")[0].version.text
    RuleEmbedding.objects.create(version=rule.versions.get(number=2), vector=b"")
    noted, etag = project.audit_events.latest("sequence").hash, api(qa).get("/api/v1/bundle")["ETag"]
    assert tables_holding("quillfeather") >= {"RuleVersion", "Proposal", "Review", "AuditEvent", "Bundle", "Example"}
    assert "Tool" in tables_holding("Xanthe")

    reply = api(admin).post(f"/api/v1/episodes/{episode.pk}/erase", {"reason": f"{NAME} asked.", "redact": TEXTS})

    assert (reply.status_code, reply.json()["task"]) == (200, "call [redacted 2]")
    for part in ("quillfeather", "555-0134", "555 0134", BORN, "xanthe"):
        assert tables_holding(part) == set()
        assert connection.vendor != "sqlite" or part.encode() not in database_bytes().lower()
    assert list(audit.verify(project)) == []
    assert project.audit_events.filter(hash=noted).exists()
    assert project.audit_events.get(action="episode.erased").after["redacted_texts"] == 4
    assert [check(api, qa, amount=amount)["allowed"] for amount in (100, 101)] == [True, False]
    assert "Call [redacted 2]." in check(api, qa, amount=101)["message"]
    assert api(qa).get("/api/v1/bundle", HTTP_IF_NONE_MATCH=etag).status_code == 200
    project.refresh_from_db()
    assert "Ask [redacted 1]" in search_rules(project, "refund", tool="refund")[0].version.text
    assert not RuleEmbedding.objects.exists()
    assert other.calls.get().args == {"name": "[redacted 1]", "amount": 900}
    stored = load_examples(project.pk, rule.versions.get(number=2).constraint["examples"])
    assert [digest == example_digest(row.content) for digest, row in stored.items()] == [True, True]
    assert api(qa).post("/api/v1/episodes", body).status_code == 200


def test_every_column_that_can_hold_text_is_reached_or_accounted_for():
    """A new table must lead to its project, and new bytes need their own treatment."""

    def having(*kinds):
        return {model for model in apps.get_models() if any(isinstance(each, kinds) for each in model._meta.fields)}

    of_the_site = {"User", "Group", "Permission", "ContentType", "Session", "Identity", "Heartbeat", "Ledger"}
    only_codes = {"Project", "Member", "Rule", "Bundle", "AuditHead", "Event", "Webhook"}
    unreached = {model.__name__ for model in having(CharField, TextField) - set(project_tables())}

    assert unreached == of_the_site | only_codes | {"EncryptedValue"}
    assert {model.__name__ for model in having(BinaryField)} == {
        "Bundle",
        "UploadChunk",
        "RuleEmbedding",
        "EpisodeEmbedding",
    }


def test_other_projects_and_members_names_are_left(project, reviewer, admin, outsider):
    author = sample.member(project, "xanthe", "reviewer")
    sample.rule(reviewer, author, title="Ring Xanthe")
    elsewhere = sample.episode(outsider.project, task="Xanthe")

    erase(admin, "Xanthe")

    published = project.audit_events.get(action="rule.published")
    assert (published.actor, published.after["approved_by"]) == ("xanthe", ["xanthe"])
    assert (RuleVersion.objects.get().title, list(audit.verify(project))) == ("Ring [redacted 1]", [])
    assert Episode.objects.get(pk=elsewhere.pk).task == "Xanthe"


@pytest.mark.parametrize(
    ("require", "value", "text"),
    [
        (f'args.to != "{PHONE}"', PHONE, PHONE),
        ("args.to != 94107", 94107, "94107"),
        (r'args.to != "\x58anthe"', "Xanthe", "xanthe"),
    ],
)
def test_text_that_a_constraint_tests_for_is_refused_until_the_rule_is_gone(
    project, qa, reviewer, admin, require, value, text
):
    examples = [{"args": {"to": value}, "expect": "deny"}, {"args": {"to": type(value)(1)}, "expect": "allow"}]
    proposal = sample.proposal(
        qa, mode="enforced", constraint={"require": require, "message": "No.", "examples": examples}
    )
    with pytest.raises(ConflictError, match=f"withdraw {proposal}"):
        erase(admin, text)
    rule = sample.approve(reviewer, proposal).rule
    with pytest.raises(ConflictError, match=f"expire {rule}"):
        erase(admin, text)
    assert not project.episodes.exclude(erased_at=None).exists()
    expire_rules(actor=admin, rules=[rule], reason="It names a customer.")

    erase(admin, text)

    assert (
        tables_holding(f'{text}"') | tables_holding(f"{text}'") | tables_holding(f" {text}"),
        list(audit.verify(project)),
    ) == (set(), [])
    with pytest.raises(RefusedError, match="was redacted"):
        propose(actor=qa, kind="restore", rule=rule)
    pages = (
        f"rules/{rule.pk}",
        f"rules/{rule.pk}/versions/1",
        f"proposals/{proposal.pk}",
        f"backtests/{proposal.backtest_id}",
    )
    assert {Visitor(admin).get(path).status for path in pages} == {200}


def test_open_proposal_keeps_its_approval_and_its_examples(project, qa, reviewer, admin):
    type(project).objects.update(quorum=2)
    examples = [{"args": {"amount": 900, "name": name}, "expect": "deny"} for name in (NAME, NAME.lower())]
    constraint = sample.CONSTRAINT | {"examples": [sample.CONSTRAINT["examples"][0], *examples]}
    proposal = sample.approve(reviewer, sample.proposal(qa, title=NAME, mode="enforced", constraint=constraint))

    erase(admin, NAME)

    assert (approvers(proposal), Example.objects.count()) == (["reviewer"], 2)
    review(actor=admin, proposal=proposal, action="approve", digest=proposal.digest)
    assert (RuleVersion.objects.get().title, list(audit.verify(project))) == ("[redacted 1]", [])


@pytest.mark.parametrize("when", ["before", "after"])
def test_redaction_hides_no_tampering(project, qa, reviewer, admin, when):
    sample.approve(reviewer, sample.proposal(qa, title=f"{NAME} {PHONE}"), f"{NAME} {PHONE}")
    reviewed = project.audit_events.get(action="proposal.reviewed").sequence
    erase(admin, NAME)
    if when == "after":
        erase(admin, PHONE)
        assert list(audit.verify(project)) == []

    AuditEvent.objects.filter(project=project, sequence=reviewed).update(actor="someone else")
    RuleVersion.objects.update(tool="another")
    erase(admin, PHONE)

    faults = list(audit.verify(project))
    assert (faults[0], faults[1][:9], len(faults)) == (f"Event {reviewed} was changed.", "Version 1", 2)


def test_names_that_differed_still_differ(project, admin):
    for name in ("Xanthe", "XANTHE", "Yorick"):
        sample.episode(project, run=name, task=name, context={"Xanthe": 1, "XANTHE": 2})

    erase(admin, "Xanthe")
    erase(admin, "Yorick")

    episodes = project.episodes.exclude(run=None).order_by("pk")
    assert [each.task for each in episodes] == ["[redacted 1]", "[redacted 1]", "[redacted 2]"]
    assert (project.runs.count(), sorted(episodes[0].transcript.context.values())) == (3, [1, 2])


def test_decisions_follow_a_redacted_external_id(api, project, qa, reviewer, admin):
    sample.rule(qa, reviewer, mode="enforced")
    kept, gone = (sample.episode(project, external_id=f"{PHONE}/{number}") for number in (1, 2))
    call = {"tool": "refund", "args": {"amount": 900}}
    api(qa).post("/api/v1/check", call | {"episode": f"{PHONE}/1"})

    erase_episode(actor=admin, episode=gone, reason="They asked.", redact=[PHONE])
    api(qa).post("/api/v1/check", call | {"episode": f"{PHONE}/2"})

    assert [place_of(each)[0] for each in Decision.objects.order_by("pk")] == [kept, gone]
    assert tables_holding(PHONE) == set()


def test_job_that_had_read_the_text_starts_over(project, qa, admin):
    document = start_policy_import(actor=qa, name="policy", data=f"You must ring {PHONE}.".encode())
    type(document).objects.update(state="running", attempts=1)

    erase(admin, PHONE)

    with pytest.raises(runner.LeaseLostError), runner.finishing(document):
        pass
    sample.finish_jobs()
    assert (project.proposals.count(), tables_holding(PHONE)) == (1, set())


def test_upload_is_waited_for_and_a_failed_ones_file_goes(project, admin):
    upload = Upload.objects.create(project=project, name="traces")
    UploadChunk.objects.create(upload=upload, data=json.dumps(PHONE).encode("utf-16"))
    with pytest.raises(ConflictError, match=f"Upload {upload.pk}"):
        erase(admin, PHONE)
    Upload.objects.update(state="failed")

    erase(admin, PHONE)

    assert not UploadChunk.objects.exists()


@pytest.mark.parametrize(
    "redact", [[""], ["x"], ["12"], ["--"], ["user"], ["Allow"], "text", [f"text {n}" for n in range(51)]]
)
def test_texts_that_would_do_harm_are_refused_and_nothing_is_erased(api, project, admin, redact):
    episode = sample.episode(project)

    reply = api(admin).post(f"/api/v1/episodes/{episode.pk}/erase", {"reason": "Asked.", "redact": redact})

    assert (reply.status_code, reply.json()["errors"][0]["field"][:6]) == (400, "redact")
    assert project.episodes.get().erased_at is None
