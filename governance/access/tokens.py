"""Issuing, revoking and recognising API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor, lesser_role
from governance.models import Member, Role, Token
from memory.database.locks import locked
from memory.errors import ForbiddenError, RefusedError
from memory.text import checked_text

USE_NOTED_EVERY = timedelta(hours=1)


def digest_of_secret(secret: str) -> str:
    """Secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def visible_holders(actor: Actor) -> QuerySet[Member]:
    """The members whose tokens the actor may see: all of them for an admin, and otherwise only the actor."""
    members = actor.project.members.select_related("user").order_by("user__username")
    return members if actor.has(Role.ADMIN) else members.filter(user=actor.user)


def issue_token(*, actor: Actor, member: Member, role: str, name: str = "") -> str:
    """Return a new token's secret, which is not kept."""
    if role not in Role.values or lesser_role(role, member.role) != role:
        raise RefusedError(f"{member.user.username} can hold tokens up to the {member.role} role.", field="role")
    if member.user != actor.user:
        actor.require(Role.ADMIN)
        # With a colleague's reviewer token, an admin could approve their own proposals.
        if actor.user and role != Role.AGENT:
            raise ForbiddenError("Only agent tokens can be issued for someone else.", field="role")

    secret = f"mpr_{secrets.token_urlsafe(32)}"
    with locked(actor.project):
        name = checked_text(name, "name", longest=100)
        token = member.tokens.create(role=role, name=name, prefix=secret[:10], digest=digest_of_secret(secret))
        audit.record(actor, "token.issued", f"token {token.pk}", after={"user": member.user.username, "role": role})
    return secret


def revoke_token(*, actor: Actor, token: Token) -> None:
    if token.member.user != actor.user:
        actor.require(Role.ADMIN)
    with locked(actor.project):
        if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
            audit.record(actor, "token.revoked", f"token {token.pk}")


def usable_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, member__user__is_active=True)


def authenticate(secret: str) -> Actor | None:
    tokens = usable_tokens().select_related("member__user", "member__project")
    token = tokens.filter(digest=digest_of_secret(secret)).first()
    if token is None:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    member = token.member
    return Actor(member.project, lesser_role(token.role, member.role), member.user.username, member.user)
