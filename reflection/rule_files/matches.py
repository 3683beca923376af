"""Matches the entries of a file to the project's rules. An id counts only in the project that exported it."""

from collections import defaultdict
from collections.abc import Sequence

from memory.errors import RefusedError
from memory.models import SPEC_FIELDS, Project, RuleVersion
from memory.text import letters_of
from reflection.rule_files.differences import Parts, differing, parts_in, parts_of
from reflection.rule_files.entries import Entry, stamp_of


def respell_tools(project: Project, entries: Sequence[Entry]) -> None:
    """Read "Refund order" as the known `refund_order`. A rule on a misspelt tool would never apply."""
    known = {*project.tools.values_list("name", flat=True), *project.rule_versions.values_list("tool", flat=True)}
    by_letters = defaultdict(list)
    for name in known:
        by_letters[letters_of(name)].append(name)

    def respelt(name: str) -> str:
        meant = by_letters[letters_of(name)]
        return meant[0] if name not in known and len(meant) == 1 else name

    for entry in entries:
        entry.tool = entry.tool and respelt(entry.tool)
        if "tools" in entry.constraint:
            entry.constraint["tools"] = [name if "*" in name else respelt(name) for name in entry.constraint["tools"]]


class Matcher:
    """Each rule goes to at most one entry."""

    def __init__(self, project: Project, entries: Sequence[Entry]) -> None:
        self._slug, self._stamp = project.slug, stamp_of(project)
        self._by_id = {each.rule_id: each for each in RuleVersion.objects.latest_of_each().filter(project=project)}
        self._by_title: dict[str, list[RuleVersion]] = defaultdict(list)
        self._by_spec: dict[tuple[str, ...], list[RuleVersion]] = defaultdict(list)
        for version in self._by_id.values():
            if version.retired_in is None:
                self._by_title[parts_of(version)["title"].casefold()].append(version)
                self._by_spec[_spec_key(parts_of(version))].append(version)

        # Sure matches are made first, so that a likely one cannot take their rule.
        self._owners: dict[int, Entry] = {}
        for entry in entries:
            if sure := self._with_id(entry):
                self._owners.setdefault(sure.rule_id, entry)
        self._identical = {id(entry): identical for entry in entries if (identical := self._identical_to(entry))}
        for entry in entries:
            if identical := self._identical.get(id(entry)):
                self._owners.setdefault(identical.rule_id, entry)

    def trusts_id(self, entry: Entry) -> bool:
        return self._with_id(entry) is not None

    def rule_for(self, entry: Entry) -> RuleVersion | None:
        """The latest version of the entry's rule, or None for a new rule."""
        if version := self._with_id(entry):
            if (owner := self._owners[version.rule_id]) is not entry:
                raise RefusedError(f"The id {entry.id} is also at {owner.where}. Clear it to propose a new rule.")
            return version
        if entry.id is not None and entry.project == self._stamp:
            raise RefusedError(f"This project has no rule {entry.id}. Clear the id to propose a new rule.")
        if identical := self._identical.get(id(entry)):
            return identical
        candidates = [each for each in self._similar(entry) if each.rule_id not in self._owners]
        if len(candidates) > 1:
            ids = ", ".join(str(each.rule_id) for each in candidates)
            raise RefusedError(f"It could mean any of the rules {ids}. Give it one of those ids, or another title.")
        if candidates:
            self._owners[candidates[0].rule_id] = entry
        return candidates[0] if candidates else None

    def _with_id(self, entry: Entry) -> RuleVersion | None:
        version = self._by_id.get(entry.id) if entry.id is not None else None
        if version is None or entry.project == self._stamp:
            return version
        if entry.project not in ("", self._slug):
            return None
        # Without a stamp the number may be a row's, or another project's, so the rule must be recognisable too.
        parts, held = parts_in(entry), parts_of(version)
        if parts.get("tool", version.tool) != version.tool:
            return None
        shares_text = any(parts.get(name) == held[name] != "" for name in ("title", *SPEC_FIELDS))
        return version if shares_text or entry.title is None else None

    def _identical_to(self, entry: Entry) -> RuleVersion | None:
        if self._with_id(entry):
            return None
        return next((each for each in self._similar(entry) if not differing(parts_in(entry), each)), None)

    def _similar(self, entry: Entry) -> list[RuleVersion]:
        """The active rules of the entry's tool that have its title, or else all of its spec."""
        parts = parts_in(entry)
        for versions in (self._by_title.get(parts.get("title", "").casefold()), self._by_spec.get(_spec_key(parts))):
            if of_tool := [each for each in versions or () if parts.get("tool", each.tool) == each.tool]:
                return of_tool
        return []


def _spec_key(parts: Parts) -> tuple[str, ...]:
    return tuple(parts.get(name, "") for name in SPEC_FIELDS)
