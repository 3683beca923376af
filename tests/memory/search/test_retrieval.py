import logging
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from governance.expiry import expire_rules, set_expiry
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.jobs import heartbeat
from memory.models import EpisodeEmbedding, RuleEmbedding
from memory.search import embeddings, retrieval
from memory.search.bm25 import Bm25, terms
from memory.search.retrieval import note_use, search_rules
from tests import sample

RULES = {
    "refund_order": ("Refunds", "The customer wants a refund.", "Refund within 30 days."),
    "add_baggage": ("Baggage", "The passenger checks a bag.", "Charge 50 for each extra bag."),
    "change_address": ("Addresses", "The customer has moved house.", "Confirm the postcode."),
}


@pytest.fixture
def add(qa, reviewer):
    def add_rule(tool, title, trigger, action):
        return sample.rule(qa, reviewer, tool=tool, title=title, spec={"trigger": trigger, "action": action})

    return add_rule


@pytest.fixture
def rules(add):
    return {tool: add(tool, *parts) for tool, parts in RULES.items()}


def found(project, query, **options):
    return [hit.version.tool for hit in search_rules(project, query, **options)]


def test_terms_are_stems_of_the_words_in_any_spelling():
    assert terms("cancelOrder") == terms("cancel_order") == terms("I CANCELLED my ｏrders") == ["cancel", "order"]
    assert terms("退款 now") == ["退", "款", "now"]


def test_bm25_gives_the_textbook_score():
    scores = Bm25(["cat cat dog", "dog", "bird fish"]).scores("cat")

    assert scores == pytest.approx([np.log(1 + 2.5 / 1.5) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2)), 0, 0])


def test_a_changed_bm25_scores_as_a_new_one_and_leaves_the_old_as_it_was():
    texts = [f"cat {'dog ' * (number % 3)} word{number}" for number in range(60)]
    old = Bm25(texts[:50])
    query = "cat dog word3 word9 word55"
    before = old.scores(query)

    scores = old.changed(added=texts[50:], removed=range(5)).scores(query)

    assert scores == pytest.approx([0] * 5 + list(Bm25(texts[5:]).scores(query)))
    assert list(old.scores(query)) == list(before)


def test_with_the_model_off_words_alone_rank_and_unrelated_rules_are_left_out(project, rules):
    assert found(project, "the customer is asking about refunds") == ["refund_order", "change_address"]
    assert found(project, "luggage") == []


def test_a_tool_filter_gives_all_that_tools_rules_and_no_other(project, rules):
    assert found(project, "refund", tool="add_baggage") == ["add_baggage"]
    assert found(project, "refund", tool="unheard_of") == []


def test_an_empty_query_lists_the_oldest_rules_up_to_the_limit(project, rules):
    assert found(project, " ", limit=2) == list(RULES)[:2]
    assert found(project, "", limit=0) == []


def test_the_text_returned_is_bounded_but_never_empty(project, add):
    for number in range(4):
        add(f"tool_{number}", "Long", "Refund.", "word " * 1000)

    assert len(found(project, "refund")) == 2
    assert len(found(project, "refund", max_characters=10)) == 1


def test_only_this_projects_approved_rules_are_found(project, rules, qa, outsider):
    sample.proposal(qa, tool="unapproved")

    assert found(project, "refund") == ["refund_order"]
    assert found(outsider.project, "refund") == []


def test_approval_revision_and_expiry_show_in_the_very_next_search(project, rules, add, qa, reviewer, admin):
    assert found(project, "voucher") == []
    rule = add("send_voucher", "Goodwill", "A parcel is late.", "Send one.")
    assert found(project, "parcel") == ["send_voucher"]

    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(spec={"trigger": "A storm."})))
    assert found(project, "parcel") == []
    assert [hit.version.number for hit in search_rules(project, "", tool="send_voucher")] == [2]

    expire_rules(actor=admin, rules=[rule], reason="Over.")
    assert found(project, "") == list(RULES)


def test_a_rule_past_its_date_is_not_found_before_the_scheduler_has_expired_it(project, rules, admin, monkeypatch):
    assert found(project, "refund") == ["refund_order"]
    due = timezone.now() + timedelta(hours=1)
    set_expiry(actor=admin, rules=[rules["refund_order"]], expires_at=due)
    assert search_rules(project, "refund")[0].version.rule.expires_at == due

    monkeypatch.setattr(retrieval.time, "time", due.timestamp)

    assert found(project, "refund") == []


def test_a_warm_search_is_one_query_and_an_approval_reads_only_its_rule(project, rules, add, django_assert_num_queries):
    kept = search_rules(project, "refund")[0].version
    with django_assert_num_queries(1):
        search_rules(project, "bag")

    add("send_voucher", "Goodwill", "A parcel is late.", "Send one.")

    assert search_rules(project, "refund")[0].version is kept


def test_meaning_finds_a_rule_that_shares_no_word(local_embeddings, project, rules):
    assert found(project, "luggage allowance")[0] == "add_baggage"
    assert found(project, "give me my money back")[0] == "refund_order"
    assert found(project, "photosynthesis \x00\ud800") == []


def test_a_rule_approved_a_moment_ago_is_found_by_meaning(local_embeddings, project, rules, add):
    found(project, "refund")
    add("book_pet", "Pets", "The passenger brings an animal.", "Charge 80.")

    assert found(project, "can my dog come too")[0] == "book_pet"


def test_rules_that_wait_for_their_vectors_are_found_by_words(local_embeddings, project, rules, monkeypatch):
    monkeypatch.setattr(retrieval, "EMBED_AT_ONCE", 0)
    monkeypatch.setattr(retrieval, "LOOK_AGAIN_SECONDS", 0)
    episode = sample.episode(project)
    assert (found(project, "bag"), found(project, "luggage")) == (["add_baggage"], [])

    embeddings.embed_new_text()

    assert found(project, "luggage")[0] == "add_baggage"
    assert (RuleEmbedding.objects.count(), EpisodeEmbedding.objects.get().episode) == (3, episode)


def test_the_end_of_a_long_rule_counts_towards_its_meaning(local_embeddings, qa):
    filler = "The agent confirms the details with care. " * 50
    rules = [sample.proposal(qa, spec={"action": filler + end * 12}) for end in ("Dogs and cats fly. ", "Tax is due. ")]

    pets, tax = embeddings.embed_rules(rules) @ embeddings.embed(["pets"])[0]

    assert pets > tax + 0.01


def test_a_model_that_cannot_be_had_is_reported_once_and_words_serve(project, rules, settings, monkeypatch, caplog):
    def offline(**options):
        raise OSError("no route")

    settings.MPR_EMBEDDINGS = "local"
    monkeypatch.setattr(embeddings, "_Encoder", offline)
    monkeypatch.setattr(embeddings, "_loader", embeddings._Loader())
    with caplog.at_level(logging.WARNING):
        embeddings.embed_new_text()
        embeddings.embed_new_text()

    assert found(project, "refund") == ["refund_order"]
    assert "could not be loaded" in heartbeat.problem_of(heartbeat.EMBEDDINGS)
    assert caplog.text.count("no route") == 1


def test_use_is_noted_once_an_hour(project, rules, django_assert_num_queries):
    rule = rules["refund_order"]
    note_use(project, [rule.pk])

    with django_assert_num_queries(1):
        note_use(project, [rule.pk])
    assert list(project.rules.exclude(last_used_at=None)) == [rule]


def test_a_rule_without_a_trigger_is_found_by_its_tools_description(qa, reviewer):
    sample.episode(qa.project, tools=[{"name": "erp_rma", "description": "Send goods back to a supplier."}])
    rule = sample.rule(
        qa, reviewer, tool="erp_rma", title="Only within 14 days", spec={"action": "Only within 14 days."}
    )
    assert [hit.version.rule for hit in search_rules(qa.project, "send the goods back")] == [rule]
