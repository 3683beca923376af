"""The `mpr` command, which runs this site's management commands."""

import os
import sys
from importlib.metadata import version
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import find_commands, get_commands, load_command_class

from mpr_site.runtime.imports import gc_paused

TRACE_CHECK = "check_traces"
"""The command behind `mpr check`. Django keeps its own `check`, which `mpr check --deploy` runs."""


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name == "--version":
        print(f"mpr {version('mpr')}")
        return

    os.environ["DJANGO_SETTINGS_MODULE"] = "mpr_site.settings"
    if name == "check" and "--deploy" not in sys.argv:
        name = TRACE_CHECK
    try:
        with gc_paused():
            django.setup()
            app = get_commands().get(name)
            command = load_command_class(app, name) if app else None
    except ImproperlyConfigured as error:
        print(f"mpr: {error}", file=sys.stderr)
        sys.exit(2)

    if command:
        try:
            command.run_from_argv(["mpr", *sys.argv[1:]])
        except KeyboardInterrupt:
            sys.exit(130)
    elif name in ("-h", "--help", "help"):
        print(_usage())
    else:
        print(f"mpr: there is no command {name}.\n" if name else "", _usage(), sep="", file=sys.stderr)
        sys.exit(2)


def _usage() -> str:
    names = sorted(find_commands(str(Path(__file__).parent / "management")))
    helps = {"check" if name == TRACE_CHECK else name: load_command_class("mpr_site", name).help for name in names}
    lines = [f"  {name:<10} {text}" for name, text in helps.items()]
    return "\n".join(
        ["usage: mpr COMMAND [options]", "", *lines, "", "`mpr COMMAND --help` lists a command's options."]
    )
