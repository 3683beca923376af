"""Does search find the needed rule, and does it stay quick? Run `python -m benchmarks.retrieval recall` or `scale`."""

# ruff: noqa: E402 (Django is set up, on a throw-away database, before the models are imported)

import argparse
import logging
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median

import django
import numpy as np

FOLDER = tempfile.TemporaryDirectory(prefix="mpr-benchmark-")
os.environ |= {"DJANGO_SETTINGS_MODULE": "mpr_site.settings", "MPR_DATA_DIR": FOLDER.name, "MPR_MODEL": ""}
os.environ["DATABASE_URL"] = os.environ.get("MPR_TEST_DATABASE_URL", "")
django.setup()

from django.conf import settings
from django.test import Client
from django.utils import timezone

from governance.access.actors import shell
from governance.access.members import find_or_create_user, grant_role
from governance.access.projects import create_project
from governance.access.tokens import issue_token
from governance.review.drafts import Draft
from governance.review.evidence import evidence_for
from governance.review.proposals import propose
from governance.review.publication import publish_bundle
from governance.review.reviews import approve_in_sandbox
from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import first_request, text_of
from memory.jobs import runner
from memory.models import SPEC_FIELDS, Project, Rule, RuleEmbedding, RuleVersion
from memory.readers import read_path
from memory.search import embeddings
from memory.search.retrieval import search_rules
from memory.tools.effects import effect_of
from mpr_site.database.upgrades import prepare_database
from reflection.ingest.intake import import_episodes
from reflection.policies.imports import start_policy_import
from reflection.policies.statements import read_policy

DATA = Path(os.environ.get("MPR_TEST_DATA", "../shared")) / "data"
EPISODES = {"airline": "tau-bench-results/gpt-4o_airline.json", "retail": "tau-bench-results/agentrx_retail_full.json"}
RANKINGS = {"hybrid": "local", "BM25 alone": "off"}
SHORT_QUERIES = ["cancel a flight", "refund to a gift card", "change the address", "extra bags", "exchange an item"]
SIZES = (100, 10_000)
ROUNDS = 200


def policy_of(domain: str) -> Path:
    return DATA / "tau2-domains" / domain / "policy.md"


def records_of(domain: str) -> list[EpisodeRecord]:
    return [record for record in read_path(DATA / EPISODES[domain]) if isinstance(record, EpisodeRecord)]


def sandbox(name: str) -> Project:
    return create_project(name=f"{name}-{time.time_ns()}", sandbox=True)


def recall() -> None:
    """An episode's needed tools are those of its expected calls, look-ups aside."""
    for domain in EPISODES:
        records, project = records_of(domain), sandbox(domain)
        actor = shell(project)
        import_episodes(actor=actor, items=records)
        runner.finish(start_policy_import(actor=actor, name="policy.md", data=policy_of(domain).read_bytes()))
        for proposal in project.proposals.all():
            approve_in_sandbox(actor=actor, proposal=proposal)

        text, rules = policy_of(domain).read_text(), list(project.rule_versions.all())
        quoted = {rule.tool for rule in rules if any(each.quote in text for each in evidence_for(rule.rule))}
        acting = {tool.name for tool in project.tools.all() if not effect_of(tool).read_only}
        print(f"{domain}: {len(rules)} rules; {len(acting & quoted)} of {len(acting)} acting tools have a quoted rule")

        needs = [(record, {call["tool"] for call in record.expected_calls or ()} & acting) for record in records]
        needs = [(record, needed) for record, needed in needs if needed and record.messages]
        print(f"  {len(needs)} episodes need a tool; three rules at random would recall {3 / len(rules):.3f}")
        for label, query_of in (("first message", first_request), ("all messages", customers_words)):
            for ranking, settings.MPR_EMBEDDINGS in RANKINGS.items():
                found = [[hit.version.tool for hit in search_rules(project, query_of(r.messages))] for r, _ in needs]
                at = {
                    k: mean(
                        len(needed & set(tools[:k])) / len(needed)
                        for (_, needed), tools in zip(needs, found, strict=True)
                    )
                    for k in (1, 3)
                }
                print(f"  {label:<14} {ranking:<11} recall at 3: {at[3]:.3f}   at 1: {at[1]:.3f}")


def customers_words(messages: list[dict]) -> str:
    return "\n".join(text_of(message) for message in messages if message["role"] == "user")


def scale() -> None:
    """Sizes take turns, query by query, so that a busy machine slows both alike."""
    projects = [project_with(size) for size in SIZES]
    clients = {project: client_of(project) for project in projects}
    messages = [first_request(record.messages) for domain in EPISODES for record in records_of(domain)[:20]]

    def through_http(project: Project, query: str) -> None:
        assert clients[project].get("/api/v1/rules/search", {"q": query}).status_code == 200

    for project, size in zip(projects, SIZES, strict=True):
        print(f"{size:,} rules: a process's first search takes {milliseconds(search_rules, project, 'cancel'):.0f} ms")
    for ranking, settings.MPR_EMBEDDINGS in RANKINGS.items():
        for project, size in zip(projects, SIZES, strict=True):
            after = median(searches_after_approvals(project))
            print(f"{ranking}, {size:,} rules: the first search after an approval takes {after:.0f} ms")
        for route, search in (("search_rules", search_rules), ("GET rules/search", through_http)):
            for label, queries in (("short queries", SHORT_QUERIES), ("first messages", messages)):
                rounds = [[milliseconds(search, p, queries[n % len(queries)]) for p in projects] for n in range(ROUNDS)]
                small, large = map(median, zip(*rounds, strict=True))
                print(f"  {route:<17} {label:<15} {small:5.2f} ms, {large:5.2f} ms: {large / small:.2f} times")


def project_with(size: int) -> Project:
    """Rules shuffled from the two policies' sentences, so that queries match many. Their vectors are random."""
    project, chance = sandbox(f"rules-{size}"), random.Random(size)
    policies = [read_policy(policy_of(domain).read_text()) for domain in EPISODES]
    sentences = [each.text for policy in policies for each in policy.statements.values()]
    rules = Rule.objects.bulk_create(Rule(project=project, review_at=timezone.now()) for _ in range(size))
    versions = RuleVersion.objects.bulk_create(
        RuleVersion(
            project=project,
            rule=rule,
            number=1,
            published_in=1,
            tool=f"tool_{rule.pk % 50}",
            title=f"Rule {rule.pk}",
            spec={name: chance.choice(sentences) for name in SPEC_FIELDS},
        )
        for rule in rules
    )
    vectors = np.random.default_rng(size).normal(size=(size, embeddings.DIMENSIONS)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    RuleEmbedding.objects.bulk_create(
        RuleEmbedding(version=version, vector=row.tobytes()) for version, row in zip(versions, vectors, strict=True)
    )
    publish_bundle(project)
    return project


def client_of(project: Project) -> Client:
    member = grant_role(actor=shell(project), user=find_or_create_user("agent"), role="agent")
    secret = issue_token(actor=shell(project), member=member, role="agent")
    return Client(headers={"authorization": f"Bearer {secret}", "host": "localhost"})


def searches_after_approvals(project: Project) -> Iterator[float]:
    for _ in range(5):
        word = f"parcel{project.revision}"
        draft = Draft(title=f"Trace a {word}", spec={"action": f"Ask the carrier where the {word} is."})
        proposal = propose(actor=shell(project), kind="add", draft=draft)
        approve_in_sandbox(actor=shell(project), proposal=proposal)
        yield milliseconds(search_rules, project, word)
        assert search_rules(project, word)[0].version.rule == proposal.rule


def milliseconds(search: Callable[[Project, str], object], project: Project, query: str) -> float:
    """Of this process's CPU."""
    started = time.process_time()
    search(project, query)
    return (time.process_time() - started) * 1000


def main() -> None:
    measures = {"recall": recall, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    logging.disable(logging.INFO)
    prepare_database()
    if embeddings.embed([]) is None:
        raise SystemExit(f"This needs {embeddings.REPOSITORY}, and MPR_EMBEDDINGS on.")
    measure()


if __name__ == "__main__":
    main()
