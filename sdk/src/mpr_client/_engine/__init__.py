"""The one evaluator, which serves the SDK, the HTTP check and the backtest."""

from .condition import Condition
from .facts import Facts
from .history import STATUSES, Entry, History, Lookup, is_held
from .hold_answers import abridged, asking_rules, transcript_of, with_hold, without_hold
from .json_values import read_arguments, to_json_text, to_json_value
from .results import ParsedResult, block_text, has_failed, result_text
from .ruleset import BundleError, Decision, Hold, Result, Ruleset, joined, scope_of
from .summaries import is_summary
from .tools import MISSING_HISTORY, Scope, covers, items_of, names_of
from .tree import ProgramError
from .values import UNPARSED
