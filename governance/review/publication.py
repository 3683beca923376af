"""Publishing and retiring rule versions. The version, the bundle and the audit event change in one transaction."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import orjson
from django.db.models import Q
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.models import Bundle, Flag, Proposal
from governance.review.drafts import content_of
from memory.database.locks import locked
from memory.episodes.storage import screen_again
from memory.models import Mode, Project, Rule, RuleContent, RuleVersion
from memory.tools.catalogue import end_alerts
from mpr_client._engine import names_of
from mpr_client._engine.tree import read_program

BUNDLE_FORMAT = 1

_is_deferred = ContextVar("is_deferred", default=False)


@contextmanager
def one_revision(project: Project) -> Iterator[None]:
    """Lock the project, and publish all that changes meanwhile as one revision, writing the bundle once."""
    with locked(project):
        token = _is_deferred.set(True)
        try:
            yield
        finally:
            _is_deferred.reset(token)
        following = project.revision + 1
        if project.rule_versions.filter(Q(published_in=following) | Q(retired_in=following)).exists():
            publish_bundle(project)


def publish_version(*, actor: Actor, rule: Rule, content: RuleContent, cause: dict[str, Any]) -> RuleVersion:
    """Make `content` the rule's active version. `cause` goes into the audit event."""
    project = actor.project
    with locked(project):
        previous = rule.versions.filter(is_latest=True).first()
        _retire(project, [rule])
        rule.versions.update(is_latest=False)
        version = rule.versions.create(
            project=project,
            number=previous.number + 1 if previous else 1,
            published_in=project.revision + 1,
            **content_of(content),
        )
        publish_bundle(project)
        if version.mode == Mode.SHADOW:
            screen_again(project)
        end_alerts(project, version.scope[1:])
        before = previous and _summary(previous)
        audit.record(actor, "rule.published", rule, before=before, after=_summary(version) | cause)
    return version


def retire_rules(*, actor: Actor, rules: Sequence[Rule], cause: dict[str, Any]) -> None:
    """Take rules out of the bundle, in one revision."""
    project = actor.project
    with locked(project):
        revision = project.revision + 1
        _retire(project, rules)
        project.rules.filter(pk__in=[rule.pk for rule in rules]).update(state=Rule.State.EXPIRED)
        publish_bundle(project)
        for rule in rules:
            rule.state = Rule.State.EXPIRED
            audit.record(actor, "rule.expired", rule, after={"revision": revision} | cause)


def confirm(rule: Rule, *, leaving: Sequence[Flag] = ()) -> None:
    """Mark the rule as reviewed now: set its next review date, and settle its flags except those in `leaving`."""
    rule.confirmed_at = timezone.now()
    rule.review_at = rule.confirmed_at + timedelta(days=rule.project.review_after_days)
    rule.confidence = max(rule.confidence, 1)
    rule.save(update_fields=["confirmed_at", "review_at", "confidence"])
    answered = rule.flags.filter(settled_at=None).exclude(pk__in=[flag.pk for flag in leaving])
    answered.update(settled_at=rule.confirmed_at)


def publish_bundle(project: Project) -> None:
    """Start the next revision, unless `one_revision` will. The caller holds the project's lock."""
    if _is_deferred.get():
        return
    project.revision += 1
    project.save(update_fields=["revision"])
    write_bundle(project)


def write_bundle(project: Project) -> None:
    versions = RuleVersion.objects.active().filter(project=project).order_by("rule_id")
    tools = sorted(project.tools.values_list("name", flat=True))
    rules = [entry for version in versions for entry in _entries(version, tools)]
    document = {"format": BUNDLE_FORMAT, "project": project.slug, "revision": project.revision, "rules": rules}
    body = orjson.dumps(document, option=orjson.OPT_UTC_Z)
    Bundle(project=project, digest=hashlib.sha256(body).hexdigest(), body=body).save()


def cover_new_tools(*, project: Project, names: Sequence[str], **signal: Any) -> None:
    """Write the bundle again if one of these tools changes a rule's entries. No rule changes, so the revision stays."""
    checked = RuleVersion.objects.active().filter(project=project).exclude(mode=Mode.ADVICE)
    if any(_entries(version, names) != [bundle_entry(version)] for version in checked):
        project.refresh_from_db(fields=["revision"])
        write_bundle(project)


def bundle_entry(version: RuleVersion) -> dict[str, Any]:
    """A rule as the bundle holds it, without its examples or counts."""
    constraint = version.constraint and {key: value for key, value in version.constraint.items() if key != "examples"}
    return {
        "id": version.rule_id,
        "version": version.number,
        "tool": version.tool or None,
        "title": version.title,
        "spec": version.spec,
        "mode": version.mode,
        "constraint": constraint,
        "expires_at": version.rule.expires_at,
    }


def _entries(version: RuleVersion, tools: Sequence[str]) -> list[dict[str, Any]]:
    """The rule, and a copy for each other tool that it covers, since the first SDK looks a rule up by its `tool` alone.

    That SDK blocks on a program that it cannot read, and on `ask`. It takes a rule's words from the last entry with
    its id, so copies stand before the rule and carry none. Later SDKs pass over them.
    """
    entry = bundle_entry(version)
    if not version.constraint or not (version.scope[1:] or version.asks or version.constraint["language"] > 1):
        return [entry]
    if _first_sdk_misses_calls(version.constraint["program"], tools):
        entry["constraint"]["language"] = max(entry["constraint"]["language"], 2)
    copy = entry | {"spec": {}, "copy": True}
    return [*(copy | {"tool": name} for name in tools if name != version.tool and version.covers(name)), entry]


def _first_sdk_misses_calls(program: object, tools: Sequence[str]) -> bool:
    """Whether `calls()` may name a tool that has an MCP server's prefix, which the first SDK would not find."""
    prefixed = {own for name in tools for own in names_of(name)[1:]}
    if not prefixed:
        return False
    read = {node.operands[0].text for node in read_program(program).walk() if node.op == "calls"}
    return None in read or not read.isdisjoint(prefixed)


def _retire(project: Project, rules: Sequence[Rule]) -> None:
    """Retire the rules' active versions, outdate their open proposals, and settle other rules' flags about them."""
    project.rule_versions.filter(rule__in=rules, retired_in=None).update(retired_in=project.revision + 1)
    project.proposals.filter(rule__in=rules, state=Proposal.State.OPEN).update(state=Proposal.State.OUTDATED)
    Flag.objects.filter(other_rule__in=rules, settled_at=None).update(settled_at=timezone.now())


def _summary(version: RuleVersion) -> dict[str, Any]:
    return {
        "version": version.number,
        "revision": version.published_in,
        "tool": version.tool,
        "mode": str(version.mode),
        "digest": audit.content_digest(version),
    }
