"""Every kind of event reaches a mail server and a webhook, through a server that is killed while it sends."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests import sample
from tests.receivers import MailServer, WebhookReceiver
from tests.scripted_model import ScriptedModel, status
from tests.services.deployment import Deployment
from tests.site_process import wait_for

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]

LONG_AGO = "datetime('now', '-1 minute')"
SENTENCES = {
    "proposal.waiting": "waits for review",
    "proposal.decided": "was rejected",
    "hold.opened": "waits for a decision",
    "rule.expiring": "expires on",
    "blocks.rising": "calls were blocked",
    "model.failing": "The model failed",
}


def propose(site, user, **content):
    return site.call("POST", "proposals", {"kind": "add", "title": "A rule", "spec": sample.SPEC, **content}, user)


def review(site, proposal, action):
    body = {"action": action, "digest": proposal["digest"]}
    site.call("POST", f"proposals/{proposal['id']}/reviews", body, "rita")


def enforce(site, tool, **constraint):
    proposal = propose(site, "qa", tool=tool, mode="enforced", constraint=sample.CONSTRAINT | constraint)
    wait_for(lambda: site.is_idle("governance_backtest"))
    review(site, proposal, "approve")


def all_are_sent(site):
    """It skips the wait for a batch."""
    site.rows(f"UPDATE mpr_site_event SET created_at = {LONG_AGO} WHERE NOT batched")
    kinds, unbatched = site.rows("SELECT count(DISTINCT kind), sum(NOT batched) FROM mpr_site_event")[0]
    return kinds == len(SENTENCES) and not unbatched and site.is_idle("mpr_site_delivery")


def test_each_event_arrives_once_or_with_the_id_of_its_first_copy(tmp_path):
    with MailServer() as mail, WebhookReceiver() as receiver, ScriptedModel(lambda body: status(401)) as model:
        variables = {
            "MPR_SMTP_URL": f"smtp://127.0.0.1:{mail.port}",
            "MPR_EMAIL_FROM": "mpr@desk.test",
            "MPR_WEBHOOK_NETWORKS": "127.0.0.1",
        }
        with Deployment(tmp_path, model, **variables) as site:
            site.start()
            enforce(site, "refund", on_violation="ask")
            enforce(site, "credit")
            site.rows("DELETE FROM mpr_site_notification")
            site.rows("DELETE FROM mpr_site_event")
            site.rows("UPDATE memory_user SET is_superuser = 1, email = 'admin@desk.test' WHERE username = 'admin'")
            page = site.submit("deliveries", do="add", url=receiver.url, kinds=list(SENTENCES), status=200)
            secret = re.search('id="secret">(.*?)<', page)[1]

            mail.stalls = receiver.stalls = True
            site.call("POST", "check", {"tool": "refund", "args": {"amount": 900}})
            wait_for(lambda: mail.messages and receiver.requests)
            review(site, propose(site, "admin"), "reject")
            propose(site, "qa")
            site.process.kill()
            site.process.wait()
            wait_for(site.refuses_connections)

            mail.stalls = receiver.stalls = False
            site.rows(f"UPDATE mpr_site_delivery SET due_at = {LONG_AGO}")
            site.start()
            rule = site.value("SELECT min(id) FROM memory_rule")
            site.submit(f"rules/{rule}", do="date", expires_at=f"{datetime.now(UTC) + timedelta(days=3):%F}")
            for _ in range(12):
                site.call("POST", "check", {"tool": "credit", "args": {"amount": 900}})
            for _ in range(4):
                site.give_feedback()
            wait_for(lambda: all_are_sent(site))

    posts, mails = receiver.verified(secret), [(each["Message-ID"], each.get_content()) for each in mail.messages]
    for messages in (posts, mails):
        assert messages.count(messages[0]) == 2
        assert len(dict(messages)) == len(messages) - 1
    posted = Counter(event["type"] for payload in dict(posts).values() for event in payload["data"]["events"])
    assert posted == dict.fromkeys(SENTENCES, 1) | {"proposal.waiting": 2}
    assert ["".join(dict(mails).values()).count(words) for words in SENTENCES.values()] == [1] * len(SENTENCES)
    assert secret not in site.log.read_text()
