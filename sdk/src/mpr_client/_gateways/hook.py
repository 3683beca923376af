"""The `mpr-hook` command."""

import json
import logging
import os
import sys

from mpr_client._gateways.hook_session import Event, handle

BLOCK = 2
"""The one exit status that stops a call. At the end of a turn it would make the agent go on, again and again."""
WARN = 1

USAGE = """\
usage: mpr-hook < EVENT

Check and record a coding agent's tool calls. It reads one hook event, as JSON, on standard input.

  MPR_URL           the MPR server
  MPR_TOKEN         an agent's token
  MPR_WAIT_SECONDS  how long a held call waits for a reviewer"""


def main() -> int:
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(USAGE)
        return 0
    logging.basicConfig(format="mpr-hook: %(message)s")
    may_be_call = True
    try:
        event = _read_event()
        may_be_call = event["hook_event_name"] == "PreToolUse"
        if sys.argv[1:]:
            raise ValueError("It takes no arguments. See mpr-hook --help.")
        url, token = os.environ.get("MPR_URL", "").strip(), os.environ.get("MPR_TOKEN", "").strip()
        if not (url and token):
            raise ValueError("Set MPR_URL and MPR_TOKEN.")
        if reply := handle(event, url, token):
            print(json.dumps(reply), flush=True)
    except BaseException as error:  # To the host, any other way of failing is permission.
        cause = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
        outcome = (
            "The call could not be checked, and is blocked" if may_be_call else "The session is not fully recorded"
        )
        print(f"mpr-hook: {outcome}. {cause}", file=sys.stderr)
        return BLOCK if may_be_call else WARN
    return 0


def _read_event() -> Event:
    if sys.stdin.isatty():
        raise ValueError("A coding agent runs this command, and gives it the event. See mpr-hook --help.")
    try:
        event = json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Standard input is not JSON: {error}") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str) or not event["hook_event_name"]:
        raise ValueError("Standard input is not a hook event: it has no hook_event_name.")
    return event
