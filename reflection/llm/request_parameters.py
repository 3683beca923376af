"""Requests one JSON object from the model, in whatever form of request its endpoint takes."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from memory.text import excerpt
from reflection.llm.errors import BusyError, InvalidReplyError, RequestError, UnsupportedError, UnusableReplyError
from reflection.llm.replies import Schema, read_reply
from reflection.llm.tokens import estimate_tokens
from reflection.llm.transport import Completion

CUT_OFF = "the reply was cut off at its token limit"
# A shorter wait is slept through here, so that it uses none of a job's attempts.
SHORT_WAIT_SECONDS = 3
SHORT_WAITS = 2

Turns = list[dict[str, str]]

unsupported: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
"""For each endpoint and model, the parts of a request that it has rejected."""


class _BadReplyError(Exception):
    def __init__(self, problem: str, reply: str) -> None:
        super().__init__(problem)
        self.reply = reply


@dataclass(kw_only=True)
class JsonRequest:
    """`exchange` sends one request, and gives what its second argument reads from the completion."""

    exchange: Callable[[dict[str, Any], Callable[[Completion], dict[str, Any]]], dict[str, Any]]
    schema: Schema
    fallbacks: Mapping[str, Any] = field(default_factory=dict)
    temperature: float = 0.0
    seed: int | None = None
    left_out: set[str] = field(default_factory=set)

    def ask(self, turns: Turns, *, clean: Callable[[str], str] = str) -> dict[str, Any]:
        """The answer. An invalid reply is quoted back through `clean`, and asked for once more."""
        try:
            return self._send(turns, is_retry=False)
        except _BadReplyError as error:
            turns = [
                *turns,
                {"role": "assistant", "content": clean(error.reply)[:600] or "(nothing)"},
                {"role": "user", "content": f"That cannot be used: {error}. Answer with the JSON object alone."},
            ]
        try:
            return self._send(turns, is_retry=True)
        except _BadReplyError as error:
            reason = f"The model was asked twice, and {error}."
            if str(error) != CUT_OFF:
                raise UnusableReplyError(reason) from None
            raise RequestError(
                f"{reason} Reasoning counts towards it: raise MPR_REPLY_TOKENS (now {settings.MPR_REPLY_TOKENS:,}) "
                "or the endpoint's context length, or lower MPR_REASONING_EFFORT."
            ) from None

    def _send(self, turns: Turns, *, is_retry: bool) -> dict[str, Any]:
        """Send the turns. Retry without any part that the endpoint rejects, and after a short wait if it is busy."""
        known = unsupported[settings.OPENAI_BASE_URL, settings.MPR_MODEL]
        self.left_out |= known
        waits = 0
        while True:
            try:
                answer = self.exchange(self._request(turns, is_retry=is_retry), self._read)
            except UnsupportedError as error:
                self.left_out.update(error.args)
            except BusyError as busy:
                waits += 1
                seconds = 0.5 if busy.retry_after is None else busy.retry_after
                if waits > SHORT_WAITS or seconds > SHORT_WAIT_SECONDS:
                    raise
                time.sleep(seconds)
            else:
                known |= self.left_out
                return answer

    def _request(self, turns: Turns, *, is_retry: bool) -> dict[str, Any]:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self.left_out else "max_tokens": settings.MPR_REPLY_TOKENS,
            "reasoning_effort": settings.MPR_REASONING_EFFORT or None,
            "temperature": self.temperature,
            "seed": self.seed,
        }
        request = {key: each for key, each in options.items() if each is not None and key not in self.left_out}
        if "json_schema" not in self.left_out:
            form = {"name": "answer", "schema": self.schema, "strict": True}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        elif "json_object" not in self.left_out:
            request["response_format"] = {"type": "json_object"}

        # Some endpoints ignore `response_format`, and others enforce it without showing it to the model.
        schema = json.dumps(self.schema, ensure_ascii=False)
        first = {
            **turns[0],
            "content": f"{turns[0]['content']}\n\nAnswer with one JSON object of this schema:\n{schema}",
        }
        fits = sum(estimate_tokens(turn["content"]) for turn in [first, *turns[1:]]) <= settings.MPR_PROMPT_TOKENS
        if fits or is_retry or "json_schema" in self.left_out:
            turns = [first, *turns[1:]]
        return {"model": settings.MPR_MODEL, "messages": turns, **request}

    def _read(self, completion: Completion) -> dict[str, Any]:
        if completion.refused:
            reason = excerpt(completion.text, 300) or "its content filter stopped it."
            raise UnusableReplyError(f"The model refused: {reason}")
        try:
            return read_reply(completion.text, self.schema, self.fallbacks, cut_off=completion.cut_off)
        except InvalidReplyError as error:
            raise _BadReplyError(CUT_OFF if completion.cut_off else str(error), completion.text) from None
