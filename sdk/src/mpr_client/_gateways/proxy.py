"""The `mpr-proxy` command."""

import argparse
import logging
import os
import re
import shutil
import sys
from urllib.parse import urlsplit

from mpr_client._gateways.limits import wait_seconds
from mpr_client._gateways.options import connect, new_parser

_HEADER = re.compile(r"([\w-]+):\s*([ -~]*)", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def main() -> None:
    parser = new_parser("mpr-proxy", "Stand in front of an MCP server: check each tool call, and record the episode.")
    parser.add_argument("--upstream", metavar="URL", type=_address, help="a streamable HTTP server")
    parser.add_argument(
        "--header",
        metavar='"NAME: VALUE"',
        type=_header,
        action="append",
        default=[],
        help="a header for that server; ${VARIABLE} in it is read from the environment",
    )
    parser.add_argument("command", metavar="-- COMMAND", nargs="*", help="the command that starts a stdio server")
    options = parser.parse_args()
    if bool(options.upstream) == bool(options.command):
        parser.error("give either --upstream URL, or the server's command after --")
    if options.header and not options.upstream:
        parser.error("--header goes with --upstream")
    if options.command and not shutil.which(options.command[0]):
        parser.error(f"the server's command {options.command[0]} is not found, or cannot be run")
    try:
        wait = wait_seconds()
    except ValueError as error:
        parser.error(str(error))

    logging.basicConfig(format="mpr-proxy: %(message)s")
    with connect(parser, options) as client:
        from mpr_client._gateways import proxy_transports

        upstream: proxy_transports.Upstream
        if options.upstream:
            upstream = proxy_transports.http_upstream(options.upstream, dict(options.header))
        else:
            upstream = proxy_transports.stdio_upstream(options.command)
        try:
            proxy_transports.serve(client, upstream, wait)
        except OSError as error:
            sys.exit(f"mpr-proxy: {error}")


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise argparse.ArgumentTypeError("it must be an address such as https://example.com/mcp")
    return url


def _header(text: str) -> tuple[str, str]:
    """An error never quotes the text, which is likely to hold a secret."""
    try:
        match = _HEADER.fullmatch(_VARIABLE.sub(lambda variable: os.environ[variable[1]], text).strip())
    except KeyError as error:
        raise argparse.ArgumentTypeError(f"the variable {error} is not set") from None
    if match is None:
        raise argparse.ArgumentTypeError('it must be one line of ASCII, such as "Authorization: Bearer ${KEY}"')
    return match[1], match[2]
