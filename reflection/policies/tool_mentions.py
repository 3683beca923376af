"""Which tools a heading or a sentence names. A tool is known by its verb and by what it acts on."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memory.models import Tool
from memory.search.bm25 import terms
from memory.tools.effects import effect_of
from memory.tools.names import READING_VERBS, without_namespace

SYNONYMS = [
    "update modify modification change edit amend adjust alter set",
    "create add new open make",
    "delete deletion remove removal erase",
    "send issue give offer grant apply",
    "transfer escalate",
    "user customer client",
]
# "Important" heads many a paragraph, and has the stem of `import_contacts`.
FALSE_STEMS = re.compile(r"\bimportant\w*", re.IGNORECASE)
_CANONICAL = {term: terms(group)[0] for group in SYNONYMS for term in terms(group)}


def meanings(text: str) -> list[str]:
    """The text's stems, with one stem standing for all its synonyms."""
    return [_CANONICAL.get(term, term) for term in terms(FALSE_STEMS.sub("", text))]


LOOKUPS = frozenset(meanings(" ".join(READING_VERBS)))
# These say too little to name a tool without what it acts on.
WEAK_VERBS = LOOKUPS.union(meanings("update create delete send process handle run execute submit place request start"))
KNOWN_VERBS = WEAK_VERBS | set(meanings("cancel close approve reject transfer reset assign block unlock"))
PARTIES = frozenset(meanings("user agent"))
CALLED_BY_NAME = re.compile(
    r"\b(?:[Cc]all(?:s|ing)?(?: to)?|[Uu]se|[Uu]sing|with|tool)(?: the)? `?([a-z]+(?:_[a-z0-9]+)+)"
)


@dataclass(frozen=True)
class Profile:
    name: str
    verb: str
    objects: frozenset[str]
    arguments: frozenset[str]
    details: frozenset[str]
    """The words of its description's first sentence, and of its arguments."""
    phrase: str
    """Its objects as its name has them, where there are several: the "damage fee" of `calculate_damage_fee`."""
    read_only: bool

    @property
    def words(self) -> frozenset[str]:
        return self.objects | {self.verb}


class ToolMatcher:
    def __init__(self, tools: Sequence[Tool], policy: str = "") -> None:
        """In a project that knows no tools yet, those that `policy` says to call are used instead."""
        self.is_known = bool(tools)
        tools = tools or _tools_called_in(policy)
        self.profiles = {tool.name: _profile(tool) for tool in sorted(tools, key=lambda tool: tool.name)}
        self.acting = [profile for profile in self.profiles.values() if not profile.read_only]
        self._owners = Counter(word for profile in self.profiles.values() for word in profile.words)
        self._takers = Counter(word for profile in self.profiles.values() for word in profile.arguments)
        # Beside `cancel_booking`, the "book" of `book_room` says as little as "update" does.
        self._weak_verbs = WEAK_VERBS.union(*(profile.objects for profile in self.profiles.values()))

    def spelled_in(self, text: str) -> list[str]:
        """The tools whose exact names are in the text. A name that is an ordinary word must be marked as a tool's."""
        names = {name.rstrip(".-") for name in re.findall(r"[\w.-]+", text)}
        marked = {"".join(found) for found in re.findall(r"`([\w.-]+)|(?<![\w.-])([\w.-]+)(?: tool\b|\()", text)}
        return [name for name in self.profiles if name in (marked if name.isalpha() and name.islower() else names)]

    def named_by_heading(self, heading: str, within: Sequence[str] = ()) -> list[str]:
        """The tools that a heading or a label is about. `within` an outer heading's tools, an object will do."""
        if spelled := self.spelled_in(heading):
            return spelled
        parts = [set(meanings(part)) for part in re.split(r",|&|/|\b(?:and|or)\b", heading, flags=re.IGNORECASE)]
        # In "Cancel or change an order", the object of the last verb is that of the first too.
        parts = [part | (parts[-1] - KNOWN_VERBS) if part <= KNOWN_VERBS else part for part in parts if part]
        found = [name for words in parts for name in self._by_verb(words)]
        if within:
            return _distinct(found or [name for words in parts for name in self._by_object(words, within)])
        return _distinct(name for words in parts for name in self._by_verb(words) or self._by_subject(words))

    def named_by_sentence(self, text: str) -> list[str]:
        """The tools that a sentence names: exactly, or by verb and object, or else by object alone."""
        spelled, words = self.spelled_in(text), meanings(text)
        return (
            [name for name in spelled if not self.profiles[name].read_only]
            or self._by_verb(set(words))
            or spelled
            or self._by_noun(set(words[:1]))
            or self._by_object_phrase(words)
        )

    def _by_object_phrase(self, words: list[str]) -> list[str]:
        """The tools named by their object phrase, or by their object and an argument that no other tool takes."""
        said, text = set(words), f" {' '.join(words)} "
        own = {word for word in said if self._takers[word] == 1}

        def is_named(profile: Profile) -> bool:
            by_object = profile.objects and profile.objects <= said and (profile.arguments - profile.words) & own
            return bool((profile.phrase and f" {profile.phrase} " in text) or (by_object and not profile.read_only))

        return [profile.name for profile in self.profiles.values() if is_named(profile)]

    def _by_noun(self, words: set[str]) -> list[str]:
        own = {word for word in words - PARTIES if self._owners[word] == 1}
        return [
            profile.name
            for profile in self.acting
            if (profile.objects & own if profile.verb in WEAK_VERBS else profile.verb in words)
        ]

    def _by_verb(self, words: set[str]) -> list[str]:
        matched = [
            (profile, profile.objects & words)
            for profile in self.acting
            if profile.verb in words and (profile.verb not in self._weak_verbs or _has_object(profile, words))
        ]
        return [
            profile.name
            for profile, objects in matched
            if not any(other.verb == profile.verb and objects < more for other, more in matched)
        ]

    def _by_object(self, words: set[str], within: Sequence[str]) -> list[str]:
        profiles = [self.profiles[name] for name in within]
        common = frozenset.intersection(*(profile.words for profile in profiles))
        return [profile.name for profile in profiles if (profile.objects - common) & words]

    def _by_subject(self, words: set[str]) -> list[str]:
        """The tools for a heading with no verb: "Vouchers", "Web search", or words in only one tool's description."""
        exact = [profile.name for profile in self.profiles.values() if profile.words <= words]
        described = [profile for profile in self.profiles.values() if words <= profile.words | profile.details]
        only = [profile.name for profile in described if not profile.read_only] if len(described) == 1 else []
        return exact or self._by_noun(words) or (only if not words <= PARTIES else [])


def _tools_called_in(text: str) -> list[Tool]:
    return [Tool(name=name) for name in _distinct(CALLED_BY_NAME.findall(text)) if _starts_with_verb(name, text)]


def _starts_with_verb(name: str, text: str) -> bool:
    return (meanings(name) or [""])[0] in KNOWN_VERBS or bool(re.search(rf"[Cc]all\w*( to| the)? `?{name}\b", text))


def _profile(tool: Tool) -> Profile:
    words = meanings(without_namespace(tool.name)) or [tool.name]
    namespace = set(meanings(tool.name)) - set(words)
    verb = next((word for word in words if word in KNOWN_VERBS), words[0])
    read_only = effect_of(tool).read_only
    if verb in LOOKUPS and words[-1] == verb and not read_only:
        verb = words[0]  # The last word of `deposit_check` or `share_list` is its object.
    details = meanings(" ".join([tool.description.split(". ")[0][:200], *tool.argument_fields]))
    objects = set(words) - {verb} or namespace
    phrase = " ".join(word for word in words if word != verb) if len(set(words) - PARTIES - {verb}) > 1 else ""
    arguments = frozenset(meanings(" ".join(tool.argument_fields)))
    return Profile(tool.name, verb, frozenset(objects), arguments, frozenset(details), phrase, read_only)


def _has_object(profile: Profile, words: set[str]) -> bool:
    return not profile.objects or bool((profile.objects - PARTIES or profile.objects) & words)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
