"""What runs in the agent: gives it its rules, checks its tool calls, and records its episodes."""

from mpr_client._checks.checker import ToolCall
from mpr_client._client import Client, Status
from mpr_client._engine import Decision, Hold, Result
from mpr_client._episode import BlockedError, Episode
from mpr_client._guard import guard
from mpr_client._rules.advice import POLICY_INSTRUCTIONS, RETRIEVE_POLICY_TOOL, Rule

__all__ = [
    "POLICY_INSTRUCTIONS",
    "RETRIEVE_POLICY_TOOL",
    "BlockedError",
    "Client",
    "Decision",
    "Episode",
    "Hold",
    "Result",
    "Rule",
    "Status",
    "ToolCall",
    "guard",
]
