import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.urls import reverse

from governance.access.sign_in import needs_owner, setup_key, sign_in_key
from governance.models import Role
from memory.errors import RefusedError
from memory.jobs import runner
from mpr_site.management.base import MprCommand
from mpr_site.runtime.lifecycle import running, warn_of_other_secret_keys
from mpr_site.runtime.server import check_port, serve

EVERY_INTERFACE = ("0.0.0.0", "::")


class Command(MprCommand):
    help = "Run the dashboard and the API. Without Redis, the workers and the scheduler run inside."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="add a synthetic support desk to look around in")
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--processes", type=int, default=1, metavar="N", help="web processes; over 1 takes Redis")

    def run(self, *, demo: bool, host: str, port: int, processes: int, **options: Any) -> None:
        if processes < 1:
            raise RefusedError("--processes must be at least 1.")
        if processes > 1 and not settings.REDIS_URL:
            raise RefusedError("More than one process takes REDIS_URL, with `mpr worker` and `mpr scheduler`.")
        address = check_port(host, port)
        name = "127.0.0.1" if host in EVERY_INTERFACE else f"[{host}]" if ":" in host else host
        os.environ["MPR_ALLOWED_HOSTS"] = ",".join([*settings.ALLOWED_HOSTS, name])
        url = settings.SITE_URL or f"http://{name}:{port}"

        lines = [f"MPR is at {url}, with its data in {settings.DATA_DIR}"]
        if settings.REDIS_URL:
            lines += ["Background work takes `mpr worker` and `mpr scheduler`, with the same settings."]
        if demo:
            lines += ["", "Open a link to sign in to the demo (each works for 12 hours):", *self._demo_links(url)]
        elif needs_owner():
            lines += ["", "Create the admin and a project:", f"  {url}{reverse('setup', kwargs={'key': setup_key()})}"]
        warn_of_other_secret_keys()
        with running("serve", port=port, processes=processes):
            self.stdout.write("\n".join([*lines, "", "Press Ctrl+C to stop."]))
            self.stdout.flush()
            serve(address=address, port=port, processes=processes, holder=runner.holder)

    def _demo_links(self, url: str) -> list[str]:
        from evaluation.demo import seed_demo

        members = seed_demo().members.exclude(role=Role.AGENT).filter(user__username__startswith="demo-")
        return [
            f"  {member.role:<9} {url}{reverse('sign-in-link', kwargs={'key': sign_in_key(member.user)})}"
            for member in sorted(members, key=lambda member: -Role.values.index(member.role))
        ]
