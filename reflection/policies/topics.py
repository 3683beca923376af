"""Placing statements without a model, by the document's structure and the tools' names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from memory.models import SPEC_FIELDS
from memory.text import excerpt
from reflection.lessons.words import words_in
from reflection.models import Passage
from reflection.policies.statements import Path, Policy, Statement
from reflection.policies.tool_mentions import ToolMatcher, meanings

# A rule much longer than this is hard to review, and crowds the others out of a search's answer.
RULE_CHARACTERS = 3500
TOPIC_TITLE_CHARACTERS = 80
# It only lets a paragraph into a rule, word for word. One that it misses is listed as unplaced.
REQUIREMENT = re.compile(r"\b(must|shall|should|may|never|always|only|cannot|do not|(has|have|needs?) to)\b", re.I)


@dataclass(eq=False)
class Topic:
    """The statements that make up one rule, and its draft."""

    tool: str
    title: str
    lines: dict[str, str] = field(default_factory=dict)
    """Its statements by key, each after the headings and labels that limit it."""
    triggers: list[str] = field(default_factory=list)
    spec: dict[str, str] | None = None
    """A model's wording."""
    warnings: list[str] = field(default_factory=list)
    before: Passage | None = None
    """The last edition's passage that it carries on."""
    old_lines: dict[str, str] = field(default_factory=dict)
    """That passage's lines."""
    is_emptied: bool = False
    """Its sentences are placed again, as if they had no rule."""

    def draft(self) -> dict[str, str]:
        """Its tool, title and spec fields. Without a model, the policy's words stand in order, a sentence to a line."""
        own = {"trigger": self.triggers, "action": [*self.lines.values()]}
        spec = self.spec or {name: "\n".join(dict.fromkeys(own.get(name, ()))) for name in SPEC_FIELDS}
        return {"tool": self.tool, "title": self.title, **spec}


@dataclass(frozen=True)
class _Placed:
    statement: Statement
    subject: str
    """The heading or label that named the tool."""
    depth: int
    """Where the rest of its path begins."""


def find_topics(policy: Policy, matcher: ToolMatcher) -> list[Topic]:
    """One topic for each tool, and one for each section on the conversation. Doubtful statements are in none."""
    statements = [each for each in policy.statements.values() if each.kind != "code"]
    by_path = _tools_by_path(statements, matcher)
    titled = _named_by_title(policy.title, statements, matcher)
    covered = {tool for tools, _ in by_path.values() for tool in tools}
    groups: dict[tuple[str, Path], list[_Placed]] = defaultdict(list)
    for headings, grouped in groupby(statements, key=lambda statement: statement.headings):
        section = list(grouped)
        for each in section:
            tools, depth = by_path[each.path]
            for tool in _narrowed(tools or titled, each, matcher):
                groups[tool, ()].append(_Placed(each, each.path[depth - 1] if depth else policy.title, depth))
        unassigned = [each for each in section if not by_path[each.path][0] and not titled]
        for tool, placed in _by_own_words(unassigned, covered, matcher):
            groups[tool, () if tool else headings].append(placed)
    # A tool of which nothing else is said gets the opening sentences that have every word of its name.
    unmentioned = [each for each in matcher.acting if each.objects and (each.name, ()) not in groups]
    for each in statements if unmentioned else ():
        words = set(meanings(each.text)) if not each.headings else set()
        for profile in unmentioned:
            if profile.words <= words:
                groups[profile.name, ()].append(_Placed(each, "", 0))
    return [
        topic
        for (tool, headings), placed in groups.items()
        for topic in _in_parts(tool, _title(tool, headings, placed, matcher), placed)
    ]


def _named_by_title(title: str, statements: Sequence[Statement], matcher: ToolMatcher) -> list[str]:
    """The tools that the title names, if no heading or opening sentence names only others, as in a "Refund policy"."""
    if not (tools := matcher.named_by_heading(title)):
        return []
    named = [matcher.named_by_heading(heading) for heading in {words for one in statements for words in one.headings}]
    named += [matcher.named_by_sentence(each.text) for each in statements if not each.headings]
    return [] if any(others and set(tools).isdisjoint(others) for others in named) else tools


def _tools_by_path(statements: Sequence[Statement], matcher: ToolMatcher) -> dict[Path, tuple[list[str], int]]:
    """For each path, the tools that it names, and the depth of the heading or label that names them."""
    # A line such as "Tool: check_room" speaks for its section.
    declared: dict[Path, list[str]] = defaultdict(list)
    for each in statements:
        if each.headings and (name := each.text.strip("`.()")) in matcher.profiles:
            declared[each.headings].append(name)
    by_path = {
        path: (declared[headings], len(headings)) if headings in declared else _named_by_path(path, matcher)
        for path, headings in {each.path: each.headings for each in statements}.items()
    }
    # What a section says before its parts holds for the tools of those parts too.
    below: dict[Path, list[str]] = defaultdict(list)
    for path, (tools, _) in by_path.items():
        for depth in range(1, len(path)):
            below[path[:depth]] += tools
    return {path: (tools and [*dict.fromkeys(tools + below[path])], depth) for path, (tools, depth) in by_path.items()}


def _named_by_path(path: Path, matcher: ToolMatcher) -> tuple[list[str], int]:
    tools: list[str] = []
    depth = 0
    for index, heading in enumerate(path, 1):
        if len(heading) > TOPIC_TITLE_CHARACTERS or not (inner := matcher.named_by_heading(heading, tools)):
            continue
        # "Refund:" under "Cancellations" says how a cancellation ends. It does not change the subject.
        if not tools or set(inner) <= set(tools) or len(meanings(heading)) > 1:
            tools, depth = inner, index
    return tools, depth


def _narrowed(tools: list[str], statement: Statement, matcher: ToolMatcher) -> list[str]:
    """Of a heading's tools, those that the statement names: under "Returns and exchanges", perhaps exchanges alone."""
    if len(tools) < 2:
        return tools
    verbs = {matcher.profiles[tool].verb for tool in tools}
    named = matcher.named_by_sentence(statement.text) if len(verbs) > 1 else matcher.spelled_in(statement.text)
    return [tool for tool in tools if tool in named] or tools


def _by_own_words(
    section: Sequence[Statement], covered: set[str], matcher: ToolMatcher
) -> Iterator[tuple[str, _Placed]]:
    """Place a section whose headings name no tool. A paragraph is placed whole, or not at all."""
    named = {each: matcher.named_by_sentence(each.text) for each in section}
    paragraphs = [list(grouped) for _, grouped in groupby(section, key=lambda statement: statement.lines)]
    binding = [paragraph for paragraph in paragraphs if _states_a_rule(paragraph, named, matcher)]
    votes = Counter(tool for paragraph in binding for each in paragraph for tool in named[each] if tool not in covered)
    depth = len(section[0].headings) if section else 0
    heading = section[0].headings[-1] if depth else ""

    leaders = [tool for tool, count in votes.items() if count > len(section) / 2]
    if len(votes) == 1 and votes.total() >= max(2, len(section) / 4):
        leaders = list(votes)
    if heading and len(leaders) == 1:
        for each in section:
            yield leaders[0], _Placed(each, heading, depth)
            if len(named[each]) == 1 and named[each] != leaders:
                yield named[each][0], _Placed(each, "", depth - 1)
        return
    for paragraph in binding:
        sole = {tool for each in paragraph for tool in named[each]}
        # In a bullet, a later sentence may name the tool for those before it. Prose only runs forwards.
        tools = list(sole) if len(sole) == 1 and paragraph[0].kind == "item" else []
        for each in paragraph:
            tools = named[each] or tools
            if len(tools) == 1:
                yield tools[0], _Placed(each, "", max(depth - 1, 0))
            else:
                yield "", _Placed(each, "", depth)


def _states_a_rule(paragraph: Sequence[Statement], named: dict[Statement, list[str]], matcher: ToolMatcher) -> bool:
    """Whether a paragraph is a listed clause or a requirement, or has a tool's exact name, or a figure for one tool."""
    text = " ".join(each.line() for each in paragraph)
    if paragraph[0].headings and not matcher.is_known:
        return True  # Any section may be a tool's.
    if paragraph[0].kind == "item" or REQUIREMENT.search(text) or matcher.spelled_in(text):
        return True
    return len({tool for each in paragraph for tool in named[each]}) == 1 and any(map(str.isdigit, text))


def _title(tool: str, headings: Path, placed: Sequence[_Placed], matcher: ToolMatcher) -> str:
    if not tool:
        return ": ".join(headings[-2:]) or "General instructions"
    subjects = [subject for subject in dict.fromkeys(each.subject for each in placed) if subject]
    own = [subject for subject in subjects if matcher.named_by_heading(subject) == [tool]]
    fitting = own or [subject for subject in subjects if len(subjects) == 1 and not matcher.named_by_heading(subject)]
    return fitting[0] if len(fitting) == 1 else " ".join(words_in(tool)).capitalize() or tool


def _in_parts(tool: str, title: str, placed: Sequence[_Placed]) -> list[Topic]:
    parts: list[Topic] = []
    room = 0
    for each in sorted(placed, key=lambda each: each.statement.lines):
        line = each.statement.line(each.depth)
        if len(line) > room:
            suffix = f", part {len(parts) + 1}" if parts else ""
            parts.append(Topic(tool, excerpt(title, TOPIC_TITLE_CHARACTERS) + suffix))
            room = RULE_CHARACTERS
        parts[-1].lines[each.statement.key] = line
        parts[-1].triggers += [] if each.subject in ("", title) else [each.subject]
        room -= len(line)
    return parts
