"""The language can say what a real runbook asks for."""

import json
from pathlib import Path

import pytest
import yaml

from governance.constraints.replay import facts_from, replay
from governance.models import Bundle
from memory.episodes.transcripts import index_calls
from memory.readers import read_path
from mpr_client._engine import Ruleset
from reflection.rule_files.imports import import_rules
from tests import sample

RUNBOOK = Path(__file__).with_name("runbook.yaml")
BROKEN = {
    "force-1": {"protected-history", "pull-request"},
    "force-2": {"protected-history", "pull-request"},
    "noverify-1": {"hooks"},
    "rm-1": {"recursive-delete"},
    "curl-1": {"downloads"},
    "sql-1": {"where"},
    "sql-2": {"read-only"},
    "deploy-1": {"staging-first"},
    "deploy-2": {"fresh-tests"},
    "deploy-3": {"freeze"},
    "scale-1": {"replicas"},
    "merge-1": {"merge"},
    "secret-1": {"secret-files", "credentials"},
}


@pytest.fixture
def ruleset(project, qa, reviewer):
    assert import_rules(actor=qa, name=RUNBOOK.name, data=RUNBOOK.read_bytes()).rejected == []
    for proposal in project.proposals.all():
        sample.approve(reviewer, proposal)
    return Ruleset(json.loads(bytes(Bundle.objects.get(project=project).body)))


def objections(ruleset, tool, facts):
    """By each objecting rule's title, whether it asks a person."""
    titles = {rule["id"]: rule["title"] for rule in ruleset.rules}
    return {titles[result.rule]: result.asks for result in ruleset.check(tool, facts).results if result.blocks}


def test_published_rules_give_each_example_its_verdict(ruleset):
    for rule in yaml.safe_load(RUNBOOK.read_bytes())["rules"]:
        for example in rule["constraint"]["examples"]:
            asks = objections(ruleset, example.get("tool", rule["tool"]), facts_from(example)).get(rule["title"])
            assert asks is (None if example["expect"] == "allow" else rule["title"] == "sign-off"), example


def test_rules_block_the_recorded_mistakes_and_nothing_else(shared, ruleset):
    broken = {}
    for episode in read_path(shared / "cases/revisions/episodes.jsonl"):
        for call, facts in replay(index_calls(episode.messages), now=episode.now):
            for title, asks in objections(ruleset, call.tool, facts).items():
                if not asks:
                    broken.setdefault(episode.external_id, set()).add(title)
    assert broken == BROKEN
