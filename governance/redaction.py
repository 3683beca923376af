"""Redacting sealed rows, whose content a digest covers: versions, proposals, examples and audit events."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.db.models import Model

from governance import audit
from governance.access.actors import Actor
from governance.constraints.compiler import CompileError, compile_require
from governance.models import AuditEvent, Candidate, Example, Proposal
from governance.review.candidates import withdraw_candidates
from governance.review.publication import publish_bundle
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.models import Project, RuleContent, RuleVersion
from memory.redaction.rows import Changes, changes_to, find_rows, locked_rows, save_changes
from memory.redaction.values import Redactor
from memory.text import digest_of

SEALED_TABLES: tuple[type[Model], ...] = (Example, RuleVersion, Proposal, Candidate, AuditEvent)
UNDECIDED = (Proposal.State.OPEN, Proposal.State.OUTDATED)
NAMED_BY_MPR = re.compile(r"\w+ \d+|(?:user|project) .*")
NAMING_MEMBERS = frozenset({"approved_by", "user"})

Found = Mapping[type[Model], Sequence[int]]


def find_sealed(project: Project, redactor: Redactor) -> Found:
    return {model: [pk for ids in find_rows(project, model, redactor) for pk in ids] for model in SEALED_TABLES}


def refuse_changed_checks(found: Found, redactor: Redactor) -> None:
    """Refuse if a constraint that runs, or that awaits review, would no longer allow the same calls."""
    versions = RuleVersion.objects.active().filter(pk__in=found[RuleVersion]).order_by("rule")
    proposals = Proposal.objects.filter(pk__in=found[Proposal], state__in=UNDECIDED).order_by("pk")
    remedies = [f"revise or expire {each.rule}" for each in versions if _changes_check(each, redactor)]
    remedies += [f"edit or withdraw {each}" for each in proposals if _changes_check(each, redactor)]
    if remedies:
        cause = "A constraint tests for one of these texts, and replacing it would change which calls are allowed."
        raise ConflictError(f"{cause} First {', and '.join(remedies)}.", field="redact")


def redact_sealed(*, actor: Actor, subject: object, found: Found, redactor: Redactor) -> None:
    """Redact these rows and rewrite the bundle in one transaction, with an audit event that lists the new digests.

    Proposals keep their digests, and so their approvals.
    """
    project = actor.project
    with locked(project):
        refuse_changed_checks(found, redactor)
        renamed = dict(_redact_examples(project, found[Example], redactor))
        doubtful = locked_rows(Candidate, found[Candidate])
        changed = [each.pk for each in doubtful if _changes_condition(each.constraint, redactor)]
        withdraw_candidates(Candidate.objects.filter(pk__in=changed))
        for rows, ids in (
            (Proposal.objects.filter(project=project), found[Proposal]),
            (Candidate.objects.filter(proposal__project=project), found[Candidate]),
        ):
            for row, changes in _changes_in(rows, ids, redactor, renamed):
                save_changes(row, changes)

        versions, is_published = {}, False
        for version, changes in _changes_in(project.rule_versions.all(), found[RuleVersion], redactor, renamed):
            before = audit.content_digest(version)
            save_changes(version, changes)
            versions[before] = audit.content_digest(version)
            is_published |= version.retired_in is None
        if is_published:
            publish_bundle(project)

        events = dict(_redact_events(found[AuditEvent], redactor))
        if versions or events:
            audit.record_redaction(actor, subject, versions=versions, events=events)


def _redact_examples(project: Project, ids: Sequence[int], redactor: Redactor) -> Iterator[tuple[str, str]]:
    """Redact these examples, and yield each one's old and new digest."""
    for example in locked_rows(Example, ids):
        content = redactor.replace(example.content)
        digest = digest_of(content)
        yield example.digest, digest
        if Example.objects.filter(project=project, digest=digest).exclude(pk=example.pk).exists():
            example.delete()
        else:
            save_changes(example, {"content": content, "digest": digest})


def _changes_in(
    rows: Any, ids: Sequence[int], redactor: Redactor, renamed: Mapping[str, str]
) -> Iterator[tuple[Any, Changes]]:
    """Yield each row with its changes: the rows with these ids, and those that cite an example with a new digest."""
    citing = {pk for digest in renamed for pk in rows.filter(constraint__contains=digest).values_list("pk", flat=True)}
    for row in locked_rows(rows.model, [*citing, *ids]):
        changes = changes_to(row, redactor)
        if row.pk in citing:
            constraint = changes.get("constraint", row.constraint)
            examples = dict.fromkeys(renamed.get(digest, digest) for digest in constraint["examples"])
            changes["constraint"] = constraint | {"examples": list(examples)}
        if changes:
            yield row, changes


def _redact_events(ids: Sequence[int], redactor: Redactor) -> Iterator[tuple[str, str]]:
    """Redact these audit events, and yield the old and new hash of each that changed."""

    def redacted(state: Any) -> Any:
        if not isinstance(state, dict):
            return redactor.replace(state)
        return redactor.replace(state) | {key: state[key] for key in state.keys() & NAMING_MEMBERS}

    for event in locked_rows(AuditEvent, ids):
        before = audit.hash_of(event)
        changes = {"before": redacted(event.before), "after": redacted(event.after)}
        if not NAMED_BY_MPR.fullmatch(event.subject):
            changes["subject"] = changes_to(event, redactor).get("subject", event.subject)
        save_changes(event, changes)
        if audit.hash_of(event) != before:
            yield before, audit.hash_of(event)


def _changes_check(content: RuleContent, redactor: Redactor) -> bool:
    if content.constraint is None:
        return False
    return redactor.replace(content.tool) != content.tool or _changes_condition(content.constraint, redactor)


def _changes_condition(constraint: Mapping[str, Any], redactor: Redactor) -> bool:
    """Whether redacting would change what the constraint checks. Its message and comments do not count."""
    replaced = redactor.replace(constraint)
    changed = {key for key in constraint if replaced[key] != constraint[key]}
    if changed - {"require", "message"}:
        return True
    try:
        return "require" in changed and compile_require(replaced["require"]) != compile_require(constraint["require"])
    except CompileError:
        return True
