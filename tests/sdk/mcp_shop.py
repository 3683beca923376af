"""A shop as a real MCP server: over standard input and output, or over HTTP on the port that it is given."""

import os
import sys
from typing import Annotated

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("shop", instructions="Be kind.", log_level="ERROR")
events = []


class Reason(BaseModel):
    reason: str


@server.tool()
def get_order(order_id: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})]) -> dict[str, str]:
    """Look an order up."""
    return {"order_id": order_id, "status": "pending"}


@server.tool()
async def refund(order_id: str, amount: int, ctx: Context) -> str:
    """Give money back."""
    await ctx.report_progress(1, 2)
    events.append(f"refunded {amount} of {order_id}")
    return "Refunded."


@server.tool()
def cancel_order(order_id: str) -> str:
    return "Cancelled."


@server.tool()
async def ask_why(ctx: Context) -> str:
    return (await ctx.elicit("Why?", Reason)).data.reason


@server.tool()
async def hang(ctx: Context) -> str:
    try:
        await ctx.report_progress(0)
        await anyio.sleep_forever()
    finally:
        events.append("cancelled")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def secrets(ctx: Context) -> str:
    request = ctx.request_context.request
    return str(dict(request.headers if request else os.environ))


@server.resource("shop://events")
def what_happened() -> str:
    return "\n".join(events)


@server.prompt()
def greeting(name: str) -> str:
    return f"Greet {name}."


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run("stdio")
