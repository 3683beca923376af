"""Renewing, dating, suspending and expiring rules. An admin needs no proposal for these, since none adds a check."""

from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.models import Role
from governance.review import publication
from memory.database.locks import locked
from memory.errors import ConflictError, RefusedError
from memory.models import Mode, Project, Rule, RuleVersion
from memory.text import checked_text


def expire_rules(*, actor: Actor, rules: Sequence[Rule], reason: str) -> None:
    reason = checked_text(reason, "reason", required=True)
    with locked(actor.project):
        publication.retire_rules(actor=actor, rules=_active(actor, rules), cause={"reason": reason})


def renew_rules(*, actor: Actor, rules: Sequence[Rule], reason: str = "") -> None:
    """Confirm that the rules still hold. That takes them out of the stale queue, and clears their expiry dates."""
    reason = checked_text(reason, "reason")
    with locked(actor.project):
        rules = _active(actor, rules)
        if dated := [rule for rule in rules if rule.expires_at]:
            set_expiry(actor=actor, rules=dated, expires_at=None)
        for rule in rules:
            publication.confirm(rule)
            audit.record(actor, "rule.renewed", rule, after={"review_at": _moment(rule.review_at), "reason": reason})


def set_expiry(*, actor: Actor, rules: Sequence[Rule], expires_at: datetime | None, reason: str = "") -> None:
    """Set the date on which the rules expire, or clear it. The bundle carries it, so agents honour it offline."""
    if expires_at and expires_at <= timezone.now():
        raise RefusedError("The expiry date must be in the future.", field="expires_at")
    after = {"expires_at": _moment(expires_at), "reason": checked_text(reason, "reason")}
    with locked(actor.project):
        for rule in _active(actor, rules):
            audit.record(actor, "rule.dated", rule, before={"expires_at": _moment(rule.expires_at)}, after=after)
            rule.expires_at = expires_at
            rule.save(update_fields=["expires_at"])
        publication.publish_bundle(actor.project)


def suspend_rule(*, actor: Actor, rule: Rule, reason: str) -> RuleVersion:
    """Stop an enforced rule from blocking, at once. It goes on checking, in shadow mode."""
    reason = checked_text(reason, "reason", required=True)
    with locked(actor.project):
        _active(actor, [rule])
        content = rule.latest_version()
        if content.mode != Mode.ENFORCED:
            raise ConflictError(f"Rule {rule.pk} is in {content.mode} mode; only an enforced rule can be suspended.")
        content.mode = Mode.SHADOW.value
        audit.record(actor, "rule.suspended", rule, after={"reason": reason})
        return publication.publish_version(actor=actor, rule=rule, content=content, cause={"reason": reason})


def expire_due_rules() -> None:
    due = Rule.objects.filter(state=Rule.State.ACTIVE, expires_at__lte=timezone.now())
    for project in Project.objects.filter(pk__in=due.values("project")):
        with locked(project):
            if rules := list(due.filter(project=project)):
                scheduler = Actor(project, Role.ADMIN, "the scheduler")
                publication.retire_rules(actor=scheduler, rules=rules, cause={"reason": "Its expiry date came."})


def _active(actor: Actor, rules: Sequence[Rule]) -> list[Rule]:
    actor.require(Role.ADMIN)
    if not rules:
        raise RefusedError("Choose at least one rule.", field="rules")
    for rule in rules:
        rule.refresh_from_db()
        if rule.project_id != actor.project.pk or rule.state != Rule.State.ACTIVE:
            raise ConflictError(f"Rule {rule.pk} is not active.")
    return list(dict.fromkeys(rules))


def _moment(value: datetime | None) -> str | None:
    return value.isoformat(timespec="seconds") if value else None
