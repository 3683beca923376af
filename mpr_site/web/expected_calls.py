"""An episode's expected calls, compared with the calls that it made."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memory.episodes.symptoms import Kind, differing, extra_calls, match_calls
from memory.episodes.transcripts import as_text
from memory.models import ToolCall
from memory.text import excerpt
from memory.tools.effects import Effects
from mpr_site.web.diffs import Piece, word_diff

VALUE_CHARACTERS = 800


@dataclass(frozen=True)
class Pairing:
    """`symptom` is empty for a call that was made as expected. A difference is an argument's name and its diff."""

    tool: str
    symptom: str
    step: int | None
    args_text: str
    differences: Sequence[tuple[str, list[Piece]]] = ()


def pair_calls(expected_calls: Sequence[dict[str, Any]], calls: Sequence[ToolCall], effects: Effects) -> list[Pairing]:
    """One line for each expected call, then one for each unexpected call, in agreement with the symptoms."""
    matches = match_calls(calls, expected_calls)
    pairings = []
    for expected, call in zip(expected_calls, matches, strict=True):
        tool, text = expected["tool"], as_text(expected["args"])
        if call is None:
            pairings.append(Pairing(tool, Kind.MISSING_CALL, None, text))
        elif call.args == expected["args"]:
            pairings.append(Pairing(tool, "", call.step, text))
        else:
            pairings.append(
                Pairing(tool, Kind.WRONG_ARGUMENTS, call.step, text, _differences(expected["args"], call.args))
            )
    extras = extra_calls(calls, matches, effects)
    return pairings + [Pairing(call.tool, Kind.EXTRA_CALL, call.step, call.args_text) for call in extras]


def _differences(expected: dict[str, Any] | None, actual: dict[str, Any] | None) -> list[tuple[str, list[Piece]]]:
    expected, actual = expected or {}, actual or {}
    return [(name, word_diff(_shown(expected, name), _shown(actual, name))) for name in differing(actual, expected)]


def _shown(args: dict[str, Any], name: str) -> str:
    """As JSON, so that "5" and 5 look as different as they are."""
    return excerpt(json.dumps(args[name], ensure_ascii=False), VALUE_CHARACTERS) if name in args else "(absent)"
