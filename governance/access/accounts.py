"""Accounts and their passwords."""

from dataclasses import dataclass
from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core import signing
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from governance import audit
from governance.access.actors import Actor
from governance.access.members import accept_invitation, find_or_create_user, find_user, set_role
from governance.access.projects import create_project
from governance.access.sign_in import needs_owner
from governance.models import AuditEvent, Invitation, Member, Role
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Project, User
from memory.text import digest_of, is_storable

RESET_LIFE = timedelta(hours=24)
RESET_SHOWN_FOR = timedelta(days=30)
PASSWORD_CHARACTERS = 1000


@dataclass(frozen=True)
class Reset:
    user: User
    issuer: str


def create_owner(*, username: str, password: str, project_name: str = "") -> User:
    """Create the site's owner and perhaps a first project. An account that has no password yet can be claimed."""
    with transaction.atomic():
        if not needs_owner():
            raise ConflictError("This site has an owner already.")
        user = find_or_create_user(username)
        if user.has_usable_password():
            raise ConflictError(f"The name {user.username} is taken.", field="username")
        user.is_superuser = True
        _set_password(user, password)
        _record(user, user.username, "account.claimed")
        if project_name.strip():
            create_project(name=project_name, owner=user)
    return user


def join_as_new_user(*, invitation: Invitation, username: str, password: str) -> User:
    with transaction.atomic():
        user = _new_user(username)
        _set_password(user, password)
        accept_invitation(invitation=invitation, user=user)
    return user


def add_agent(*, actor: Actor, username: str) -> Member:
    """Give an agent an account to hold its tokens, or add a removed agent again. Other accounts are invited."""
    actor.require(Role.ADMIN)
    with locked(actor.project):
        user = find_user(username)
        if user is None or not _is_removed_agent(user, actor.project):
            user = _new_user(username)
        return set_role(actor=actor, user=user, role=Role.AGENT)


def change_password(*, user: User, current: str | None, password: str) -> None:
    """`current` is None for someone who has just proved, with a link from the server, that the account is theirs."""
    if current is not None and user.has_usable_password() and not user.check_password(current):
        raise RefusedError("That is not your current password.", field="current")
    with transaction.atomic():
        _set_password(user, password)
        _record(user, user.username, "password.changed")


def reset_refusal(*, actor: Actor, member: Member, single_sign_on: bool) -> RefusedError | None:
    """Why this admin may not get a reset link for this member, or None if they may.

    Whoever holds a link can become that member. So only the site's owner gets one for an account that reaches beyond
    this project, and nobody gets one that would bypass the provider of a member who uses `single_sign_on`.
    """
    user = member.user
    if single_sign_on:
        return RefusedError(f"{user.username} uses single sign-on, so their password is reset at the provider.")
    if user == actor.user:
        return RefusedError("Change your own password on your account page.")
    if user.is_superuser:
        return ForbiddenError(f"{user.username} owns the site. An owner's password is reset only on the server.")
    if member.role == Role.AGENT:
        return RefusedError(f"{user.username} is an agent, which works through tokens and takes no password.")
    if len(user.memberships.all()) > 1 and not (actor.user and actor.user.is_superuser):
        return ForbiddenError(f"{user.username} belongs to other projects too. Ask the site's owner for the link.")
    return None


def issue_reset(*, actor: Actor, user: User, single_sign_on: bool) -> str:
    """A key with which a member chooses a new password. Its issue and its use are audited."""
    actor.require(Role.ADMIN)
    member = actor.project.members.filter(user=user).first()
    if member is None:
        raise ConflictError(f"{user.username} is not a member.")
    if refusal := reset_refusal(actor=actor, member=member, single_sign_on=single_sign_on):
        raise refusal
    with transaction.atomic():
        _record(user, actor.name, "password.reset_issued")
        return signing.dumps([user.pk, actor.project.pk, actor.name, _account_digest(user)], salt="reset")


def find_reset(key: str) -> Reset | None:
    """None once the key has expired, was used or replaced, or after a sign-in or a change in either user's role."""
    try:
        pk, project, issuer, digest = signing.loads(key, salt="reset", max_age=RESET_LIFE)
    except signing.BadSignature:
        return None
    user = User.objects.filter(pk=pk, is_active=True).first()
    admins = Q(is_superuser=True) | Q(memberships__project=project, memberships__role=Role.ADMIN)
    issuer_is_admin = User.objects.filter(admins, username=issuer, is_active=True).exists()
    return (
        Reset(user, issuer)
        if user and issuer_is_admin and constant_time_compare(digest, _account_digest(user))
        else None
    )


def reset_password(*, reset: Reset, password: str) -> None:
    """Set the password, which signs the account out everywhere."""
    with transaction.atomic():
        _set_password(reset.user, password)
        _record(reset.user, f"a link from {reset.issuer}"[:150], "password.reset")


def recent_resets(project: Project, user: User) -> QuerySet[AuditEvent]:
    """The uses of a reset link that the member should know of, newest first."""
    events = project.audit_events.filter(subject=f"user {user.username}", action="password.reset")
    return events.filter(at__gt=timezone.now() - RESET_SHOWN_FOR).order_by("-sequence")


def _is_removed_agent(user: User, project: Project) -> bool:
    events = project.audit_events.filter(subject=f"user {user.username}", action__startswith="member.")
    last = events.order_by("sequence").last()
    return last is not None and (last.action, last.before) == ("member.removed", Role.AGENT)


def _new_user(username: str) -> User:
    if find_user(username):
        raise ConflictError(f"The name {username} is taken.", field="username")
    return find_or_create_user(username)


def _set_password(user: User, password: str) -> None:
    if len(password) > PASSWORD_CHARACTERS or not is_storable(password):
        raise RefusedError(f"A password takes up to {PASSWORD_CHARACTERS:,} printable characters.", field="password")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise RefusedError(" ".join(error.messages), field="password") from None
    user.set_password(password)
    user.save()


def _account_digest(user: User) -> str:
    """A digest that changes with the account, and with each event about it, such as a new role or a newer link."""
    projects = list(user.memberships.order_by("project_id").values_list("project_id", flat=True))
    events = AuditEvent.objects.filter(project__in=projects, subject=f"user {user.username}").count()
    return digest_of([user.get_session_auth_hash(), str(user.last_login), user.is_superuser, projects, events])[:32]


def _record(user: User, by: str, action: str) -> None:
    for member in user.memberships.select_related("project").order_by("project_id"):
        audit.record(Actor(member.project, member.role, by), action, f"user {user.username}")
