"""E-mail and webhooks, against servers on loopback."""

import ssl
from dataclasses import replace
from datetime import timedelta
from ipaddress import ip_address, ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.db.models import F
from django.utils import timezone

from governance.access.members import remove_member, set_role
from governance.access.projects import change_settings
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal
from governance.review.reviews import review
from memory.errors import ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import User
from mpr_site.models import Delivery, Event, Webhook
from mpr_site.notifications import transport
from mpr_site.notifications.batches import queue_batches
from mpr_site.notifications.email import set_email
from mpr_site.notifications.webhooks import add_webhook, queue_test
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback
from reflection.models import PolicyDocument
from reflection.policies.imports import start_policy_import
from tests import sample
from tests.mpr_site.web.visitors import Visitor
from tests.receivers import MailServer, WebhookReceiver
from tests.site_process import free_port


@pytest.fixture
def owner(admin):
    return replace(admin, name="owner", user=User.objects.create_superuser("owner"))


@pytest.fixture
def receiver(settings):
    settings.MPR_WEBHOOK_NETWORKS, settings.SITE_URL = [ip_network("127.0.0.1")], "https://mpr.test"
    with WebhookReceiver() as server:
        yield server


@pytest.fixture
def webhook(owner, receiver):
    return add_webhook(actor=owner, url=f"{receiver.url}/private-path?key=1")


@pytest.fixture
def mail(settings, qa, reviewer):
    for actor in (qa, reviewer):
        set_email(user=actor.user, address=f"{actor.name}@desk.test", wanted=True)
    with MailServer() as server:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        settings.MPR_SMTP_URL, settings.DEFAULT_FROM_EMAIL = f"smtp://127.0.0.1:{server.port}", "MPR <mpr@desk.test>"
        yield server


def queue_after(seconds):
    Event.objects.update(created_at=F("created_at") - timedelta(seconds=seconds))
    queue_batches()


def attempt():
    """One attempt at each waiting delivery, whenever it is due."""
    Delivery.objects.filter(state="waiting").update(due_at=timezone.now())
    while runner.run_next(Delivery.objects.all()):
        pass
    return Delivery.objects.order_by("pk").last()


def deliver():
    queue_after(11)
    return attempt()


def test_a_policy_import_sends_one_message_however_slowly_it_goes(project, qa, mail, receiver, webhook):
    policy = "".join(f"# Topic {number}\n\nNever promise item {number} to a customer.\n\n" for number in range(23))
    runner.finish(start_policy_import(actor=qa, name="policy.md", data=policy.encode()))
    queue_after(5)
    PolicyDocument.objects.update(state="running")
    queue_after(60)
    assert not Delivery.objects.exists()
    PolicyDocument.objects.update(state="done")

    deliver()
    deliver()

    [message], [(_, payload)] = mail.messages, receiver.verified(webhook.secret)
    assert (message["To"], message["Subject"]) == ("reviewer@desk.test", "[desk] 23 proposals wait for review")
    assert "And 3 more. https://mpr.test/p/desk/inbox" in message.get_content()
    assert [each["proposal"] for each in payload["data"]["events"]] == sorted(
        each.pk for each in project.proposals.all()
    )


def test_events_that_never_pause_are_sent_in_the_end(qa, webhook):
    sample.proposal(qa)
    Event.objects.update(created_at=timezone.now() - timedelta(minutes=6))
    sample.proposal(qa)

    queue_batches()

    assert Delivery.objects.get().events.count() == 2


def test_a_held_call_goes_at_once_and_no_message_quotes_an_episode(agent, qa, reviewer, api, mail, receiver, webhook):
    sample.rule(qa, reviewer, title="Xanthe", mode="enforced", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    episode = sample.episode(qa.project, sample.refund(900))
    give_feedback(actor=qa, episode=episode, text="Xanthe was kept waiting.", step=3)
    sample.finish_jobs()
    quoting = qa.project.proposals.get(state="open")
    assert "Xanthe" in quoting.title
    review(actor=reviewer, proposal=quoting, action="reject", digest=quoting.digest, comment="Not Xanthe.")

    call = {"tool": "refund", "args": {"amount": 900, "name": "Xanthe"}, "user_message": "I am Xanthe."}
    hold = api(agent).post("/api/v1/check", call).json()["hold"]["id"]
    attempt()
    [(_, payload)] = receiver.verified(webhook.secret)
    assert [each["url"] for each in payload["data"]["events"]] == [f"https://mpr.test/p/desk/holds/{hold}"]
    assert [(each["To"], each["Subject"]) for each in mail.messages] == [
        ("reviewer@desk.test", "[desk] A call is held")
    ]

    deliver()
    # The reviewer is not asked for reviews that are over.
    assert [each["To"] for each in mail.messages[1:]] == ["qa@desk.test"]
    assert "was rejected by reviewer" in mail.messages[1].get_content()
    assert len(receiver.requests) == 2
    assert "Xanthe" not in str([receiver.requests, *(each.get_content() for each in mail.messages)])


def test_redaction_reaches_a_waiting_message_and_leaves_the_address(qa, admin, receiver, webhook):
    sample.proposal(qa, tool="ring_xanthe")
    queue_after(11)

    erase_episode(
        actor=admin, episode=sample.episode(qa.project), reason="Asked.", redact=["ring_xanthe", "private-path"]
    )
    attempt()

    [(path, _, body)] = receiver.requests
    assert (path, b"xanthe" in body) == ("/hook/private-path?key=1", False)


def test_names_stay_text_in_slack_and_in_headers(qa, admin, mail, receiver, webhook):
    change_settings(actor=admin, name="Café & <!channel>\r\nBcc: x@desk.test")
    sample.proposal(qa, tool="<http://127.0.0.1|pay>")

    deliver()

    [message], [(_, payload)] = mail.messages, receiver.verified(webhook.secret)
    assert message["Subject"].strip() == "[Café & <!channel> Bcc: x@desk.test] A proposal waits for review"
    assert payload["text"].startswith("[Café &amp; &lt;!channel&gt; Bcc")
    assert ("<" in payload["text"], payload["mrkdwn"]) == (False, False)


def test_a_webhook_gets_the_kinds_that_it_takes_and_a_much_edited_proposal_once(qa, reviewer, owner, receiver):
    webhook = add_webhook(actor=owner, url=receiver.url, kinds=["proposal.waiting"])
    proposal = sample.proposal(qa)
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title="Another title"))
    sample.approve(reviewer, proposal)

    deliver()

    [(_, payload)] = receiver.verified(webhook.secret)
    assert [each["type"] for each in payload["data"]["events"]] == ["proposal.waiting"]


@pytest.mark.parametrize(
    "change",
    [
        lambda admin, user: remove_member(actor=admin, user=user),
        lambda admin, user: set_role(actor=admin, user=user, role="qa"),
        lambda admin, user: set_email(user=user, address=user.email, wanted=False),
        lambda admin, user: User.objects.filter(pk=user.pk).update(is_active=False),
    ],
)
def test_mail_that_is_queued_is_not_sent_to_someone_who_has_left_or_declined(qa, reviewer, admin, mail, change):
    sample.proposal(qa)
    queue_after(11)
    change(admin, reviewer.user)
    sample.proposal(qa)

    assert deliver().log[0][1].startswith("Not sent")
    assert (mail.messages, Delivery.objects.count()) == ([], 1)


def test_a_message_whose_subject_is_gone_is_not_sent(qa, receiver, webhook):
    proposal = sample.proposal(qa)
    queue_after(11)
    proposal.delete()

    assert (attempt().state, receiver.requests) == ("done", [])


def test_a_retry_has_the_same_id_and_is_logged(qa, admin, mail, receiver, webhook):
    mail.replies, receiver.statuses = ["451 Later"], [503]
    sample.proposal(qa)
    assert deliver().due_at > timezone.now()

    attempt()
    attempt()

    first, second = receiver.verified(webhook.secret)
    assert first == second
    first, second = mail.messages
    assert first["Message-ID"] == second["Message-ID"]
    log = Visitor(admin).get("deliveries").text
    assert all(line in log for line in ("It answered 503.", "It answered 200.", "code 451", "The mail server took it."))


def test_mail_that_is_refused_for_good_fails_at_once_and_can_be_retried(qa, admin, mail, settings):
    mail.replies = ["554 No"]
    sample.proposal(qa)
    delivery = deliver()
    assert (delivery.state, delivery.attempts) == ("failed", 1)

    Visitor(admin).post("deliveries", "retry", id=delivery.pk)
    settings.EMAIL_PORT = free_port()
    assert attempt().error == "The mail server did not take it: Connection refused."
    settings.EMAIL_PORT = mail.port
    assert attempt().state == "done"


@pytest.mark.parametrize(("status", "attempts"), [(307, 1), (410, 1), (500, 8)])
def test_a_webhook_that_never_succeeds_is_given_up_and_no_redirect_is_followed(
    admin, receiver, webhook, status, attempts
):
    receiver.statuses = [status] * 20
    queue_test(actor=admin, webhook=webhook)

    delivery = [attempt() for _ in range(9)][-1]

    assert (delivery.state, len(delivery.log)) == ("failed", attempts)
    assert [path for path, *_ in receiver.requests] == ["/hook/private-path?key=1"] * attempts


def test_an_endless_body_is_not_read_and_a_slow_reply_is_cut_off(admin, receiver, webhook, monkeypatch):
    receiver.never_ends = True
    queue_test(actor=admin, webhook=webhook)
    assert attempt().state == "done"

    receiver.stalls = True
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.3)
    queue_test(actor=admin, webhook=webhook)
    assert attempt().error == "It did not answer within 0.3 seconds."


def test_a_certificate_must_be_trusted(owner, receiver, tmp_path, monkeypatch):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test"), timezone.now()
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = certificate.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)

    with WebhookReceiver(tls) as server:
        queue_test(actor=owner, webhook=add_webhook(actor=owner, url=server.url))
        assert "certificate verify failed" in attempt().error
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert (attempt().state, len(server.requests)) == ("done", 1)


def test_only_public_addresses_and_the_named_networks_are_allowed(settings):
    public = ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    private = "127.0.0.2 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255"
    private += " :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 ::ffff:10.1.2.3 ::a01:203 64:ff9b::a01:203 2002:a01:203::"
    assert list(filter(transport.is_allowed, [*public, *private.split()])) == public

    settings.MPR_WEBHOOK_NETWORKS = [ip_network("192.168.0.0/16"), ip_network("::1")]
    assert list(filter(transport.is_allowed, private.split())) == ["192.168.0.1", "::1"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_when_it_is_added_and_when_it_is_used(owner, receiver, settings, host):
    url = receiver.url.replace("127.0.0.1", host)
    webhook = add_webhook(actor=owner, url=url)
    settings.MPR_WEBHOOK_NETWORKS = []

    with pytest.raises(RefusedError, match="MPR_WEBHOOK_NETWORKS"):
        add_webhook(actor=owner, url=url)
    queue_test(actor=owner, webhook=webhook)
    assert ("private network" in attempt().error, receiver.requests) == (True, [])


def test_the_address_that_is_connected_to_is_the_one_that_was_checked(owner, receiver, monkeypatch):
    """No resolver knows this name, so a second look-up would fail."""
    monkeypatch.setattr(transport, "allowed_addresses", lambda host: ["127.0.0.1"])
    queue_test(actor=owner, webhook=add_webhook(actor=owner, url=receiver.url.replace("127.0.0.1", "hooks.invalid")))

    assert attempt().state == "done"
    assert receiver.requests[0][1]["Host"] == f"hooks.invalid:{receiver.server_port}"


def test_an_address_that_is_not_one_is_refused_with_the_reason(owner, admin, receiver):
    faults = {
        "web address": [
            "127.0.0.1/x",
            "ftp://127.0.0.1/x",
            "http://",
            "http://127.0.0.1:99999",
            "http://[",
            "http://a..b",
        ],
        "ASCII": ["http://127.0.0.1/a b", "http://127.0.0.1/\r\nX: 1", "http://127.0.0.1/é", receiver.url + "x" * 2000],
        "password": ["http://me:secret@127.0.0.1/"],
    }
    for reason, urls in faults.items():
        for url in urls:
            with pytest.raises(RefusedError, match=reason):
                add_webhook(actor=owner, url=url)
    with pytest.raises(ForbiddenError):
        add_webhook(actor=admin, url=receiver.url)


def test_the_secret_is_shown_once_and_the_path_never(project, owner, admin, receiver, caplog):
    receiver.statuses = [500]
    secret = Visitor(owner).post("deliveries", "add", url=f"{receiver.url}/private-path", kinds=["hold.opened"]).secret
    visitor, webhook = Visitor(admin), Webhook.objects.get()
    visitor.post("deliveries", "test", id=webhook.pk)
    attempt()
    assert receiver.verified(secret)[0][1]["type"] == "mpr.test"

    shown = Visitor(owner).get("deliveries").source
    visitor.post("deliveries", "remove", id=webhook.pk)
    shown += visitor.get("audit").source + caplog.text
    assert "webhook.removed" in shown
    assert (secret in shown, "private-path" in shown, Delivery.objects.exists()) == (False, False, False)


def test_a_person_sets_their_address_and_turns_mail_off(qa, reviewer, mail):
    visitor = Visitor(reviewer)
    assert "Enter a valid email address" in visitor.post("/account", "email", address="a@desk.test\nBcc: b").text
    for choice in ({}, {"wanted": "on"}):
        page = visitor.post("/account", "email", address="new@desk.test", **choice)
        assert ("checked" in page.find("input", name="wanted")[0]) == bool(choice)
        sample.proposal(qa)
        deliver()

    assert [each["To"] for each in mail.messages] == ["new@desk.test"]
