"""The names under which rules know a tool, and which tools a rule covers."""

import re
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

Scope = str | tuple[str, ...]
"""The tools that a rule is about: one or more names, or patterns in which `*` stands for any text."""

MISSING_HISTORY = "(missing history)"
"""A call of this name stands for earlier calls that are known to be lost. As a call, it reaches the backtest too."""
# No pattern matches these: nobody made the first, and an agent that is blocked must be able to read its rules.
_UNMATCHED = (MISSING_HISTORY, "retrieve_policy")

# The OpenAI Agents SDK's `include_server_in_tool_names` makes "mcp_orders__refund" of a server's "refund".
_WITH_SERVER = re.compile(r"mcp_[^_].*?__(.+)")


def names_of(tool: str) -> tuple[str, ...]:
    """The name that was called, and then an MCP server's own name for the tool, if that is another."""
    match = _WITH_SERVER.fullmatch(tool) if tool.startswith("mcp_") else None
    return (tool, match[1]) if match else (tool,)


def name_among(names: tuple[str, ...], written: Container[str]) -> str:
    """Of a tool's names, the first that a condition has written, or else the one that was called."""
    return next((name for name in names if name in written), names[0])


def items_of(scope: Scope) -> tuple[str, ...]:
    return (scope,) if isinstance(scope, str) else scope


@lru_cache(maxsize=4096)
def covers(scope: Scope, tool: str) -> bool:
    """Whether a call to `tool` is in the scope."""
    names = names_of(tool)
    return any(each in names or _matches(each, names) for each in items_of(scope))


def _matches(pattern: str, names: Iterable[str]) -> bool:
    if "*" not in pattern:
        return False
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return any(fnmatchcase(name, only_stars) for name in names if name not in _UNMATCHED)
