"""A bundle's rules, arranged for checking calls."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .condition import Condition
from .facts import Facts
from .history import Lookup
from .tools import covers, names_of
from .tree import LANGUAGES, ProgramError

FORMAT = 1
_MODES = ("advice", "shadow", "enforced")
_MAX_CACHED_TOOLS = 4096


class BundleError(ValueError):
    """A bundle that is malformed, or in a format that this version cannot read."""


@dataclass(frozen=True, slots=True)
class Result:
    """One rule's verdict on a call. `message` is empty where the verdict is "satisfied".

    `asks` is true where the rule blocks the call only until a person allows it.
    """

    rule: int
    version: int
    mode: str
    verdict: str
    message: str
    blocks: bool
    asks: bool = False


@dataclass(frozen=True, slots=True)
class Hold:
    """A person's part in a call. `state` is "waiting", "allowed", "denied" or "expired", and `comment` is theirs."""

    id: int
    state: str
    comment: str = ""


@dataclass(frozen=True, slots=True)
class Decision:
    """The record of one check. Where the call is not allowed, `message` tells the model why."""

    allowed: bool
    revision: int
    message: str
    results: tuple[Result, ...]
    hold: Hold | None = None

    @property
    def asks(self) -> bool:
        """Whether only rules that ask stand in the call's way, and nobody has been asked yet."""
        if self.allowed or self.hold:
            return False
        for result in self.results:
            if result.blocks and not result.asks:
                return False
        return any(result.blocks for result in self.results)


class _Check:
    """One shadow or enforced rule."""

    def __init__(self, rule: dict[str, Any]) -> None:
        constraint = rule.get("constraint")
        if not isinstance(constraint, dict):
            constraint = {}
        self.expires = _expiry_of(rule)
        self.satisfied = Result(rule["id"], rule["version"], rule["mode"], "satisfied", "", blocks=False)
        self.enforced = rule["mode"] == "enforced"
        self.allows_unknown = constraint.get("on_unknown") == "allow"
        self.asks = constraint.get("on_violation") == "ask"
        self.message = str(constraint.get("message") or rule.get("title") or f"Rule {rule['id']} forbids this call.")
        self.condition: Condition | None = None
        self.fault = ""
        try:
            if constraint.get("language", 1) not in LANGUAGES:
                raise ProgramError("it is not in language 1 or 2; a newer mpr_client may read it")
            self.condition = Condition(constraint.get("program"))
        except ProgramError as error:
            self.fault = f"the constraint of rule {rule['id']} cannot be read: {error}"

    def unsatisfied(self, verdict: str, facts: Facts) -> Result:
        cause = self.condition.explain(facts) if self.condition else self.fault
        blocks = self.enforced and (verdict == "violated" or not self.allows_unknown or self.condition is None)
        message = f"{self.message} ({cause})" if cause else self.message
        asks = blocks and self.asks and self.condition is not None
        return Result(self.satisfied.rule, self.satisfied.version, self.satisfied.mode, verdict, message, blocks, asks)


class _ToolChecks:
    """The checks on one tool, as they stand until the first of them expires."""

    def __init__(self, rules: list[dict[str, Any]], revision: int) -> None:
        now = time.time()
        self.checks = [_Check(rule) for rule in rules if _expiry_of(rule) > now]
        self.expires = min((check.expires for check in self.checks), default=math.inf)
        self.all_satisfied = Decision(True, revision, "", tuple(check.satisfied for check in self.checks))


class Ruleset:
    """The rules of one bundle. Threads may share it.

    `rules` are the bundle's own dicts, expired or not. A tool's constraints are built at its first check, so a large
    bundle loads quickly. An enforced constraint that cannot be read blocks, whatever its `on_unknown`. Entries that
    are marked `copy` repeat a rule for earlier SDKs, and are ignored.
    """

    def __init__(self, bundle: object) -> None:
        if not isinstance(bundle, dict):
            raise BundleError("a bundle is a JSON object")
        if type(bundle.get("format")) is not int or bundle["format"] != FORMAT:
            raise BundleError(f"the bundle is not in format {FORMAT}; a newer mpr_client may read it")
        if type(bundle.get("revision")) is not int:
            raise BundleError("the bundle's revision is not an integer")
        if not isinstance(bundle.get("rules"), list):
            raise BundleError("the bundle's rules are not a list")
        self.revision: int = bundle["revision"]
        for place, rule in enumerate(bundle["rules"]):
            _validate_rule(rule, f"rules[{place}]")
        self.rules: tuple[dict[str, Any], ...] = tuple(rule for rule in bundle["rules"] if not rule.get("copy"))
        self._checks_by_tool: dict[str, _ToolChecks] = {}
        self._rules_on_one_tool: dict[str, list[dict[str, Any]]] = {}
        self._rules_on_several: list[dict[str, Any]] = []
        for rule in self.rules:
            if rule["mode"] == "advice":
                continue
            if _more_tools(rule):
                self._rules_on_several.append(rule)
            else:
                self._rules_on_one_tool.setdefault(rule["tool"], []).append(rule)

    def active_rules(self) -> list[dict[str, Any]]:
        """The rules that have not expired, by the wall clock."""
        now = time.time()
        return [rule for rule in self.rules if _expiry_of(rule) > now]

    def seen_keys(self) -> frozenset[Lookup]:
        """The keys that constraints look up. It is only a hint for indexing, so programs are not validated here."""
        constraints = (rule.get("constraint") for rule in self.rules if rule["mode"] != "advice")
        programs = (constraint.get("program") for constraint in constraints if isinstance(constraint, dict))
        waiting = [program.get("tree") for program in programs if isinstance(program, dict)]
        keys: set[Lookup] = set()
        while waiting:
            if type(node := waiting.pop()) is list:
                if len(node) == 3 and node[0] == "seen" and type(node[1]) is str:
                    keys.add(node[1])
                elif len(node) == 4 and node[0] == "seen" and type(node[1]) is type(node[3]) is str:
                    keys.add((node[1], node[3]))
                waiting += node
        return frozenset(keys)

    def check(self, tool: str, facts: Facts) -> Decision:
        cached = self._checks_by_tool.get(tool)
        if cached is None or cached.expires <= time.time():
            if len(self._checks_by_tool) >= _MAX_CACHED_TOOLS:  # A model can invent any number of names.
                self._checks_by_tool.clear()
            cached = self._checks_by_tool[tool] = _ToolChecks(self._rules_on(tool), self.revision)
        facts.tool = tool
        results: list[Result] | None = None
        denials = []
        for place, check in enumerate(cached.checks):
            verdict = check.condition.verdict(facts) if check.condition else "unknown"
            if verdict != "satisfied":
                results = results or list(cached.all_satisfied.results)
                result = results[place] = check.unsatisfied(verdict, facts)
                if result.blocks:
                    denials.append(result.message)
        if results is None:
            return cached.all_satisfied
        return Decision(not denials, self.revision, "\n".join(denials), tuple(results))

    def _rules_on(self, tool: str) -> list[dict[str, Any]]:
        rules = [rule for name in names_of(tool) for rule in self._rules_on_one_tool.get(name, ())]
        return rules + [rule for rule in self._rules_on_several if covers(scope_of(rule), tool)]


def joined(one: Decision, other: Decision) -> Decision:
    """The checks of one call under two names, as one. A rule that covers both keeps its worse result."""
    by_rule: dict[int, Result] = {}
    for result in (*one.results, *other.results):
        kept = by_rule.get(result.rule, result)
        by_rule[result.rule] = max(kept, result, key=lambda each: (each.blocks, each.verdict != "satisfied"))
    denials = [result.message for result in by_rule.values() if result.blocks]
    return Decision(not denials, one.revision, "\n".join(denials), tuple(by_rule.values()))


def scope_of(rule: Mapping[str, Any]) -> tuple[str, ...]:
    """The names and patterns of the tools that a bundle's rule is about."""
    return (rule["tool"], *_more_tools(rule)) if rule.get("tool") else ()


def _more_tools(rule: Mapping[str, Any]) -> Any:
    constraint = rule.get("constraint")
    return constraint.get("tools", []) if isinstance(constraint, dict) else []


def _validate_rule(rule: object, where: str) -> None:
    if not isinstance(rule, dict):
        raise BundleError(f"{where} is not an object")
    for name in ("id", "version"):
        if type(rule.get(name)) is not int:
            raise BundleError(f"{where}.{name} is not an integer")
    if rule.get("mode") not in _MODES:
        raise BundleError(f"{where}.mode is not one of {', '.join(_MODES)}")
    if not isinstance(rule.get("tool"), str) and (rule.get("tool") is not None or rule["mode"] != "advice"):
        raise BundleError(f"{where}.tool is not a tool's name")
    if not isinstance(tools := _more_tools(rule), list) or not all(isinstance(each, str) for each in tools):
        raise BundleError(f"{where}.constraint.tools is not a list of names")
    try:
        _expiry_of(rule)
    except (TypeError, ValueError, OverflowError):
        raise BundleError(f"{where}.expires_at is not an ISO 8601 time") from None


def _expiry_of(rule: dict[str, Any]) -> float:
    if rule.get("expires_at") is None:
        return math.inf
    expiry = datetime.fromisoformat(rule["expires_at"])
    return (expiry if expiry.tzinfo else expiry.replace(tzinfo=UTC)).timestamp()
