"""What the proxy and the hook share: how long they wait for a person, and how a long episode is made to fit."""

import os
from typing import Any

from mpr_client._checks.hold_requests import LONGEST_WAIT
from mpr_client._recording.transcript import Recording
from mpr_client._uploads.outbox import EPISODE_BYTES

DEFAULT_WAIT_SECONDS = 20
CUT = " [cut to fit the limit on an episode]"


def wait_seconds() -> float:
    """How long a held call waits for its answer. Raises ValueError for a bad setting."""
    text = os.environ.get("MPR_WAIT_SECONDS", "").strip() or str(DEFAULT_WAIT_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or float(text) > LONGEST_WAIT:
        raise ValueError(f"MPR_WAIT_SECONDS must be a number from 0 to {LONGEST_WAIT}, not {text!r}.")
    return float(text)


def fit_to_upload(recording: Recording) -> None:
    """Cut the longest texts until the episode is within the server's limit."""
    room = EPISODE_BYTES - len("[]")
    if len(recording.to_json()) <= room:
        return
    calls = [call for message in recording.messages for call in message.get("tool_calls", ())]
    texts = [message["content"] or "" for message in recording.messages] + [call.arguments_text() for call in calls]
    longest = max(map(len, texts), default=0)
    while longest > len(CUT) and len(recording.to_json()) > room:
        longest //= 2
        for message in recording.messages:
            message["content"] = _cut(message["content"], longest)
        for call in calls:
            call.args, call.given = _cut(call.args, longest), _cut(call.given, longest)


def _cut(value: Any, length: int) -> Any:
    """Arguments keep their structure, so that a backtest can still read the short ones."""
    if isinstance(value, dict):
        return {key: _cut(item, length) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, length) for item in value]
    return value[:length] + CUT if isinstance(value, str) and len(value) > length + len(CUT) else value
