"""A parsed and validated bundle: its ruleset for checks, and its rules for search."""

import hashlib
import json

from mpr_client._engine import Ruleset, covers
from mpr_client._rules.advice import Rule, read_rule, tools_of
from mpr_client._rules.search import SearchIndex


class Bundle:
    def __init__(self, body: bytes) -> None:
        """Raises ValueError, with the cause, for anything but a bundle."""
        self.digest = hashlib.sha256(body).hexdigest()
        self._index: SearchIndex | None = None
        try:
            self.ruleset = Ruleset(json.loads(body))
            self.seen_keys = self.ruleset.seen_keys()
            self._rules = {rule["id"]: read_rule(rule) for rule in self.ruleset.rules}
        except KeyError as error:
            raise ValueError(f"The bundle cannot be read: a rule has no {error}.") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"The bundle cannot be read: {error}") from None

    def active_rules(self) -> list[Rule]:
        return [self._rules[rule["id"]] for rule in self.ruleset.active_rules()]

    def search(self, query: str, tool: str | None, limit: int) -> list[Rule]:
        """As on the server, a rule that shares no word with the query is left out unless its tool was asked for."""
        self._index = self._index or SearchIndex(list(self._rules.values()))
        scores = self._index.scores(query)
        rules = self.active_rules()
        if tool:
            rules = [rule for rule in rules if covers(tools_of(rule), tool)]
        elif query.strip():
            rules = [rule for rule in rules if rule.id in scores]
        return sorted(rules, key=lambda rule: -scores.get(rule.id, 0))[:limit]
