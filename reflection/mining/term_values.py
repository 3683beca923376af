"""The value of every term that applies to one call. A term that is left out is unknown for that call."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from reflection.conditions.field_names import identifies, is_key, name_in_words, singular, thing_keyed_by
from reflection.conditions.values import as_instant, is_number, is_selectable, literal, select
from reflection.mining.call_facts import CallFacts
from reflection.mining.relations import among_arguments, between
from reflection.mining.survey import Survey, message_words, references
from reflection.mining.terms import (
    ARGS,
    CONTEXT,
    Aspect,
    Field,
    Operand,
    Predicate,
    Source,
    TermValue,
    columns_of,
    fields_of,
)

_TAKEN_NAMES = frozenset({"args", "calls", "cel", "context", "now", "seen", "user_message", "c", "x", "y"})
_TYPE_NAMES = frozenset({"bool", "bytes", "double", "duration", "int", "list", "map", "string", "timestamp", "type"})


def term_values(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    arguments = fields_of(ARGS, facts.args)
    others = [fields_of(source, found) for source, found in _sources(facts, survey)]
    for fields in [arguments, *others]:
        for field in fields:
            yield from _read_field(field, facts, survey)
    yield from among_arguments(arguments)
    for one, other in combinations([arguments, *others], 2):
        yield from between(one, other)
    yield from _presence(facts, survey)
    yield from _kinds(facts, survey)
    if facts.call:
        yield from _lookups(facts, survey)
        yield from _order(facts, survey)
        yield from _running_totals(facts)
        yield from _consent(facts, survey)


def _sources(facts: CallFacts, survey: Survey) -> Iterator[tuple[Source, dict[str, Any]]]:
    yield CONTEXT, dict(facts.episode.context)
    looked_up = []
    for reference in references(facts):
        objects = {} if reference.each else facts.history.objects_holding(reference.values[0])
        for key in survey.lookups.get(reference.name, [])[:1]:
            if key in objects and _is_own_key(key, objects[key]):
                thing = thing_keyed_by(reference.name)
                looked_up.append(objects[key])
                yield Source(f"seen({literal(key)}, {reference.cel})", f"the {thing}'s", _alias(thing)), objects[key]
    for tool in survey.single_reads:
        result = facts.history.latest_results.get(tool)
        if isinstance(result, dict) and not any(result is found for found in looked_up):
            calls = f"calls({literal(tool)})"
            yield Source(f"{calls}[size({calls}) - 1].result", f"the latest {tool} result's", "latest"), result


def _is_own_key(key: str, found: dict[str, Any]) -> bool:
    """Whether `key` is the object's own key, taken to be `id` or its first. A ticket's `customer_id` is not."""
    return key == "id" or key == next(filter(is_key, found), key)


def _alias(thing: str) -> str:
    alias = thing.replace(" ", "_")
    return alias if is_selectable(alias) and alias not in _TAKEN_NAMES | _TYPE_NAMES else "found"


def _read_field(field: Field, facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    sources = (field.source,)
    if not isinstance(field.value, list):
        term = Operand(Aspect.CHOICE, field.cel, field.words, sources)
        yield from _read_values(term, field.name, [field.value], facts, survey)
        return

    cue = field.name if field.source is ARGS else f"number {field.name}"
    size = Operand(Aspect.AMOUNT, f"size({field.cel})", f"the number of {field.words}", sources, cue)
    yield size, (len(field.value),)
    term = Operand(Aspect.CHOICE, "x", f"each of {field.words}", sources, each=field.cel)
    yield from _read_values(term, field.name, field.value, facts, survey)
    for key, values in columns_of(field.value).items():
        column = replace(term, cel=select("x", key), words=f"the {name_in_words(key)} of {term.words}")
        yield from _read_values(column, key, values, facts, survey)
        if field.source is ARGS and not identifies(key) and all(map(is_number, values)):
            cel, words = f"sum({field.cel}.map(x, {column.cel}))", f"the total {name_in_words(key)} of {field.words}"
            yield Operand(Aspect.AMOUNT, cel, words, sources, f"total {key}"), (sum(values),)


def _read_values(term: Operand, name: str, values: list[Any], facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    if not values or identifies(name):
        return
    term = replace(term, cue=name)
    if all(map(is_number, values)):
        # The figures in a looked-up list are many and incidental, and some threshold on them always fits.
        if not term.each or term.sources == (ARGS,):
            yield replace(term, aspect=Aspect.AMOUNT), tuple(values)
    elif all(isinstance(value, bool) or (isinstance(value, str) and name in survey.choices) for value in values):
        yield term, tuple(values)
    elif now := facts.episode.now:
        ages = tuple((now - time).total_seconds() / 3600 for value in values if (time := as_instant(value)))
        if len(ages) == len(values):
            yield replace(term, aspect=Aspect.TIME), ages


def _presence(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    for name in filter(is_selectable, survey.arguments[facts.tool]):
        predicate = Predicate(Aspect.CHOICE, f"has(args.{name})", f"the {name_in_words(name)} is given", (ARGS,), name)
        yield predicate, name in facts.args


def _lookups(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    for reference in references(facts):
        for key in survey.lookups.get(reference.name, []):
            cel = f"seen({literal(key)}, {reference.cel}) != null"
            subject = f"the {name_in_words(reference.name)}"
            if reference.each:
                cel, subject = f"{reference.each}.all(x, {cel})", f"each {singular(name_in_words(reference.name))}"
            place = "in" if key == reference.name else f"as the {name_in_words(key)} of an object in"
            words = f"{subject} has appeared {place} an earlier result"
            predicate = Predicate(Aspect.LOOKUP, cel, words, cue="look up")
            yield predicate, all(key in facts.history.objects_holding(value) for value in reference.values)


def _kinds(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    for reference in references(facts):
        for prefix in survey.kinds.get(reference.name, []):
            cel, name = f"{reference.cel}.startsWith({literal(prefix)})", name_in_words(reference.name)
            count = sum(str(value).startswith(prefix) for value in reference.values)
            if reference.each:
                words = f"the number of {singular(name)}s that start with {literal(prefix)}"
                yield Operand(Aspect.AMOUNT, f"size({reference.each}.filter(x, {cel}))", words, cue=prefix), (count,)
            else:
                predicate = Predicate(Aspect.CHOICE, cel, f"the {name} starts with {literal(prefix)}", (ARGS,), prefix)
                yield predicate, count > 0
                words = f"the {name} does not start with {literal(prefix)}"
                yield replace(predicate, cel=f"!{cel}", words=words), not count


def _order(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    keys = [name for name in facts.args if is_key(name) and name in survey.arguments[facts.tool]]
    for tool in survey.common_tools:
        earlier, calls = facts.history.calls.get(tool, []), f"calls({literal(tool)})"
        # An earlier read is never at fault, so only a call that changes something can be forbidden to come first.
        may_forbid, may_require = tool in survey.acting_tools, tool != facts.tool
        only_once = "" if may_require else "only once|twice|again"
        if may_require:
            yield Predicate(Aspect.ORDER, f"size({calls}) > 0", f"{tool} has been called", cue=tool), bool(earlier)
        else:
            words = f"the number of earlier {tool} calls"
            yield Operand(Aspect.ORDER, f"size({calls})", words, cue="times"), (len(earlier),)
        if may_forbid:
            words = f"{tool} has not been called yet"
            yield Predicate(Aspect.ORDER, f"size({calls}) == 0", words, cue=only_once), not earlier
        for key in keys:
            if key not in survey.arguments.get(tool, []):
                continue
            cel = f"{calls}.exists(c, {select('c.args', key)} == {select('args', key)})"
            same = f"for the same {name_in_words(key)}"
            done = any((call.args or {}).get(key) == facts.args[key] for call in earlier)
            if may_require:
                yield Predicate(Aspect.ORDER, cel, f"{tool} has been called {same}", cue=tool), done
            if may_forbid:
                words = f"{tool} has not been called yet {same}"
                yield Predicate(Aspect.ORDER, f"!{cel}", words, cue=only_once), not done


def _running_totals(facts: CallFacts) -> Iterator[TermValue]:
    tool = facts.tool
    for name, value in facts.args.items():
        amounts: list[Any] = [value, *((call.args or {}).get(name) for call in facts.history.calls.get(tool, []))]
        if is_selectable(name) and not identifies(name) and all(map(is_number, amounts)):
            cel = f"args.{name} + sum(calls({literal(tool)}).map(c, c.args.{name}))"
            words = f"the {name_in_words(name)}, added to that of earlier {tool} calls,"
            yield Operand(Aspect.BOUND, cel, words, cue="total"), (sum(amounts),)


def _consent(facts: CallFacts, survey: Survey) -> Iterator[TermValue]:
    if facts.user_message is None:
        return
    said = message_words(facts.user_message)
    for word in survey.consent_words:
        cel = rf'user_message.matches(r"(?i)\b{word}\b")'
        words = f'the user\'s latest message says "{word}"'
        yield Predicate(Aspect.CONSENT, cel, words, cue=f"{word}|confirm|consent"), word in said
