"""Access without a password: sign-in links, and the link that creates the site's owner."""

from datetime import timedelta

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.core import signing
from django.utils.crypto import constant_time_compare

from memory.models import User

LINK_LIFE = timedelta(hours=12)


def sign_in_key(user: User) -> str:
    """A key that signs `user` in until it is `LINK_LIFE` old, or until their password changes."""
    return signing.dumps([user.pk, user.get_session_auth_hash()[:16]], salt="sign-in")


def user_of_key(key: str) -> User | None:
    try:
        pk, password_hash = signing.loads(key, salt="sign-in", max_age=LINK_LIFE)
    except signing.BadSignature:
        return None
    user = User.objects.filter(pk=pk, is_active=True).first()
    return user if user and constant_time_compare(password_hash, user.get_session_auth_hash()[:16]) else None


def needs_owner() -> bool:
    """Whether the site still lacks an owner who can sign in with a password."""
    return not User.objects.filter(is_superuser=True).exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists()


def setup_key() -> str:
    """Proves access to the server's console, so that a passer-by cannot claim a new site."""
    return signing.dumps("owner", salt="setup")


def is_setup_key(key: str) -> bool:
    try:
        signing.loads(key, salt="setup", max_age=LINK_LIFE)
    except signing.BadSignature:
        return False
    return needs_owner()
