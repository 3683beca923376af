"""The text index: it misses nothing that reading every row would find, and keeps nothing that was removed."""

from random import Random

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memory.search import episode_index
from memory.search.episode_index import TRIGGERS, find_episodes
from mpr_site.web import search
from mpr_site.web.pages.episodes import SEARCH
from reflection.ingest.erasure import erase_episode
from reflection.ingest.retention import prune
from tests import sample
from tests.mpr_site.web.visitors import Visitor
from tests.reflection.ingest.remains import database_bytes

REQUESTS = [
    "Please cancel reservation ZFA04Y, it's 100% wrong",
    'She said "NEAR(a b)" AND x* OR -y: c:\\temp\\new_file',
    "Über die Straße, ПРОВЕРЬ размер, İstanbul \\u00fc",
    "我想退款 🙂 naïve & !café | ('quoted'):*",
    "x",
]
on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL maintains an index by itself")


def found(project, *words):
    return sorted(find_episodes(project, words, limit=100))


def test_the_index_leaves_every_episode_that_reading_them_all_finds(project, outsider):
    for number, request in enumerate(REQUESTS):
        for owner in (project, outsider.project):
            sample.episode(owner, request=request, task=str(number), trial=7, external_id=f"Chat-{number}")
    random, queries = Random(1), ["task 003", "trial 7 über", "episode #1", "#3 said", "ü", "STRASSE", "straße", "%"]
    for text in random.choices([*REQUESTS, "chat-3"], k=150):
        start = random.randrange(len(text))
        queries.append(random.choice([str, str.upper, str.lower])(text[start : start + random.randint(1, 9)]))

    narrowed = 0
    for terms in filter(None, map(search.terms_of, queries)):
        matches = project.episodes.filter(*(search.condition(term, SEARCH) for term in terms))
        left = project.episodes.filter(search.indexed_episodes(project, terms))
        assert set(matches) <= set(left), terms
        narrowed += len(left) == 1
    assert narrowed > 100


@pytest.mark.parametrize("query", ["zeppelin", "zq", "飞艇", "failed zeppelin", "task 404", '"OR*', "cancel 想退款"])
def test_a_search_that_matches_nothing_reads_no_episodes_text(query, project, qa):
    for request in REQUESTS:
        sample.episode(project, request=request, task="one")

    with CaptureQueriesContext(connection) as queries:
        page = Visitor(qa).get("episodes", q=query)

    assert (page.status, page.items) == (200, [])
    assert not [each for each in queries if '"memory_episode"."request"' in each["sql"]]


def test_a_word_that_many_episodes_hold_is_still_found(project, qa, monkeypatch):
    monkeypatch.setattr(search, "MOST_CANDIDATES", 1)
    for _ in range(3):
        sample.episode(project, request="A broken lamp.")

    assert len(Visitor(qa).get("episodes", q="lamp").items) == 3


def test_erasure_redaction_and_pruning_leave_nothing_in_the_index(transactional_db, admin, monkeypatch):
    monkeypatch.setattr(episode_index, "PAGES_MERGED_AT_ONCE", 1)
    monkeypatch.setattr("memory.database.sqlite_residue.COMPACTED_BYTES", 0)
    project, random = admin.project, Random(1)
    erased = sample.episode(project, request="ЖЩЮ wants a lamp")
    redacted = sample.episode(project, request="For ΨΩΞ, a lamp ԱԲԳ")
    for _ in range(4):
        sample.episode(project, request=random.randbytes(140).hex())
    assert (found(project, "жщю"), found(project, "ψωξ")) == ([erased.pk], [redacted.pk])

    erase_episode(actor=admin, episode=erased, reason="Asked for.", redact=["ΨΩΞ"])

    assert (found(project, "жщю"), found(project, "ψωξ"), found(project, "lamp")) == ([], [], [redacted.pk])
    if connection.vendor == "sqlite":
        # An entry shares its first bytes with the one before it.
        assert [text for text in ("ЩЮ", "ΩΞ") if text.encode() in database_bytes()] == []
    prune(actor=admin, before=timezone.now())
    assert found(project, "lamp") == []
    if connection.vendor == "sqlite":
        assert "ԲԳ".encode() not in database_bytes()


@on_sqlite
def test_the_index_outlasts_more_erasures_than_sqlite_has_levels(project, monkeypatch):
    monkeypatch.setattr(episode_index.time, "sleep", lambda seconds: None)
    random = Random(1)
    episodes = [sample.episode(project, request=random.randbytes(140).hex()) for _ in range(8)]

    for number in range(1050):
        connection.cursor().execute("UPDATE memory_episode SET task = %s WHERE id = %s", [f"t{number}", episodes[0].pk])
        episode_index.drop_removed_entries()

    assert found(project, "t1049") == [episodes[0].pk]


@on_sqlite
def test_a_migration_that_remakes_the_table_leaves_it_indexed(project):
    for name in TRIGGERS:
        connection.cursor().execute(f"DROP TRIGGER {name}")
    meanwhile = sample.episode(project, request="A lamp.")

    call_command("migrate", verbosity=0)

    later = sample.episode(project, request="A lamp.")
    assert found(project, "lamp") == [meanwhile.pk, later.pk]
