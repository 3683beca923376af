"""The one evaluator, which serves the SDK, the HTTP check and the backtest."""

from .condition import Condition
from .facts import Facts
from .history import STATUSES, Entry, History, Lookup, is_held
from .holds import abridged, asking_rules, transcript_of, with_hold, without_hold
from .json_values import read_arguments, to_json_text, to_json_value
from .results import ParsedResult, block_text, has_failed, result_text
from .ruleset import BundleError, Decision, Hold, Result, Ruleset, joined, scope_of
from .summaries import is_summary
from .tools import MISSING_HISTORY, Scope, covers, items_of, names_of
from .tree import ProgramError
from .values import UNPARSED

__all__ = [
    "MISSING_HISTORY",
    "STATUSES",
    "UNPARSED",
    "BundleError",
    "Condition",
    "Decision",
    "Entry",
    "Facts",
    "History",
    "Hold",
    "Lookup",
    "ParsedResult",
    "ProgramError",
    "Result",
    "Ruleset",
    "Scope",
    "abridged",
    "asking_rules",
    "block_text",
    "covers",
    "has_failed",
    "is_held",
    "is_summary",
    "items_of",
    "joined",
    "names_of",
    "read_arguments",
    "result_text",
    "scope_of",
    "to_json_text",
    "to_json_value",
    "transcript_of",
    "with_hold",
    "without_hold",
]
