from argparse import ArgumentParser
from typing import Any

from governance.access.actors import shell
from governance.access.members import find_or_create_user, grant_role
from governance.access.tokens import issue_token
from governance.models import Role
from mpr_site.management.base import MprCommand, add_flags


class Command(MprCommand):
    help = "Print a new API token, creating the project, the user and the membership where missing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project")
        parser.add_argument("--user", required=True, metavar="NAME")
        parser.add_argument("--role", required=True, choices=Role.values)

    def run(self, *, user: str, role: str, **options: Any) -> None:
        holder = find_or_create_user(user)
        actor = shell(self.project(create=True))
        member = grant_role(actor=actor, user=holder, role=role)
        self.stdout.write(issue_token(actor=actor, member=member, role=role, name="From the shell"))
