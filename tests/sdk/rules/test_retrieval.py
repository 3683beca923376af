import asyncio

import pytest

from tests.sdk.fake_server import problem
from tests.sdk.shop import LIMIT, RULES, UNSHIPPED, bundle, rule


def test_retrieve_policy_gives_the_servers_rules_as_text_and_notes_them(fake, mpr, uploaded):
    fake.found = [{**RULES[0], "score": 0.9}]
    with mpr.episode() as episode:
        episode.system_said("Help.")
        episode.user_said("Money back & more?")
        advice = asyncio.run(episode.aretrieve_policy("money back & more?", tool="refund", limit=2))

    assert advice == f"Rule 1: {LIMIT} (tool: refund)\nTRIGGER: The customer wants money back."
    assert fake.sent_to("rules/search")[0]["query"] == {"q": "money back & more?", "tool": "refund", "limit": "2"}
    assert uploaded()["retrieved"] == [{"rule": 1, "step": 2}]


def test_search_in_an_outage_uses_the_bundle_and_stops_asking(fake, mpr):
    fake.faults["rules/search"] = problem(503)

    assert UNSHIPPED in mpr.episode().retrieve_policy("cancellation", limit=1)
    assert [found.id for found in mpr.search("order", tool="refund")] == [2, 1]
    assert mpr.episode().retrieve_policy("zebra") == "No rule matches this situation."

    assert len(fake.sent_to("rules/search")) == 1
    assert mpr.flush()
    assert sorted(fake.retrieved) == [1, 2, 3]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("the customer changed flights", 1), ("customer baggage", 2), ("modifying", 3), ("退款", 4)],
)
def test_local_search_ranks_by_rare_words_in_any_form(fake, connect, query, expected):
    titles = ["A customer may change a flight", "Charge the customer", "Tell the customer of modifications", "客户退款"]
    tools = [None, "addBaggage", None, None]
    fake.publish(bundle(*(rule(number + 1, tools[number], title) for number, title in enumerate(titles))))
    fake.faults["rules/search"] = (200, {}, b"<html>")

    assert connect().search(query)[0].id == expected
