"""Writing and verifying a project's audit chain."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

from django.utils import timezone

from governance.access.actors import Actor
from governance.models import AuditEvent, AuditHead
from memory.database.locks import locked, snapshot
from memory.models import Project, RuleContent
from memory.text import digest_of

REDACTED = "texts.redacted"


def record(actor: Actor, action: str, subject: object, *, before: Any = None, after: Any = None) -> AuditEvent:
    """Append an event in the caller's transaction. It must not quote an episode, since erasure leaves events."""
    with locked(actor.project):
        head = AuditHead.objects.get(project=actor.project)
        event = AuditEvent(
            project=actor.project,
            sequence=head.sequence + 1,
            at=timezone.now(),
            actor=actor.name,
            action=action,
            subject=str(subject),
            before=before,
            after=after,
            previous_hash=head.hash,
        )
        event.hash = hash_of(event)
        event.save()
        head.sequence, head.hash = event.sequence, event.hash
        head.save()
    return event


def record_redaction(actor: Actor, subject: object, *, versions: Mapping[str, str], events: Mapping[str, str]) -> None:
    """Log a redaction, so that `verify` accepts it. Each mapping goes from an old content digest to the new.

    No event's stored hash changes, so a hash that someone noted elsewhere is still in the chain.
    """
    after = {"versions": len(versions), "events": len(events), "digests": {**versions, **events}}
    record(actor, REDACTED, subject, after=after)


def content_digest(content: RuleContent) -> str:
    return digest_of([content.tool, content.title, content.spec, content.mode, content.constraint])


def verify(project: Project) -> Iterator[str]:
    """Yield a message for each event that was changed or removed, and each rule that is not as it was approved."""
    with snapshot():
        head = AuditHead.objects.filter(project=project).first()
        versions = {(str(v.rule), v.number): content_digest(v) for v in project.rule_versions.select_related("rule")}
        events = list(project.audit_events.order_by("sequence"))

    redactions = [event for event in events if event.action == REDACTED and event.hash == hash_of(event)]
    sequence, previous_hash = 0, ""
    for event in events:
        if event.sequence != sequence + 1:
            yield _missing(sequence + 1, event.sequence - 1)
        elif event.previous_hash != previous_hash:
            yield f"Event {event.sequence} does not follow from event {sequence}: one of them was changed."
        if hash_of(event) != _after_redactions(event.hash, event, redactions):
            yield f"Event {event.sequence} was changed."
        elif event.action == "rule.published":
            number = event.after["version"]
            published = _after_redactions(event.after["digest"], event, redactions)
            if versions.pop((event.subject, number), None) != published:
                yield f"Version {number} of {event.subject} is not what event {event.sequence} published."
        sequence, previous_hash = event.sequence, event.hash

    if head and head.sequence > sequence:
        yield _missing(sequence + 1, head.sequence)
    elif head is None or (head.sequence, head.hash) != (sequence, previous_hash):
        yield f"The chain does not end at event {sequence} as recorded."
    for rule, number in versions:
        yield f"No intact event published version {number} of {rule}."


def _after_redactions(digest: str, event: AuditEvent, redactions: Sequence[AuditEvent]) -> str:
    """Follow a digest that this event recorded through the later redactions, and return what it became."""
    for redaction in redactions:
        if redaction.sequence > event.sequence:
            digest = redaction.after["digests"].get(digest, digest)
    return digest


def _missing(first: int, last: int) -> str:
    return f"Event {first} is missing." if first == last else f"Events {first} to {last} are missing."


def hash_of(event: AuditEvent) -> str:
    at = event.at.astimezone(UTC).isoformat(timespec="microseconds")
    parts = [event.sequence, at, event.actor, event.action, event.subject, event.before, event.after]
    return digest_of([event.previous_hash, *parts])
