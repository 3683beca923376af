"""What a rule file says of one rule, whatever its format."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from governance.constraints.tool_names import checked_tools, split_tools
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.models import Project
from memory.text import digest_of

FORMAT = 1
CONSTRAINT_TEXTS = ("require", "message", "on_unknown", "on_violation")


@dataclass(kw_only=True)
class Entry:
    """One rule of a file. A part that the file leaves out is None, or absent from `spec` or `constraint`."""

    where: str
    project: str = ""
    id: int | None = None
    version: int | None = None
    tool: str | None = None
    title: str | None = None
    mode: str | None = None
    unseen_tool: bool | None = None
    spec: dict[str, str] = field(default_factory=dict)
    constraint: dict[str, Any] = field(default_factory=dict)


def stamp_of(project: Project) -> str:
    """Identifies the project whose rule ids a file holds. Its name would not: staging and production share it."""
    return f"{project.slug}@{digest_of([project.slug, int(project.created_at.timestamp())])[:8]}"


def normalized_text(name: str, text: str) -> str:
    """A part's text without the differences that an editor or a spreadsheet makes unasked."""
    # A call's name and arguments are matched as they are, so there an accent's form matters.
    composed = text if name in ("tool", "require") else unicodedata.normalize("NFC", text)
    return re.sub(r"\r\n?", "\n", composed).strip()


def tools_in(text: str) -> list[str]:
    """The names in a cell or a line: a list in JSON, or names with commas between them."""
    return checked_tools(parse_json(text) if text.lstrip().startswith("[") else split_tools(text))


def checked_examples(examples: object) -> list[Any]:
    if not isinstance(examples, list) or not all(isinstance(example, dict | str) for example in examples):
        raise RefusedError("examples must be a list, each with args and expect.")
    if any(isinstance(example, dict) and "call" in example for example in examples):
        raise RefusedError("An example in a file cannot name a recorded call. Write out its args.")
    return examples
