"""Converting the headings, bullets and clauses of plain text to Markdown. Every line keeps its number."""

import re

from markdown_it.common.html_blocks import block_names

HTML_TAG = re.compile(rf"</?(?:{'|'.join(block_names)}|a|b|br|code|em|i|span|strong|u)(?:\s[^<>]*)?/?>", re.IGNORECASE)
MARKED_HEADING = re.compile(r" {0,3}(#{1,6}\s|={3,}\s*$)")
UNDERLINE = re.compile(r"\s*(={3,}|-{3,})\s*$")
BOLD_LINE = re.compile(r"(\*\*|__)([^*_]{1,60}[^*_.:!])\1$")
TAG = re.compile(r"<(/?)([A-Za-z][\w -]{0,60})>$")
BULLET = re.compile(r"^(\s*)(?:[•◦▪‣●○■·\uf0b7]\s*|\([a-z]\)\s+|\([ivx]+\)\s+|[a-z]\)\s+)")
LIST_ITEM = re.compile(r"\s*([-*+|>]|\d+[.)])\s")
CLAUSE_NUMBER = re.compile(
    r"(?:(?i:section|article|clause|part|rule|§)\s*\d+(?:\.\d+)*[.:)]?|\d+(?:\.\d+)+\.?|\d+[.)])\s+"
)
SENTENCE_WORDS = re.compile(r"\b(is|are|must|should|shall|can|cannot|may|will|never|always|not)\b", re.IGNORECASE)
ENDINGS = (".", "!", "?", ":", ";", ",")
HEADING_WORDS = 8
# Directly above a paragraph, only a line this short is a heading and not a wrapped line.
GAPLESS_HEADING_CHARACTERS = 30


def as_markdown(lines: list[str]) -> list[str]:
    has_headings = sum(bool(MARKED_HEADING.match(line)) for line in lines) > 1
    marked = _with_fenced_front_matter(lines)
    fenced = False
    for index, line in enumerate(marked):
        text = line.strip()
        fenced ^= text.startswith(("```", "~~~"))
        if fenced or not text:
            continue
        before = marked[index - 1].strip() if index else ""
        may_start = not before or before.endswith((*ENDINGS[:5], "; or", "; and")) or before.startswith(("#", "- "))
        number = CLAUSE_NUMBER.match(text)
        if not HTML_TAG.sub("", text):
            marked[index] = ""
        elif tag := TAG.match(text):
            marked[index] = "#" if tag[1] else f"# {tag[2].replace('_', ' ')}"
        elif may_start and (bold := BOLD_LINE.match(text)):
            marked[index] = f"###### {bold[2]}"
        elif may_start and not has_headings and _is_heading(text, before, marked[index + 1 : index + 4]):
            depth = 1 + _depth(number[0]) if number else 2 if text.isupper() else 3
            marked[index] = f"{'#' * min(depth, 6)} {text}"
        elif not before and not number and _heads_a_list(text, marked[index + 1 : index + 2]):
            marked[index] = f"###### {text}"
        elif may_start and number and not LIST_ITEM.match(line) and not text[number.end()].islower():
            marked[index] = f"- {text[number.end() :]}"
        elif (bullet := BULLET.match(line)) and (may_start or ")" not in bullet[0]):
            marked[index] = f"{bullet[1] or _indent_under(marked, index)}- {line[bullet.end() :]}"
    return marked


def _with_fenced_front_matter(lines: list[str]) -> list[str]:
    if lines[0].strip() == "---" and "---" in lines[1:] and re.match(r"\w+:", lines[1]):
        end = lines.index("---", 1)
        return ["```", *lines[1:end], "```", *lines[end + 1 :]]
    return list(lines)


def _indent_under(marked: list[str], index: int) -> str:
    """The indent for a bullet that follows a clause's colon, and so belongs to that clause."""
    before = marked[index - 1] if index else ""
    return "  " if before.startswith("  - ") or (before.startswith("- ") and before.rstrip().endswith(":")) else ""


def _heads_a_list(words: str, following: list[str]) -> bool:
    """Whether it is a short line, with no closing punctuation, that stands right over a bullet."""
    is_short = words[0].isupper() and len(words.split()) <= HEADING_WORDS and not words.endswith(ENDINGS)
    return (
        is_short
        and not SENTENCE_WORDS.search(words)
        and any(BULLET.sub("- ", each).lstrip()[:2] in ("- ", "* ") for each in following)
    )


def _is_heading(text: str, before: str, following: list[str]) -> bool:
    number = CLAUSE_NUMBER.match(text)
    words = text[number.end() :] if number else text
    after = following[0].strip() if following else ""
    next_text = next((line.strip() for line in following if line.strip()), "")
    if not (before and LIST_ITEM.match(text)) and _heads_a_list(words, following[:1]):
        return True
    if not words[0].isupper() or len(words.split()) > HEADING_WORDS or "|" in words or ": " in words:
        return False
    if not next_text or UNDERLINE.match(after) or SENTENCE_WORDS.search(words) or next_text[0].islower():
        return False
    if words.isupper():
        return not words.endswith(ENDINGS[:3])
    if words.endswith(ENDINGS):
        return False
    if number:
        sibling = CLAUSE_NUMBER.match(next_text)
        in_a_list = sibling is not None and _depth(sibling[0]) <= _depth(number[0])
        return not in_a_list and not before.endswith(":") and not (after and len(words) > GAPLESS_HEADING_CHARACTERS)
    return not after or (not before and len(words) <= GAPLESS_HEADING_CHARACTERS and len(words.split()) <= 4)


def _depth(number: str) -> int:
    return len(re.findall(r"\d+", number))
