"""Reads a program back in plain English, for a reviewer who does not know CEL."""

import json
from typing import Any, NamedTuple

from mpr_client._engine import Facts, History
from mpr_client._engine.display import counted, quote, thing_named_by
from mpr_client._engine.facts import Evaluation
from mpr_client._engine.times import UNITS, to_duration
from mpr_client._engine.tree import ARITHMETIC, ORDERINGS, Node, read_program
from mpr_client._engine.values import UnknownError

# Each relation as it holds, and as it does not.
_RELATIONS = {
    "==": ("is", "is not"),
    "!=": ("is not", "is"),
    "<": ("is less than", "is at least"),
    "<=": ("is at most", "is more than"),
    ">": ("is more than", "is at most"),
    ">=": ("is at least", "is less than"),
    "startsWith": ("starts with", "does not start with"),
    "endsWith": ("ends with", "does not end with"),
    "contains": ("contains", "does not contain"),
    "matches": ("matches the pattern", "does not match the pattern"),
}
_IN_TIME = {
    "is less than": "is before",
    "is at most": "is no later than",
    "is more than": "is after",
    "is at least": "is no earlier than",
}
_OPERATIONS = {"+": "plus", "-": "minus", "*": "times", "/": "divided by", "%": "modulo"}
_FUNCTIONS = {
    "lowerAscii": "{} in lower case",
    "upperAscii": "{} in upper case",
    "trim": "{} without the spaces around it",
    "toInt": "{} as a whole number",
    "toDouble": "{} as a number",
    "toString": "{} as text",
    "toBool": "{} as true or false",
    "negate": "minus {}",
    "sum": "the sum of {}",
    "getFullYear": "the year of {}",
    "getMonth": "the month (January is 0) of {}",
    "getDate": "the day of the month of {}",
    "getDayOfMonth": "the day of the month (from 0) of {}",
    "getDayOfWeek": "the weekday (Sunday is 0) of {}",
    "getDayOfYear": "the day of the year (from 0) of {}",
    "getHours": "the hour of {}",
    "getMinutes": "the minute of {}",
    "getSeconds": "the second of {}",
    "getMilliseconds": "the millisecond of {}",
}
_UNIT_NAMES = {"h": "hour", "m": "minute", "s": "second"}
_TESTS = {"and", "or", "not", "has", "in", "all", "exists", "exists_one", *_RELATIONS}
_NOT_PLAIN_PLURALS = ("ss", "us", "is", "ies", "ses", "xes", "hes")
_LONGEST_INLINED = 120


class _Phrase(NamedTuple):
    """Words for a value. `owner` is how its fields begin, as in "the reservation's ", or None to use "of"."""

    words: str
    owner: str | None = None
    is_time: bool = False
    item: str = "item"
    """What one of its items is called."""
    items: str = ""
    """What they are all called, where "items in ..." would not do."""
    loop: Node | None = None
    """The loop whose item it is."""
    kind: str = ""
    """What the items are called of the list that it is from."""


_Scope = dict[str, _Phrase]

_FACTS = {
    "tool": _Phrase("the tool being called"),
    "args": _Phrase("the call's input", "the call's "),
    "history": _Phrase("the earlier calls of any status", item="earlier call", items="earlier calls of any status"),
    "context": _Phrase("the context", "the context's "),
    "user_message": _Phrase("the user's latest message", "the user's latest message's "),
    "now": _Phrase("the current time", is_time=True),
}


class Description(NamedTuple):
    """`notes` spell out the short names that the sentence uses."""

    sentence: str
    notes: list[str]


def read(program: dict[str, Any]) -> Description:
    """The condition as one sentence, such as `The call's amount is at most 500.`"""
    tree = read_program(program)
    # The first pass finds the loops whose items would have the same name.
    first = _Reader(set())
    first.clause(tree, {})
    reader = _Reader(first.lettered)
    sentence = reader.clause(tree, {})
    return Description(f"{sentence[0].upper()}{sentence[1:]}.", list(reader.notes))


def describe(program: dict[str, Any]) -> str:
    sentence, notes = read(program)
    return " ".join([sentence, *notes])


class _Reader:
    def __init__(self, lettered: set[Node]) -> None:
        self.notes: dict[str, None] = {}
        self.lookups: dict[str, str] = {}
        self.lettered = lettered

    def clause(self, node: Node, scope: _Scope, *, negated: bool = False, nested: bool = False) -> str:
        """A statement that the node is true, or with `negated`, false."""
        op, operands = node.op, node.operands
        if op == "not":
            return self.clause(operands[0], scope, negated=not negated, nested=nested)
        if op == "bind":
            return self.clause(operands[1], self._bind(node, scope), negated=negated, nested=nested)
        if op in ("and", "or"):
            return self._logic(node, scope, negated, nested)
        if op == "if":
            test = self.clause(operands[0], scope, nested=True)
            then, otherwise = (self.clause(part, scope, negated=negated, nested=True) for part in operands[1:])
            return _bracketed(f"if {test}, then {then}; otherwise {otherwise}", nested)
        if op in ("all", "exists", "exists_one"):
            return self._quantified(node, scope, negated, nested)
        if op == "has":
            return f"{self._field(operands[0], node.name, scope).words} is {'absent' if negated else 'present'}"
        if op == "in":
            return self._membership(node, scope, negated)
        if op in _RELATIONS:
            return self._relation(node, scope, negated)
        if type(node.value) is bool:
            return "anything goes" if node.value != negated else "nothing is allowed"
        return f"{self.phrase(node, scope).words} is {'false' if negated else 'true'}"

    def _logic(self, node: Node, scope: _Scope, negated: bool, nested: bool) -> str:
        joiner = "and" if (node.op == "and") != negated else "or"
        *first, last = node.operands
        parts = [self.clause(operand, scope, negated=negated, nested=True) for operand in first]
        # Nothing follows the last part, so a loop there cannot be misread as reaching further.
        parts.append(self.clause(last, scope, negated=negated, nested=last.op not in ("all", "exists")))
        return _bracketed(f"{'' if nested else ','} {joiner} ".join(parts), nested)

    def _quantified(self, node: Node, scope: _Scope, negated: bool, nested: bool) -> str:
        source = self.phrase(node.operands[0], scope)
        item, inner = self._item(node, source, scope)
        one = source.items.replace(f"{source.item}s", item, 1) if source.items else f"{item} in {source.words}"
        if node.op == "all":
            body = self.clause(node.operands[1], inner, negated=negated, nested=node.operands[1].op in ("and", "or"))
            return _bracketed(f"for {'some' if negated else 'every'} {one}, {body}", nested)
        count = {"exists": ("at least one", "no"), "exists_one": ("exactly one", "not exactly one")}[node.op][negated]
        body = self.clause(node.operands[1], inner, nested=True)
        return _bracketed(f"there is {count} {one} where {body}", nested)

    def _item(self, loop: Node, source: _Phrase, scope: _Scope) -> tuple[str, _Scope]:
        """What to call a loop's item, and the scope of its body.

        Items of one kind in nested loops are lettered. "Another flight" would say that the two must differ.
        """
        alike = {phrase.loop for phrase in scope.values() if phrase.loop and phrase.kind == source.item}
        if alike:
            self.lettered.update([loop, *alike])
        item = f"{source.item} {chr(ord('A') + len(alike))}" if loop in self.lettered else source.item
        words = item if loop in self.lettered else f"that {item}"
        return item, {**scope, loop.name: _item_of(source, words)._replace(owner=f"{words}'s ", loop=loop)}

    def _membership(self, node: Node, scope: _Scope, negated: bool) -> str:
        value, container = node.operands
        words = self.phrase(value, scope).words
        if container.op == "list" and container.operands:
            choices = ", ".join(self.phrase(choice, scope).words for choice in container.operands)
            return f"{words} is {'none' if negated else 'one'} of {choices}"
        collection = self.phrase(container, scope)
        among = f"the {collection.items}" if collection.items else collection.words
        return f"{words} is {'not ' if negated else ''}among {among}"

    def _relation(self, node: Node, scope: _Scope, negated: bool) -> str:
        left, right = node.operands
        relation = _RELATIONS[node.op][negated]
        if idiom := self._idiom(left, relation, right, scope):
            return idiom
        one, other = self.phrase(left, scope), self.phrase(right, scope)
        if node.op in ORDERINGS and (one.is_time or other.is_time):
            relation = _IN_TIME[relation]
        elif node.op in ("==", "!=") and right.op != "literal":
            relation = "equals" if relation == "is" else "differs from"
        return f"{one.words} {relation} {other.words}"

    def _idiom(self, left: Node, relation: str, right: Node, scope: _Scope) -> str | None:
        """The way a person would put one of the commonest comparisons."""
        if right.op != "literal":
            return None
        zero = type(right.value) is int and right.value == 0
        if left.op == "%" and zero and relation in ("is", "is not"):
            value, divisor = (self._term(operand, scope) for operand in left.operands)
            return f"{value} {relation} a multiple of {divisor}"
        looked_up = left.op == "seen" or (left.op == "var" and scope[left.name].words in self.lookups.values())
        if looked_up and right.value is None and relation in ("is", "is not"):
            return f"{self.phrase(left, scope).words} has {'not ' if relation == 'is' else ''}been looked up"
        if zero and relation in ("is", "is not", "is more than") and (tools := _counted_tools(left)):
            if relation == "is":
                return f"there has been no earlier call of {' or '.join(tools)}"
            return f"there has been an earlier call of {' or '.join(tools)}"
        return None

    def phrase(self, node: Node, scope: _Scope) -> _Phrase:
        op, operands = node.op, node.operands
        if op == "literal":
            return _literal(node)
        if op in _FACTS:
            return _FACTS[op]
        if op == "var":
            return scope[node.name]
        if op == "bind":
            return self.phrase(operands[1], self._bind(node, scope))
        if op == "field":
            return self._field(operands[0], node.name, scope)
        if op in _TESTS:
            return _Phrase(f"whether {self.clause(node, scope, nested=True)}")
        if op in ("filter", "map"):
            return self._collected(node, scope)
        if op in ARITHMETIC:
            return self._arithmetic(node, scope)
        if op == "if":
            then, otherwise = (self.phrase(operand, scope).words for operand in operands[1:])
            return _Phrase(f"({then} if {self.clause(operands[0], scope, nested=True)}, otherwise {otherwise})")
        if op == "index" and operands[1].text is not None:
            return self._field(operands[0], operands[1].text, scope)
        return self._function(node, [self.phrase(operand, scope) for operand in operands])

    def _function(self, node: Node, operands: list[_Phrase]) -> _Phrase:
        words = [operand.words for operand in operands]
        match node.op:
            case "seen":
                return self._lookup(node.operands[0].text, *words)
            case "calls":
                earlier = f"earlier calls of {node.operands[0].text or words[0]}"
                return _Phrase(f"the {earlier}", item="earlier call", items=earlier)
            case "commands":
                lines = f"shell commands in {words[0]}"
                return _Phrase(f"the {lines}", item="command", items=lines)
            case "split":
                limit = "".join(f", at most {count} of them" for count in words[2:])
                parts = f"parts of {words[0]} (split at {words[1]}{limit})"
                return _Phrase(f"the {parts}", item="part", items=parts)
            case "replace":
                which = f"the first {words[3]} of" if words[3:] else "every"
                return _Phrase(f"{words[0]} (with {which} {words[1]} replaced by {words[2]})")
            case "size" if node.operands[0].op == "user_message":
                return _Phrase(f"the length of {words[0]}")
            case "size":
                items = operands[0].items or (words[0] if operands[0].item != "item" else "")
                return _Phrase(f"the number of {items}" if items else f"the size of {words[0]}")
            case "index" if type(place := node.operands[1].value) is int:
                return _item_of(operands[0], f"{operands[0].item} {place + 1} of {words[0]}")
            case "index" if _is_last_place(*node.operands):
                return _item_of(operands[0], f"the last of {words[0]}")
            case "index":
                return _Phrase(f"the entry for {words[1]} in {words[0]}")
            case "list":
                return _Phrase(f"[{', '.join(words)}]")
            case "object":
                return _Phrase("{" + ", ".join(map(": ".join, zip(words[::2], words[1::2], strict=True))) + "}")
            case "timestamp":
                return _Phrase(node.operands[0].text or words[0], is_time=True)
            case "duration":
                return _Phrase(_duration_in_words(node.operands[0].text) or words[0])
            case "dyn":
                return operands[0]
        if node.op in ("getHours", "getMinutes", "getSeconds") and len(words) == 1 and not operands[0].is_time:
            return _Phrase(f"{words[0]} in whole {node.op.removeprefix('get').lower()}")
        subject = _bracketed(words[0], node.operands[0].op in ARITHMETIC)
        return _Phrase(" in the time zone ".join([_FUNCTIONS[node.op].format(subject), *words[1:]]))

    def _field(self, target: Node, name: str, scope: _Scope) -> _Phrase:
        parent = self.phrase(target, scope)
        if name == "args" and parent.kind == "earlier call" and parent.owner:
            return _Phrase(f"{parent.words}'s input", parent.owner)
        item = name[:-1].replace("_", " ") if name.endswith("s") and not name.endswith(_NOT_PLAIN_PLURALS) else ""
        if parent.owner is None:
            return _Phrase(f"the {name} of {parent.words}", item=item or "item")
        return _Phrase(parent.owner + name, f"{parent.owner}{name}.", item=item or "item")

    def _lookup(self, key: str | None, key_words: str, value: str, tool: str = "") -> _Phrase:
        """A short name for a `seen`, which a note after the sentence spells out."""
        meaning = f"the newest earlier result {tool and f'of {tool} '}whose {key or key_words} is {value}"
        if meaning not in self.lookups:
            name = f"the {thing_named_by(key or '') or 'record'}"
            self.lookups[meaning] = f"{name} #{len(self.lookups) + 1}" if name in self.lookups.values() else name
        name = self.lookups[meaning]
        self.notes[f"Here {name} is {meaning}."] = None
        return _Phrase(name, f"{name}'s ")

    def _bind(self, node: Node, scope: _Scope) -> _Scope:
        value = self.phrase(node.operands[0], scope)
        if len(value.words) > _LONGEST_INLINED or node.operands[0].op in ARITHMETIC:
            name = f"“{node.name}”"
            self.notes[f"Here {name} is {value.words}."] = None
            value = _Phrase(name, is_time=value.is_time, item=value.item)
        return {**scope, node.name: value}

    def _collected(self, node: Node, scope: _Scope) -> _Phrase:
        source = self.phrase(node.operands[0], scope)
        item, inner = self._item(node, source, scope)
        items = source.items or f"{source.item}s in {source.words}"
        each = "" if item == source.item else f", calling each {item}"
        if node.op == "map":
            return _Phrase(f"({self.phrase(node.operands[1], inner).words}, for each of the {items}{each})")
        kept = f"{items} (where {self.clause(node.operands[1], inner)}{each})"
        return _Phrase(f"the {kept}", item=source.item, items=kept)

    def _arithmetic(self, node: Node, scope: _Scope) -> _Phrase:
        left, right = node.operands
        one, other = self.phrase(left, scope), self.phrase(right, scope)
        first = _bracketed(one.words, left.op in ARITHMETIC and left.op != node.op)
        second = _bracketed(other.words, right.op in ARITHMETIC)
        if node.op == "-" and other.is_time:
            return _Phrase(f"the time since {second}" if left.op == "now" else f"the time from {second} to {first}")
        return _Phrase(f"{first} {_OPERATIONS[node.op]} {second}", is_time=one.is_time or other.is_time)

    def _term(self, node: Node, scope: _Scope) -> str:
        return _bracketed(self.phrase(node, scope).words, node.op in ARITHMETIC)


def _bracketed(words: str, needed: bool) -> str:
    return f"({words})" if needed else words


def _item_of(source: _Phrase, words: str) -> _Phrase:
    if source.item == "command":
        return _Phrase(words, item="word", items=f"words of {words}", kind=source.item)
    return _Phrase(words, kind=source.item)


def _is_last_place(items: Node, place: Node) -> bool:
    """Whether the index is as in `items[size(items) - 1]`."""
    if place.op != "-" or place.operands[0].op != "size" or place.operands[1].value != 1:
        return False
    one, other = ([(n.op, n.name, n.value) for n in tree.walk()] for tree in (items, place.operands[0].operands[0]))
    return one == other


def _literal(node: Node) -> _Phrase:
    if node.text is None:
        return _Phrase(json.dumps(node.value))
    looks_like_date = len(node.text) >= 10 and node.text[:4].isdigit() and node.text[4] == node.text[7] == "-"
    return _Phrase(quote(node.text), is_time=looks_like_date)


def _counted_tools(node: Node) -> list[str]:
    """The tools in `size(calls("a")) + size(calls("b"))`, and none for anything else."""
    if node.op == "+":
        left, right = map(_counted_tools, node.operands)
        return left + right if left and right else []
    if node.op == "size" and node.operands[0].op == "calls" and (tool := node.operands[0].operands[0].text):
        return [tool]
    return []


def _duration_in_words(text: str | None) -> str | None:
    try:
        nanoseconds = to_duration(Evaluation(Facts({}, History()), 0, strict=False), text)
    except UnknownError:
        return None
    exact = (
        counted(nanoseconds // UNITS[unit], name) for unit, name in _UNIT_NAMES.items() if not nanoseconds % UNITS[unit]
    )
    return next(exact, text)
