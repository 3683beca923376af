"""A person's words as a rule's title and spec, with nothing inferred from them."""

from memory.limits import TEXT_CHARACTERS
from memory.models import SPEC_FIELDS, RuleContent
from memory.models.rules import CORRECTION
from memory.text import excerpt

DRAFT_TITLE_CHARACTERS = 120
QUOTED = "Feedback on a past episode, not yet worded as a rule:"

Words = tuple[str, dict[str, str]]


def worded(next_time: str, revised: RuleContent | None = None) -> Words:
    """A title and spec with the instruction as ACTION. On a revised rule it is appended, and replaces nothing."""
    if revised:
        return revised.title, _with_line(revised.spec, "action", f"{CORRECTION} {next_time}")
    return _title(next_time), _with_line({}, "action", next_time)


def quoted(comment: str, revised: RuleContent | None = None) -> Words:
    """A title and spec that quote the comment in KEY INSIGHT, where it is no instruction."""
    line = f"{QUOTED} “{comment}”"
    if revised:
        return revised.title, _with_line(revised.spec, "key_insight", line)
    return f"“{_title(comment)}”", _with_line({}, "key_insight", line)


def _title(text: str) -> str:
    title = excerpt(text, DRAFT_TITLE_CHARACTERS)
    return title.removesuffix(".") or title


def _with_line(spec: dict[str, str], name: str, line: str) -> dict[str, str]:
    """The spec with the line appended to a field, or to the emptiest field if that one is full."""
    fields = dict.fromkeys(SPEC_FIELDS, "") | spec
    if fields[name] and len(fields[name]) + len(line) >= TEXT_CHARACTERS:
        name = min(reversed(fields), key=lambda each: len(fields[each]))
    return fields | {name: f"{fields[name]}\n{line}".strip()[:TEXT_CHARACTERS]}
