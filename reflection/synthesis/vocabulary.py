"""Finds all that a condition on a tool can read: arguments, context, looked-up objects and earlier calls."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice, product
from typing import Any

from memory.models import Tool
from memory.readers.fields import as_dict, as_list, dig
from memory.tools.effects import Effects
from reflection.conditions.call_sets import CallSet, union
from reflection.conditions.field_names import identifies, is_key, name_in_words, thing_keyed_by
from reflection.conditions.values import (
    MAX_FIELDS,
    as_instant,
    is_field_name,
    is_number,
    is_selectable,
    literal,
    objects_in,
    select,
)
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.mentions import NAME_CREDIT, Credit, Mentions, merged, scaled
from reflection.synthesis.terms import DataType, Loop, Origin, Term, as_decimal, as_minute
from reflection.synthesis.units import unit_of_field

MAX_DEPTH = 4
MAX_ITEMS = 50
MAX_LOOKUPS = 8
MAX_TOOLS = 12
MAX_LINKS = 3
PARENT_SHARE = 0.35
"""How much of an object's credit goes to its fields."""


class Vocabulary:
    """The terms that can be read in a lesson's cases."""

    def __init__(self, evidence: LabelledCases, mentions: Mentions, tools: Mapping[str, Tool]) -> None:
        self._evidence, self._mentions, self._tools = evidence, mentions, tools
        self.effects = Effects(tools.values())
        self._indexes: dict[int, dict[Any, list[str]]] = {}
        self.lookups: list[Term] = []
        """Objects in earlier results that a value points at."""
        self.earlier: list[Term] = []
        """A tool's earlier calls: all of them, or those about the same thing."""

        schema = tools[evidence.tool].parameters if evidence.tool in tools else None
        self.terms = list(self._fields(self._fact("args", "the", Origin.ARGS), schema))
        self.terms += self._fields(self._fact("context", "the context's", Origin.CONTEXT, cost=0.3))
        looked_up = self._looked_up(self.terms)
        self.terms += looked_up + self._looked_up(looked_up)
        self.terms += list(self._of_earlier_calls())
        self.terms += self._fields(self._fact("user_message", "the user's latest message", Origin.USER, cost=1.5))
        self.now = {bit: [case.facts.now] for bit, case in evidence.cases.items() if case.facts.now}

    def _fact(self, name: str, words: str, origin: Origin, cost: float = 0.0) -> Term:
        values = {bit: [case.call[name]] for bit, case in self._evidence.cases.items() if name in case.call}
        return Term(name, words, "", origin, values, cost=cost)

    def _fields(self, term: Term, schema: Any = None, depth: int = MAX_DEPTH) -> Iterator[Term]:
        """The term with its kind, if it is a scalar or a list, and the terms within it."""
        values = [value for values in term.values.values() for value in values if value is not None]
        kinds = Counter(map(_kind_of, values))
        if not kinds or depth < 0:
            return
        kind = kinds.most_common(1)[0][0]
        if kind is not DataType.OBJECT and kind is not DataType.LIST:
            yield from _scalars(term, kind, schema)
            return
        keys = Counter(key for value in values if isinstance(value, dict) for key in value)
        if kind is DataType.LIST or 2 * sum(map(is_field_name, keys)) < len(keys):
            yield from self._items(term, dig(schema, "items"), depth)
            return
        for key in [key for key in keys if is_field_name(key)][:MAX_FIELDS]:
            declared = dig(schema, "properties", key)
            yield from self._fields(self._field(term, key, declared), declared, depth - 1)

    def _field(self, parent: Term, key: str, schema: Any) -> Term:
        values = parent.mapped(lambda value: as_dict(value).get(key))
        cel = select(parent.cel, key)
        description = str(as_dict(schema).get("description", ""))
        share = 1.0 if parent.origin is Origin.EARLIER else 0.8 if parent.cel == "x" else PARENT_SHARE
        credit = merged(scaled(parent.credit, share), self._mentions.of_name(thing_keyed_by(key)))
        absence = ("", 0)
        if not parent.loop and is_selectable(key):
            absent = union(
                bit for bit, (value,) in parent.values.items() if isinstance(value, dict) and key not in value
            )
            null = parent.known & ~union(values) & ~absent
            tests = [test for test, calls in ((f"!has({cel})", absent), (f"{cel} == null", null)) if calls]
            absence = (" || ".join(tests), absent | null)
        unit = unit_of_field(key) or unit_of_field(description[:200])
        words = f"{parent.words} {name_in_words(key)}"
        gaps = parent.gaps | union(bit for bit, own in values.items() if len(own) < len(parent.values[bit]))
        field = replace(parent, cel=cel, words=words, name=key, values=values, credit=credit)
        return replace(field, unit=unit, absence=absence, gaps=gaps)

    def _items(self, term: Term, schema: Any, depth: int) -> Iterator[Term]:
        values = term.mapped(lambda value: value if isinstance(value, list | dict) else None)
        yield replace(term, kind=DataType.LIST, values=values)
        if not term.loop:
            items = {bit: list(value)[:MAX_ITEMS] for bit, (value,) in values.items()}
            loop = Loop(term.cel, "x", term.words, credit=term.credit)
            each = replace(term, cel="x", words="its", values=items, loop=loop)
            for found in self._fields(each, schema, depth - 1):
                yield replace(found, words="it") if found.cel == "x" else found

    def _looked_up(self, pointers: list[Term]) -> list[Term]:
        """The fields of the objects that these terms point at."""
        terms: list[Term] = []
        for pointer in [term for term in pointers if term.is_id and (not term.loop or term.origin is Origin.ARGS)]:
            for key in self._keys_holding(pointer):
                lookup = self._lookup(pointer, key)
                is_new = not any(_same_objects(lookup, known) for known in self.lookups)
                if is_new and len(self.lookups) < MAX_LOOKUPS and _points_at_own_key(lookup, key, pointer):
                    self.lookups.append(lookup)
                    terms += (term for term in self._fields(lookup) if term.cel != select(lookup.cel, key))
        return terms

    def _keys_holding(self, pointer: Term) -> list[str]:
        keys: Counter[str] = Counter()
        for bit, values in pointer.values.items():
            indexes = [self._index(item.get("result")) for item in self._evidence.cases[bit].call["history"]]
            keys.update(list(dict.fromkeys(key for v in values[:3] for index in indexes for key in index.get(v, []))))
        return [key for key, count in keys.most_common(3) if 5 * count >= len(pointer.values)]

    def _index(self, result: Any) -> dict[Any, list[str]]:
        if id(result) not in self._indexes:
            index = self._indexes[id(result)] = {}
            for found in objects_in(result):
                for key, value in found.items():
                    if type(value) in (str, int) and is_field_name(key):
                        index.setdefault(value, []).append(key)
        return self._indexes[id(result)]

    def _lookup(self, pointer: Term, key: str) -> Term:
        cases = self._evidence.cases
        objects = {bit: [cases[bit].seen(key, v) for v in vs] for bit, vs in pointer.values.items()}
        thing = thing_keyed_by(pointer.name).removesuffix(" name")
        return Term(
            f"seen({literal(key)}, {pointer.cel})",
            f"the {thing}'s",
            thing,
            Origin.LOOKUP,
            {bit: found for bit, found in objects.items() if None not in found},
            credit=self._mentions.of_name(thing),
            cost=pointer.cost + (0.0 if pointer.origin is Origin.ARGS else 0.7),
            loop=pointer.loop,
        )

    def _of_earlier_calls(self) -> Iterator[Term]:
        made: defaultdict[str, dict[CallSet, list[Any]]] = defaultdict(dict)
        for bit, case in self._evidence.cases.items():
            for item in case.call["history"]:
                if item.get("status") in (None, "ok", "pending") and isinstance(item.get("args", {}), dict):
                    made[item["tool"]].setdefault(bit, []).append(item)
        own = self._evidence.tool
        credits = {
            tool: self._credit_for(tool) for tool in made if tool != own and not self.effects.is_scratchpad(tool)
        }
        others = sorted(credits, key=lambda tool: (-sum(credits[tool].values()), -len(made[tool]), tool))
        # A link through an optional value would be unknown wherever either call leaves it out.
        pointers = [term for term in self.terms if term.is_id and not term.loop and not term.absence[1]]
        for tool in [own, *others[:MAX_TOOLS]]:
            values = {bit: made[tool].get(bit, [])[-MAX_ITEMS:] for bit in self._evidence.cases}
            loop = Loop(f"calls({literal(tool)})", "c", f"earlier {tool} call", tool=tool)
            calls = Term("c", "its", tool, Origin.EARLIER, values, credit=credits.get(tool, {}), loop=loop)
            linked = list(self._linked(calls, pointers))
            groups = [*linked, replace(calls, cost=1.0 if linked and tool != own else 0.0)]
            self.earlier += groups
            parts = {"args": "its"} if tool == own else {"args": "its", "result": "its result"}
            looked_up = max(map(self._share_looked_up, linked), default=0.0) if tool != own else 0.0
            for group, (part, words) in product(groups if looked_up < 0.5 else linked, parts.items()):
                cost = group.cost + 3.0 * looked_up + 0.7 * (bool(linked) and group not in linked)
                inner = replace(self._field(group, part, None), words=words, credit=group.credit, cost=cost)
                fields = self._fields(inner) if looked_up < 1 else ()
                yield from (term for term in fields if term.loop and f"{term.cel} ==" not in term.loop.link)

    def _credit_for(self, tool: str) -> Credit:
        described = self._mentions.of_name(self._tools[tool].description[:200]) if tool in self._tools else {}
        return merged(self._mentions.of_name(tool), {token: min(weight, 0.5) for token, weight in described.items()})

    def _linked(self, calls: Term, pointers: list[Term]) -> Iterator[Term]:
        """The earlier calls that share one value with this call, and those that share all such values."""
        assert calls.loop
        links: list[tuple[Term, Term, list[str]]] = []
        if calls.name == self._evidence.tool:
            own = [term for term in pointers if term.origin is Origin.ARGS]
            own.sort(key=lambda term: (not identifies(term.name), -len(term.column)))
            links = [(term, term, _path(term.cel)) for term in own if len(term.column) > 1 or identifies(term.name)]
        else:
            for theirs in self._fields(self._field(calls, "args", None)):
                shared = [ours for ours in pointers if theirs.is_id and _often_equal(ours, theirs)]
                links += [(ours, theirs, _path(theirs.cel)[1:]) for ours in shared[:1]]
        links = [link for link in links if all(map(is_selectable, link[2]))][:MAX_LINKS]
        for chosen in [[link] for link in links] + ([links] if len(links) > 1 else []):
            values = {
                bit: [
                    item
                    for item in items
                    if all([dig(item, "args", *path)] == ours.values.get(bit) for ours, _, path in chosen)
                ]
                for bit, items in calls.values.items()
                if not items or all(bit in ours.values for ours, _, _ in chosen)
            }
            link = " && ".join(f"c.args.{'.'.join(path)} == {ours.cel}" for ours, _, path in chosen)
            names = " and ".join(name_in_words(theirs.name) for _, theirs, _ in chosen)
            words = f"{calls.loop.words} for the same {names}"
            named = [self._mentions.of_name(thing_keyed_by(theirs.name), NAME_CREDIT / 2) for _, theirs, _ in chosen]
            cost = sum(ours.cost + (0.0 if identifies(ours.name) else 0.5) for ours, _, _ in chosen)
            yield replace(
                calls,
                values=values,
                loop=replace(calls.loop, link=link, words=words),
                credit=merged(calls.credit, *named),
                cost=cost + 1.2 * math.log2(len(chosen)),
            )

    def _share_looked_up(self, calls: Term) -> float:
        """The share of these calls whose result a `seen` look-up gives too, which is the simpler way to read it."""
        results = {bit: items[-1].get("result") for bit, items in calls.values.items() if items}
        objects = {bit: set(map(id, islice(objects_in(result), 2))) for bit, result in results.items() if result}
        counts = (
            sum(not own.isdisjoint(map(id, lookup.values.get(bit, []))) for bit, own in objects.items())
            for lookup in self.lookups
        )
        return max(counts, default=0) / max(1, len(objects))


def _as_epoch(value: object) -> datetime | None:
    """Seconds since 1970, where they fall between 2014 and 2039."""
    return datetime.fromtimestamp(value, UTC) if type(value) is int and 1.4e9 < value < 2.2e9 else None


def _kind_of(value: object) -> DataType:
    if isinstance(value, str):
        return DataType.TIME if as_instant(value) else DataType.TEXT if as_minute(value) is None else DataType.CLOCK
    kinds = {dict: DataType.OBJECT, list: DataType.LIST, bool: DataType.FLAG}
    return kinds.get(type(value), DataType.NUMBER)


def _scalars(term: Term, kind: DataType, schema: Any) -> Iterator[Term]:
    if kind is DataType.TIME:
        yield replace(term, kind=kind, cel=f"timestamp({term.cel})", values=term.mapped(as_instant))
    elif kind is DataType.CLOCK:
        yield replace(term, kind=kind, values=term.mapped(as_minute))
    elif kind is DataType.NUMBER and not is_key(term.name) and all(map(_as_epoch, chain(*term.values.values()))):
        yield replace(term, kind=DataType.TIME, cel=f"timestamp({term.cel})", values=term.mapped(_as_epoch))
    elif kind is DataType.NUMBER:
        yield replace(term, kind=kind, values=term.mapped(lambda value: value if is_number(value) else None))
    elif kind is DataType.FLAG:
        yield replace(term, kind=kind, values=term.mapped(lambda value: value if type(value) is bool else None))
    else:
        declared = tuple(value for value in as_list(dig(schema, "enum")) if isinstance(value, str))
        text = replace(term, kind=kind, values=term.mapped(lambda v: v if type(v) is str else None), declared=declared)
        # Digits of one length are a code, such as a year or the end of a card's number.
        is_code = identifies(term.name) or (len(set(map(len, text.column))) == 1 and "." not in "".join(text.column))
        if not is_code and all(as_decimal(value) is not None for value in text.column):
            yield replace(term, kind=DataType.NUMBER, cel=f"double({term.cel})", values=term.mapped(as_decimal))
        else:
            yield text


def _points_at_own_key(lookup: Term, key: str, pointer: Term) -> bool:
    """Whether the look-up finds an object by its own key. An order found by its `customer_id` is not the customer."""
    found = next((objects[0] for objects in lookup.values.values() if objects), None)
    if found is None:
        return False
    is_first = key in ("id", next(iter(found)), next(filter(is_key, found), ""))
    if identifies(pointer.name):
        return is_first or (pointer.origin is Origin.ARGS and key == pointer.name)
    return is_first and (pointer.origin is Origin.ARGS or identifies(key))


def _same_objects(new: Term, known: Term) -> bool:
    return all(list(map(id, found)) == list(map(id, known.values.get(bit, []))) for bit, found in new.values.items())


def _often_equal(ours: Term, theirs: Term) -> bool:
    having = [bit for bit, values in theirs.values.items() if values and bit in ours.values]
    equal = sum(ours.values[bit][0] in theirs.values[bit] for bit in having)
    return 2 * equal >= len(having) > 0 and (len(ours.column) > 2 or identifies(ours.name))


def _path(cel: str) -> list[str]:
    return cel.split(".")[1:]
