"""A transcript as a page shows it: each call with its result, long text folded, and marks in their places."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memory.episodes.records import Call, Message
from memory.episodes.transcripts import as_text, calls_in, text_of
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.models import ToolCall
from memory.text import excerpt

STEPS_PER_PAGE = 200
SHOWN_CHARACTERS = 20_000
FOLD_DATA_OVER = 400
FOLD_ARGUMENTS_OVER = 800
FOLD_WORDS_OVER = 2000
SPEAKERS = {
    "system": ("system", "System"),
    "developer": ("system", "Developer"),
    "user": ("user", "User"),
    "assistant": ("assistant", "Agent"),
}


@dataclass(frozen=True)
class Excerpt:
    """Text to show. `length` is its length before it was cut to `SHOWN_CHARACTERS`."""

    text: str
    length: int
    folded: bool
    preview: str

    @property
    def is_cut(self) -> bool:
        return self.length > SHOWN_CHARACTERS


@dataclass
class ShownCall:
    call: ToolCall | Call
    args: Excerpt
    result: Excerpt | None
    symptoms: list[Any] = field(default_factory=list)
    decisions: list[Any] = field(default_factory=list)


@dataclass
class Step:
    number: int
    kind: str
    speaker: str
    words: Excerpt
    calls: list[ShownCall]
    others_calls: list[str]
    """Calls that the user made. They are not the agent's, and are not indexed."""
    feedback: list[Any] = field(default_factory=list)
    retrieved: list[Any] = field(default_factory=list)


def data_excerpt(text: str, fold_over: int = FOLD_DATA_OVER) -> Excerpt:
    """Arguments or a result. JSON is spaced so that it can wrap; if long, it is indented and folded."""
    folded = len(text) > fold_over
    shown = text[:SHOWN_CHARACTERS]
    if len(text) <= SHOWN_CHARACTERS and text.lstrip().startswith(("{", "[")):
        with suppress(RefusedError):
            shown = json.dumps(parse_json(text), indent=2 if folded else None, ensure_ascii=False)
    return Excerpt(shown, len(text), folded, excerpt(text, 160))


def shown_call(call: ToolCall | Call) -> ShownCall:
    result = None if call.result_text is None else data_excerpt(call.result_text)
    return ShownCall(call, data_excerpt(call.args_text, FOLD_ARGUMENTS_OVER), result)


def steps_of(messages: Sequence[Message], calls: Iterable[ToolCall | Call], numbers: range) -> list[Step]:
    """The steps with these numbers. A tool result is shown under its call, and not as a step of its own."""
    calls_at = defaultdict(list)
    for call in calls:
        if call.step in numbers:
            calls_at[call.step].append(shown_call(call))
    paired = {shown.call.result_step for step in calls_at.values() for shown in step} - calls_at.keys()
    return [_step(number, messages[number - 1], calls_at[number]) for number in numbers if number not in paired]


def _step(number: int, message: Message, calls: list[ShownCall]) -> Step:
    role, text = str(message.get("role")), text_of(message)
    kind, speaker = SPEAKERS.get(role, ("tool-result", "Tool result" if role in ("tool", "function") else role))
    if kind == "tool-result":
        words = data_excerpt(text)
    else:
        folded = len(text) > (FOLD_DATA_OVER if kind == "system" else FOLD_WORDS_OVER)
        words = Excerpt(text[:SHOWN_CHARACTERS].strip(), len(text), folded, excerpt(text, 160))
    others = [] if calls else [excerpt(f"{tool} {as_text(args)}", 400) for _, tool, args in calls_in(message)]
    return Step(number, kind, speaker, words, calls, others)
