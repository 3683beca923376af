"""Members, their accounts and their invitations."""

import secrets
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor, is_admin, lesser_role
from governance.access.tokens import digest_of_secret
from governance.models import Invitation, Member, Role
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import User
from memory.text import any_case_pattern, check_choice, checked_text, storable

INVITATION_LIFE = timedelta(days=7)
INVITATION_GONE = "That invitation has been accepted or cancelled already. Whoever accepted it is among the members."
NAME_CHARACTERS = 150


def find_user(username: str) -> User | None:
    """The account of this name, in any case."""
    name = User.normalize_username(storable(username))
    if len(name) > NAME_CHARACTERS:
        return None
    namesakes = User.objects.filter(username__regex=rf"^{any_case_pattern(name)}\Z").order_by("pk")
    return User.objects.filter(username=name).first() or namesakes.first()


def find_or_create_user(username: str) -> User:
    """A new account has no password: it works through tokens and sign-in links."""
    user = User(username=User.normalize_username(username))
    try:
        User._meta.get_field("username").clean(user.username, user)
    except ValidationError:
        raise RefusedError("A user's name takes 1 to 150 letters, digits and @ . + - _.", field="user") from None
    # Another spelling of a reviewer's name must not make an author whose work they may approve.
    if known := find_user(user.username):
        return known
    user.set_unusable_password()
    return User.objects.get_or_create(username=user.username, defaults={"password": user.password})[0]


def grant_role(*, actor: Actor, user: User, role: str) -> Member:
    """Make someone a member with at least this role."""
    with locked(actor.project):
        member = actor.project.members.filter(user=user).first()
        if member and lesser_role(member.role, _checked_role(role)) == role:
            return member
        return set_role(actor=actor, user=user, role=role)


def set_role(*, actor: Actor, user: User, role: str) -> Member:
    actor.require(Role.ADMIN)
    with locked(actor.project):
        member = actor.project.members.filter(user=user).first() or Member(project=actor.project, user=user)
        before = member.role
        if before != _checked_role(role):
            if before and lesser_role(before, role) == role:
                _prepare_demotion(actor, member)
            member.role = role
            member.save()
            action = "member.changed" if before else "member.added"
            audit.record(actor, action, f"user {user.username}", before=before or None, after=str(role))
    return member


def remove_member(*, actor: Actor, user: User) -> None:
    """Their tokens and invitations go with them. What they wrote and decided stays, under their name."""
    actor.require(Role.ADMIN)
    with locked(actor.project):
        member = actor.project.members.filter(user=user).first()
        if member is None:
            raise ConflictError(f"{user.username} is not a member.")
        _prepare_demotion(actor, member)
        member.delete()
        audit.record(actor, "member.removed", f"user {user.username}", before=member.role)


def demotion_refusal(member: Member) -> RefusedError | None:
    """Why this member can neither be removed nor get a lower role, or None if they can."""
    user, admins = member.user, Member.objects.filter(project=member.project_id, role=Role.ADMIN)
    if user.is_superuser:
        return ConflictError(f"{user.username} owns the site, and so is an admin of every project.")
    if member.role == Role.ADMIN and not admins.exclude(pk=member.pk).exists():
        return ConflictError(f"{user.username} is the only admin. Make someone else an admin first.")
    return None


def invite(*, actor: Actor, role: str, note: str = "") -> str:
    """Open an invitation, and return its secret, which is not kept."""
    actor.require(Role.ADMIN)
    secret = secrets.token_urlsafe(32)
    with locked(actor.project):
        # The role may have ended since the request began, and with it the invitations that were open then.
        if actor.user and not is_admin(actor.user, actor.project):
            raise ForbiddenError(f"{actor.name} is no longer an admin.")
        invitation = actor.project.invitations.create(
            inviter=actor.user,
            role=_checked_role(role),
            note=checked_text(note, "note", longest=100),
            digest=digest_of_secret(secret),
            expires_at=timezone.now() + INVITATION_LIFE,
        )
        audit.record(actor, "invitation.opened", f"invitation {invitation.pk}", after=str(role))
    return secret


def find_invitation(secret: str) -> Invitation | None:
    return Invitation.objects.filter(digest=digest_of_secret(secret), expires_at__gt=timezone.now()).first()


def accept_invitation(*, invitation: Invitation, user: User) -> Member:
    with locked(invitation.project):
        if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
            raise ConflictError("This invitation has been used or cancelled.")
        inviter = Actor(invitation.project, Role.ADMIN, f"invitation {invitation.pk}")
        return grant_role(actor=inviter, user=user, role=invitation.role)


def cancel_invitation(*, actor: Actor, invitation: Invitation) -> None:
    actor.require(Role.ADMIN)
    with locked(actor.project):
        if not actor.project.invitations.filter(pk=invitation.pk).delete()[0]:
            raise ConflictError(INVITATION_GONE)
        audit.record(actor, "invitation.cancelled", f"invitation {invitation.pk}")


def _checked_role(role: str) -> str:
    check_choice(role, Role.values, "role")
    return role


def _prepare_demotion(actor: Actor, member: Member) -> None:
    """Check that a member can lose their role, and cancel the invitations by which they could take it back."""
    if refusal := demotion_refusal(member):
        raise refusal
    for invitation in actor.project.invitations.filter(inviter=member.user).order_by("pk"):
        cancel_invitation(actor=actor, invitation=invitation)
