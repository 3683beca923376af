from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.urls import reverse

from governance.access.members import find_user
from governance.access.sign_in import sign_in_key
from memory.errors import RefusedError
from mpr_site.management.base import MprCommand


class Command(MprCommand):
    help = "Print a link that signs a user in, and lets them set a new password. It works for 12 hours."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", required=True, metavar="NAME")
        parser.add_argument("--url", default=settings.SITE_URL or "http://127.0.0.1:8000", help="the site's address")

    def run(self, *, user: str, url: str, **options: Any) -> None:
        account = find_user(user)
        if account is None:
            raise RefusedError(f"There is no user {user}. `mpr token` creates one.")
        self.stdout.write(url.rstrip("/") + reverse("sign-in-link", kwargs={"key": sign_in_key(account)}))
