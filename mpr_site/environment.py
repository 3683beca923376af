"""Strict readers for environment variables: a wrong value stops start-up, and the message gives the fix."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from email.utils import parseaddr
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

SECRET_CHARACTERS = 32


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def choice(name: str, *options: str, default: str = "") -> str:
    """One of `options`. The default is the first, unless another is given."""
    value = text(name, default or options[0]).lower()
    if value not in options:
        raise ImproperlyConfigured(f"{name} is {value!r}. Set it to {' or '.join(options)}.")
    return value


def number(name: str, default: int, *, least: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < least:
        raise ImproperlyConfigured(f"{name} is {value!r}. Set it to a whole number of at least {least}.")
    return int(value)


def url(name: str, *schemes: str) -> str:
    """A URL with one of `schemes`, or nothing. The message leaves the value out, since it may hold a password."""
    value = text(name)
    if not value:
        return value
    try:
        parts = urlsplit(value)
        needs_host = parts.scheme.startswith(("http", "smtp"))
        valid = parts.scheme in schemes and parts.port != 0 and (parts.hostname or not needs_host)
    except ValueError:
        valid = False
    if not valid:
        raise ImproperlyConfigured(f"{name} is not a valid URL. Set it to {schemes[0]}://HOST:PORT/...")
    return value


def origin(name: str) -> str:
    """A scheme, a host and perhaps a port, or nothing."""
    value = url(name, "https", "http").rstrip("/").lower()
    parts = urlsplit(value)
    if parts.path or parts.query or parts.fragment or parts.username:
        raise ImproperlyConfigured(
            f"MPR needs a host name to itself. Set {name} to {parts.scheme}://HOST, and no path."
        )
    return value


def mailbox(name: str) -> str:
    """An e-mail address, perhaps with a name before it, or nothing."""
    value = text(name)
    if value and not (value.isprintable() and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(value)[1])):
        raise ImproperlyConfigured(f"{name} is {value!r}. Set it to an address, such as MPR <mpr@example.com>.")
    return value


def networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(each) for each in text(name).replace(",", " ").split()]
    except ValueError as error:
        raise ImproperlyConfigured(f"{name}: {error}. Set it to addresses or networks, such as 10.0.0.0/8.") from None


def secret(name: str) -> str:
    value = text(name)
    if value and len(value) < SECRET_CHARACTERS:
        raise ImproperlyConfigured(
            f"{name} has under {SECRET_CHARACTERS} characters. Set it to the output of `openssl rand -hex 32`."
        )
    return value


def all_or_none(*names: str) -> bool:
    """Whether these variables, which work only together, are set."""
    missing = [name for name in names if not text(name)]
    if given := missing and [name for name in names if name not in missing]:
        raise ImproperlyConfigured(f"{given[0]} is set. Set {' and '.join(missing)} too.")
    return not missing


def folder(name: str, default: Path) -> Path:
    path = Path(text(name, str(default))).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot create {path} ({error.strerror}). Set {name} to a folder.") from None
    if not os.access(path, os.W_OK):
        raise ImproperlyConfigured(f"Cannot write to {path}. Set {name} to a folder that this user may write to.")
    return path


def stored_secret(path: Path) -> str:
    """The secret kept in `path`, generated on first use."""
    if not path.exists():
        # Linking a finished file into place lets processes that start together agree on one secret.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
