"""Fitting a transcript into a number of tokens, keeping most of what is near the fault."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from memory.episodes.transcripts import text_of
from memory.text import excerpt
from reflection.llm import BYTES_PER_TOKEN, estimate_tokens
from reflection.llm.masks import mask
from reflection.reflectors.cases import Case

LINE_TOKENS = (1200, 600, 300, 150, 80, 50)
NEAR_STEPS = 2
SPEAKERS = {"user": "user", "assistant": "agent", "tool": "result", "function": "result"}


def clip(text: str, tokens: int) -> str:
    """The text masked and cut to one line, which cannot pass for a heading. Cutting first could expose half a key."""
    size = max(tokens, 2) * BYTES_PER_TOKEN
    line = mask(excerpt(text, size + 500)).encode()
    return line.decode() if len(line) <= size else line[: size - 3].decode(errors="ignore") + "…"


def fitting(lines: Iterable[str], tokens: int) -> list[str]:
    """As many of the first lines as fit."""
    kept = []
    for line in lines:
        tokens -= estimate_tokens(line) + 1
        if tokens < 0:
            break
        kept.append(line)
    return kept


def compact_transcript(
    case: Case, *, focus: int | None, tokens: int, line_tokens: Sequence[int] = LINE_TOKENS
) -> list[str]:
    """The transcript's lines within `tokens`. Steps are shortened first, then those furthest from `focus` dropped."""
    focus = focus or len(case.messages)
    lines = transcript_lines(case)
    request = next((step for step, text in lines if text.startswith("user")), 0)
    by_need = sorted(lines, key=lambda line: (line[0] != request, abs(line[0] - focus)))[: max(tokens // 4, 0)]
    kept: list[str] = []
    for size in line_tokens:
        sizes = [min(size * (2 if abs(step - focus) <= NEAR_STEPS else 1), tokens // 4) for step, _ in by_need]
        kept = fitting(map(clip, (f"{step} {text}" for step, text in by_need), sizes), tokens)
        if len(kept) == len(by_need):
            break
    return sorted(kept, key=lambda line: int(line.split()[0].rstrip("…")))


def transcript_lines(case: Case) -> list[tuple[int, str]]:
    calls = defaultdict(list)
    for call in case.calls:
        calls[call.step].append(f"call: {call.tool} {call.args_text}")
    lines = []
    for step, message in enumerate(case.messages, 1):
        speaker = SPEAKERS.get(str(message.get("role")))
        if speaker and (text := text_of(message)):
            lines.append((step, f"{speaker}: {text}"))
        lines += [(step, call) for call in calls[step]]
    return lines
