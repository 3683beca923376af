"""The `mpr-mcp` command."""

from mpr_client._gateways.options import connect, new_parser


def main() -> None:
    parser = new_parser(
        "mpr-mcp", "Serve retrieve_policy and check_action to an MCP client over standard input and output."
    )
    with connect(parser, parser.parse_args()) as client:
        from mpr_client._gateways.mcp_tools import build_server

        build_server(client.backend).run("stdio")
