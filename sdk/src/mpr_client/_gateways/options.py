"""The options that `mpr-mcp` and `mpr-proxy` share, and the client that they ask for."""

import argparse
import os
import sys
from importlib.util import find_spec

from mpr_client._client import InternalClient


def new_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=command,
        description=description,
        epilog="The token is read from MPR_TOKEN, since other users can see a command's arguments.",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--url", default=os.environ.get("MPR_URL"), help="the MPR server (default: MPR_URL)")
    source.add_argument("--bundle", metavar="FILE", help="use a saved bundle, and no server")
    return parser


def connect(parser: argparse.ArgumentParser, options: argparse.Namespace) -> InternalClient:
    """The client that the options ask for. Exits with the cause if there is none, or if `mcp` is not installed."""
    token = os.environ.get("MPR_TOKEN", "")
    if not options.bundle and not (options.url and token):
        parser.error("set MPR_URL and MPR_TOKEN, or give --bundle FILE")
    if find_spec("mcp") is None:
        extra = "mpr[mcp]" if find_spec("mpr_site") else "mpr-client[mcp]"
        sys.exit(
            f"{parser.prog} needs the mcp package, which the extra {extra} brings. "
            "Add it with: pip install 'mcp>=2.4.1'"
        )
    try:
        return InternalClient.from_file(options.bundle) if options.bundle else InternalClient(options.url, token)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
