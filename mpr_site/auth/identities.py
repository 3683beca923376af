"""Tying accounts to identities at the OpenID provider."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from governance import audit
from governance.access.actors import Actor
from governance.access.members import find_user
from memory.errors import ConflictError
from memory.models import User
from mpr_site.models import Identity

NAME_CHARACTERS = 140


def linked_users() -> QuerySet[User]:
    return User.objects.filter(identities__issuer=settings.OIDC_ISSUER)


def is_linked(username: str) -> bool:
    return linked_users().filter(username=username).exists()


def account_of(subject: str) -> User | None:
    return User.objects.filter(identities__issuer=settings.OIDC_ISSUER, identities__subject=subject).first()


def create_account(*, subject: str, claims: Mapping[str, Any]) -> User:
    """A new account in no project. It is never an existing one, whatever name or address the provider gives."""
    try:
        with transaction.atomic():
            user = User.objects.create_user(_free_name(claims), _verified_email(claims))
            Identity.objects.create(user=user, issuer=settings.OIDC_ISSUER, subject=subject)
    except IntegrityError:
        raise ConflictError("Another sign-in came at the same moment. Try again.") from None
    return user


def link_account(*, user: User, subject: str) -> None:
    """Tie an account to an identity. The caller must have seen one person sign in to both."""
    if account_of(subject) == user:
        return
    with transaction.atomic():
        # Someone who tried single sign-on first has left an empty account behind, which need not stand in the way.
        unused = {"user__memberships": None, "user__is_superuser": False, "user__is_active": True}
        Identity.objects.filter(issuer=settings.OIDC_ISSUER, subject=subject, **unused).delete()
        try:
            Identity.objects.create(user=user, issuer=settings.OIDC_ISSUER, subject=subject)
        except IntegrityError:
            raise ConflictError("That identity, or this account, is linked to another already.") from None
        for member in user.memberships.select_related("project").order_by("project_id"):
            audit.record(Actor(member.project, member.role, user.username), "account.linked", f"user {user.username}")


def _verified_email(claims: Mapping[str, Any]) -> str:
    address = str(claims.get("email") or "") if claims.get("email_verified") is True else ""
    try:
        return str(User._meta.get_field("email").clean(address, None))
    except ValidationError:
        return ""


def _free_name(claims: Mapping[str, Any]) -> str:
    wanted = User.normalize_username(str(claims.get("preferred_username") or claims.get("email") or ""))
    name = re.sub(r"[^\w.@+-]+", "-", wanted).strip("-")[:NAME_CHARACTERS] or "user"
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in candidates if not find_user(each))
