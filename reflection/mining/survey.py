"""A first pass over the episodes, without their outcomes, for the look-ups, choices and words that recur."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memory.episodes.transcripts import text_of
from memory.search.bm25 import STOP_WORDS
from memory.tools.effects import Effects
from reflection.conditions.episodes import RatedEpisode
from reflection.conditions.field_names import identifies, is_key
from reflection.conditions.values import is_field_name, objects_in, select
from reflection.mining.call_facts import CallFacts, facts_before_calls
from reflection.mining.terms import ARGS, columns_of, fields_of

MAX_CHOICES = 8
MAX_TOOLS = 40
MAX_CONSENT_WORDS = 5
IDS_PER_KIND = 3

_CHOICE = re.compile(r"[^\W\d]+([ -][^\W\d]+){0,2}")
_KIND = re.compile(r"([A-Za-z]+[_-])+(?=[A-Za-z]*\d)")
_MESSAGE_WORD = re.compile(r"\b[a-z]{2,20}\b", re.ASCII)


@dataclass(frozen=True, slots=True)
class Reference:
    """Arguments that may point at objects. With `each`, a list, `cel` reads one of its items as `x`."""

    name: str
    cel: str
    values: list[Any]
    each: str = ""


@dataclass(frozen=True, slots=True)
class Survey:
    acting_tools: Collection[str]
    common_tools: list[str]
    single_reads: list[str]
    """Read-only tools that most episodes call only once, so that a condition can read their latest result."""
    arguments: dict[str, list[str]]
    """Each tool's argument names."""
    lookups: dict[str, list[str]]
    """For an argument's name, the keys under which its values appear in earlier results."""
    choices: set[str]
    """Fields that take one of a few words."""
    kinds: dict[str, list[str]]
    """For a field of ids, the few prefixes that sort them into kinds."""
    consent_words: list[str]


def survey(episodes: Sequence[RatedEpisode], tools: Collection[str], effects: Effects) -> Survey:
    arguments: defaultdict[str, Counter[str]] = defaultdict(Counter)
    found_under: defaultdict[str, Counter[str]] = defaultdict(Counter)
    referred: Counter[str] = Counter()
    texts: defaultdict[str, set[str]] = defaultdict(set)
    requests = []
    for episode in episodes:
        for call in episode.calls:
            arguments[call.tool].update(filter(is_field_name, call.args or {}))
        messages = set()
        for facts in facts_before_calls(episode, tools):
            for reference in references(facts):
                referred[reference.name] += 1
                found_under[reference.name].update(facts.history.objects_holding(reference.values[0]).keys())
            for name, text in _texts_in([facts.args, episode.context, *facts.history.latest_results.values()]):
                texts[name].add(text)
            messages.add(facts.user_message or "")
        requests += [message for message in messages if message]

    calls = Counter(call.tool for episode in episodes for call in episode.calls)
    callers = Counter(tool for episode in episodes for tool in {call.tool for call in episode.calls})
    by_use = sorted(callers, key=lambda tool: (-callers[tool], tool))
    common = [tool for tool in by_use if not effects.is_scratchpad(tool)][:MAX_TOOLS]
    return Survey(
        acting_tools=tools,
        common_tools=common,
        single_reads=[tool for tool in common if tool not in tools and calls[tool] < 1.5 * callers[tool]],
        arguments={tool: [name for name, _ in names.most_common(MAX_TOOLS)] for tool, names in arguments.items()},
        lookups={
            name: [key for key, count in keys.most_common(2) if is_field_name(key) and 4 * count >= referred[name]]
            for name, keys in found_under.items()
        },
        choices={name for name, values in texts.items() if _is_choice(name, values)},
        kinds={name: _kinds(values) for name, values in texts.items() if is_key(name)},
        consent_words=_consent_words(episodes, requests),
    )


def references(facts: CallFacts) -> Iterator[Reference]:
    for field in fields_of(ARGS, facts.args):
        if not isinstance(field.value, list):
            if identifies(field.name):
                yield Reference(field.name, field.cel, [field.value])
        elif columns := columns_of(field.value):
            yield from (Reference(key, select("x", key), columns[key], field.cel) for key in columns if is_key(key))
        elif field.value and identifies(field.name):
            yield Reference(field.name, "x", field.value, field.cel)


def message_words(message: str) -> set[str]:
    return set(_MESSAGE_WORD.findall(message.lower()))


def _texts_in(value: object) -> Iterator[tuple[str, str]]:
    for found in objects_in(value):
        for name, child in found.items():
            items = child if isinstance(child, list) else [child]
            yield from ((name, item) for item in items if isinstance(item, str))


def _is_choice(name: str, values: set[str]) -> bool:
    if identifies(name) or len(values) > MAX_CHOICES:
        return False
    return all(len(value) <= 30 and _CHOICE.fullmatch(value) for value in values if value)


def _kinds(ids: set[str]) -> list[str]:
    prefixes = Counter(match.group() for value in ids if (match := _KIND.match(value)))
    if not 2 <= len(prefixes) <= MAX_CHOICES:
        return []
    return sorted(prefix for prefix, count in prefixes.items() if count >= IDS_PER_KIND)


def _consent_words(episodes: Iterable[RatedEpisode], requests: list[str]) -> list[str]:
    """Words that users say before most actions, and at least twice as often there as in their messages at large."""
    everything = [text_of(message) for e in episodes for message in e.messages if message.get("role") == "user"]
    anywhere = Counter(word for message in everything for word in message_words(message))
    before_acting = Counter(word for message in requests for word in message_words(message))
    common = [word for word, count in before_acting.items() if 2 * count >= len(requests) and word not in STOP_WORDS]
    marked = [word for word in common if before_acting[word] * len(everything) >= 2 * anywhere[word] * len(requests)]
    return sorted(marked, key=lambda word: (-before_acting[word], word))[:MAX_CONSENT_WORDS]
