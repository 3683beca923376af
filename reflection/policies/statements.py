"""A policy as a list of statements, each with its headings and the lines that it stands on."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.tree import SyntaxTreeNode as Node

from memory.search.bm25 import terms
from memory.text import digest_of
from reflection.policies.plain_text import CLAUSE_NUMBER, HTML_TAG, SENTENCE_WORDS, as_markdown

LISTS = ("bullet_list", "ordered_list")
SENTENCE_END = re.compile(r"(?:(?<=[.!?])|(?<=[.!?][\"'”’)]))\s+(?=[\"'“‘(`]?[^\Wa-z_])|(?<=[。！？])")
ABBREVIATION = re.compile(r"(?:\b(?i:vs|incl|approx|max|min|no|nos|mr|mrs|ms|dr|st|[a-z]\.[a-z])| [a-z](?:\. \w)?)\.$")
LABEL = re.compile(r"([A-Z][^.:!?,]{0,40}):(?:\s+|$)")
LABEL_WORDS = 5
CONDITION = re.compile(r"\b(if|when|unless|either|for|any of|all of|one of|except\w*|not|never)\b", re.IGNORECASE)
FULL_SENTENCE = re.compile(r"[.!?]$|^[A-Z]\S*( \S+){4}")
# A list that is longer than this reads better as separate statements.
JOINED_CHARACTERS = 700

Path = tuple[str, ...]


@dataclass(frozen=True)
class Statement:
    """A sentence, a table's row, a line of code, or a list with the words that lead into it."""

    text: str
    headings: Path
    labels: Path
    """The words before a colon that say what it is about, as in "Payment: ...". The outermost stands first."""
    lines: tuple[int, int]
    """The line numbers of its paragraph, list item or row, as a slice."""
    kind: str = "prose"
    """Also "item" for a bullet or a numbered clause, "row", "code" or "heading"."""
    row_name: str = ""
    """The words of its text that say what it is about: a row's first cell, or a short list's label."""

    @property
    def path(self) -> Path:
        return tuple(filter(None, [*self.headings, *self.labels, self.row_name]))

    @cached_property
    def key(self) -> str:
        """Its identity across editions: a digest of its headings and labels, a colon, and a digest of its words."""
        place = terms(" ".join([*self.headings, *self.labels]))
        return f"{digest_of(place)[:8]}:{digest_of(key_of(self.text))[:16]}"

    def line(self, depth: int | None = None) -> str:
        """The text after its labels, or after its path from `depth` on. "Gold members: Bags are free" needs both."""
        context = self.path[len(self.headings) if depth is None else depth :]
        return ": ".join([*(words for words in context if words not in (self.text, self.row_name)), self.text])


@dataclass(frozen=True)
class Policy:
    title: str
    statements: dict[str, Statement]
    """By key, in the document's order."""


@lru_cache(maxsize=4)
def read_policy(text: str) -> Policy:
    """Parse a policy. Every word that is not commented or struck out ends in a statement, its path, or the title."""
    blocks = _parse(text)
    levels = [int(block.tag[1]) for block in blocks if block.type == "heading"]
    title = _heading(blocks[0]) if blocks and blocks[0].tag == "h1" else ""
    has_title = bool(title) and all(level > 1 for level in levels[1:])
    found: list[Statement] = []
    path: list[tuple[int, str]] = []
    headings: Path = ()
    section: list[Node] = []
    for block in blocks:
        if block.type != "heading":
            section.append(block)
            continue
        found += _statements(section, headings, ())
        section = []
        if not (has_title and block is blocks[0]):
            level = int(block.tag[1])
            path = [*(outer for outer in path if outer[0] < level), (level, _heading(block))]
            headings = tuple(heading for _, heading in path if heading)
        found.append(Statement(_heading(block), headings, (), _lines(block), "heading"))
    found += _statements(section, headings, ())

    # A heading counts as a statement where it is a sentence, or has nothing under it.
    used = {words for each in found if each.kind != "heading" for words in each.path} | {title}
    statements: dict[str, Statement] = {}
    for each in found:
        is_sentence = each.text.endswith((".", "!")) or SENTENCE_WORDS.search(each.text)
        if key_of(each.text) and (each.kind != "heading" or is_sentence or each.text not in used):
            statements.setdefault(each.key, each)
    return Policy(title, statements)


def key_of(text: str) -> str:
    """The text normalised, so that wrapping, emphasis and quotation marks make no difference."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    points = [" ".join(re.findall(r"\d+(?:[.,]\d+)*|[^\W_]+|[$€£¥%<>=≤≥+]", part)) for part in re.split("[:;] ", plain)]
    # The points of a plain list may come in any order. Where they have colons of their own, order carries meaning.
    return " ".join([points[0], *sorted(points[1:])] if plain.count(": ") == 1 else points)


def _parse(text: str) -> list[Node]:
    # People indent plain text freely, so an indented block is prose and not code.
    parser = MarkdownIt("commonmark", {"maxNesting": 100})
    parser.enable(["table", "strikethrough"]).disable(["code", "html_block", "reference"])
    uncommented = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", lambda comment: "\n" * comment[0].count("\n"), text)
    # Word processors put a no-break space after a bullet or a number, where Markdown wants a plain one.
    lines = as_markdown(uncommented.replace("\N{NO-BREAK SPACE}", " ").split("\n"))
    tokens = parser.parse("\n".join(lines))
    for token in tokens:
        if token.type == "tr_open" and token.map:
            # The parser drops the cells that a row has beyond its header's.
            token.meta["cells"] = escapedSplit(lines[token.map[0]].strip().removeprefix("|"))
    return Node(tokens).children


def _heading(block: Node) -> str:
    text = _plain(block)
    number = CLAUSE_NUMBER.match(text)
    text = text[number.end() if number else 0 :].strip(" :-–—")
    return text.capitalize() if text.isupper() or (text.islower() and "_" not in text) else text


def _plain(node: Node) -> str:
    return " ".join("".join(_pieces(node)).split())


def _pieces(node: Node) -> Iterator[str]:
    if node.type == "code_inline":
        yield f"`{node.content}`"
    elif node.type in ("softbreak", "hardbreak"):
        yield " "
    elif node.type == "html_inline":
        yield " " if HTML_TAG.match(node.content) else node.content
    elif node.type == "text":
        yield node.content
    elif node.type == "fence":
        yield f"{_code(node)} "
    elif node.type != "s":
        for child in node.children:
            yield from _pieces(child)
        yield " " if node.block else ""


def _code(fence: Node) -> str:
    """A fenced block's text. Its info string counts as its first line, unless that is one word, a language's name."""
    return f"{fence.info if len(fence.info.split()) > 1 else ''}\n{fence.content}"


def _statements(blocks: Sequence[Node], headings: Path, outer_labels: Path) -> Iterator[Statement]:
    remaining = list(reversed(blocks))
    labels = outer_labels
    while remaining:
        block = remaining.pop()
        if block.type in ("paragraph", "heading"):
            text = _plain(block)
            leads_in = text.endswith(":") and remaining and remaining[-1].type in LISTS
            if label := _label(text):
                labels = outer_labels
            if label and text == f"{label}:" and not leads_in:
                # A label that stands alone is a heading for the paragraphs up to the next label.
                labels = (*labels, label)
                yield Statement(label, headings, labels, _lines(block), "heading")
            else:
                yield from _paragraph(block, remaining.pop() if leads_in else None, headings, labels)
        elif block.type == "table":
            yield from _rows(block, headings, labels)
        elif block.type == "fence":
            for number, line in enumerate(_code(block).split("\n"), _lines(block)[0]):
                yield Statement(" ".join(line.split()), headings, labels, (number, number + 1), "code")
        else:
            yield from _statements(block.children, headings, labels)


def _paragraph(block: Node, points: Node | None, headings: Path, labels: Path) -> Iterator[Statement]:
    text = _plain(block)
    lines = _lines(block)[0], _lines(points or block)[1]
    kind = "item" if block.parent and block.parent.type == "list_item" else "prose"
    if label := _label(text):
        labels, text = (*labels, label), text[len(label) + 1 :].strip()
    sentences = _sentences(text)
    lead = sentences.pop() if points and sentences else ""
    yield from (Statement(sentence, headings, labels, lines, kind) for sentence in sentences)
    if points is None:
        return

    items = [_flattened(item) for item in points.children]
    are_sentences = sum(bool(FULL_SENTENCE.search(item)) for item in items) > len(items) / 2
    if not lead:
        labels, lead = labels[:-1], f"{label}:"
    joined = f"{lead} {_joined(items)}"
    if (CONDITION.search(lead) or not are_sentences) and len(joined) <= JOINED_CHARACTERS:
        yield Statement(joined, headings, labels, lines, kind, row_name="" if text else label)
        return
    if CONDITION.search(lead) or len(lead.split()) <= LABEL_WORDS:
        labels = (*labels, lead[:-1])
    else:
        yield Statement(lead, headings, labels, lines, kind)
    yield from (replace(statement, lines=lines) for statement in _statements(points.children, headings, labels))


def _joined(items: Iterable[str]) -> str:
    return re.sub(r"[;,] (or|and);", r"; \1", "; ".join(item.rstrip(".;,") for item in items)) + "."


def _label(text: str) -> str:
    found = LABEL.match(text)
    if found is None or len(found[1].split()) > LABEL_WORDS or SENTENCE_WORDS.search(found[1]):
        return ""
    return found[1]


def _flattened(item: Node) -> str:
    parts = [_joined(map(_flattened, part.children)) if part.type in LISTS else _plain(part) for part in item.children]
    return " ".join(parts)


def _sentences(text: str) -> list[str]:
    sentences: list[str] = []
    for part in filter(None, SENTENCE_END.split(text)):
        if sentences and (ABBREVIATION.search(sentences[-1][-10:]) or _is_inside_quotes(sentences[-1])):
            sentences[-1] += f" {part}"
        else:
            sentences.append(part)
    return sentences


def _is_inside_quotes(text: str) -> bool:
    opened = len(re.findall(r"(?<![^\s(])[\"'“‘](?=\w)", text))
    closed = len(re.findall(r"(?<=\S)[\"'”’](?!\w)", text))
    return opened > closed and len(text) < JOINED_CHARACTERS


def _rows(table: Node, headings: Path, labels: Path) -> Iterator[Statement]:
    header, *rows = chain.from_iterable(part.children for part in table.children)
    names = [_plain(cell) for cell in header.children]
    if any(name and not any(_plain(row.children[column]) for row in rows) for column, name in enumerate(names)):
        yield Statement("; ".join(names), headings, labels, _lines(header))  # No row will carry that column's name.
    for row in rows:
        cells = [_plain(cell).rstrip(".") for cell in row.children]
        parts = [f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=False) if cell]
        parts += filter(None, (cell.strip(" .") for cell in row.meta["cells"][len(names) :]))
        yield Statement("; ".join(parts) + ".", headings, labels, _lines(row), "row", cells[0])


def _lines(node: Node) -> tuple[int, int]:
    assert node.map is not None
    return node.map
