"""Getting one JSON object out of the model, in whatever form of request its endpoint takes."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from memory.text import excerpt
from reflection.llm.endpoint import Completion
from reflection.llm.errors import BusyError, InvalidReplyError, RequestError, UnsupportedError, UnusableReplyError
from reflection.llm.replies import Schema, read_reply
from reflection.llm.tokens import estimate_tokens

CUT_OFF = "the reply was cut off at its token limit"
# A shorter wait is sat out here, so that it costs a job none of its attempts.
SHORT_WAIT_SECONDS = 3
SHORT_WAITS = 2

Turns = list[dict[str, str]]

unsupported: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
"""For each endpoint and model, the parts of a request that it has rejected."""


class _FaultyReplyError(Exception):
    def __init__(self, fault: str, reply: str) -> None:
        super().__init__(fault)
        self.reply = reply


@dataclass(kw_only=True)
class Question:
    """`exchange` sends one request, and gives what its second argument reads from the completion."""

    exchange: Callable[[dict[str, Any], Callable[[Completion], dict[str, Any]]], dict[str, Any]]
    schema: Schema
    fallbacks: Mapping[str, Any] = field(default_factory=dict)
    temperature: float = 0.0
    seed: int | None = None
    without: set[str] = field(default_factory=set)

    def ask(self, turns: Turns, *, clean: Callable[[str], str] = str) -> dict[str, Any]:
        """The answer. A faulty reply is quoted back through `clean`, and asked for once more."""
        try:
            return self._put(turns, insist=False)
        except _FaultyReplyError as fault:
            turns = [
                *turns,
                {"role": "assistant", "content": clean(fault.reply)[:600] or "(nothing)"},
                {"role": "user", "content": f"That cannot be used: {fault}. Answer with the JSON object alone."},
            ]
        try:
            return self._put(turns, insist=True)
        except _FaultyReplyError as fault:
            reason = f"The model was asked twice, and {fault}."
            if str(fault) != CUT_OFF:
                raise UnusableReplyError(reason) from None
            raise RequestError(
                f"{reason} Reasoning counts towards it: raise MPR_REPLY_TOKENS (now {settings.MPR_REPLY_TOKENS:,}) "
                "or the endpoint's context length, or lower MPR_REASONING_EFFORT."
            ) from None

    def _put(self, turns: Turns, *, insist: bool) -> dict[str, Any]:
        """Send the turns, again without whatever the endpoint does not take, and again after a short wait."""
        known = unsupported[settings.OPENAI_BASE_URL, settings.MPR_MODEL]
        self.without |= known
        waits = 0
        while True:
            try:
                answer = self.exchange(self._request(turns, insist=insist), self._read)
            except UnsupportedError as error:
                self.without.update(error.args)
            except BusyError as busy:
                waits += 1
                seconds = 0.5 if busy.retry_after is None else busy.retry_after
                if waits > SHORT_WAITS or seconds > SHORT_WAIT_SECONDS:
                    raise
                time.sleep(seconds)
            else:
                known |= self.without
                return answer

    def _request(self, turns: Turns, *, insist: bool) -> dict[str, Any]:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self.without else "max_tokens": settings.MPR_REPLY_TOKENS,
            "reasoning_effort": settings.MPR_REASONING_EFFORT or None,
            "temperature": self.temperature,
            "seed": self.seed,
        }
        request = {key: each for key, each in options.items() if each is not None and key not in self.without}
        if "json_schema" not in self.without:
            form = {"name": "answer", "schema": self.schema, "strict": True}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        elif "json_object" not in self.without:
            request["response_format"] = {"type": "json_object"}

        # Some endpoints ignore `response_format`, and others enforce it without showing it to the model.
        schema = json.dumps(self.schema, ensure_ascii=False)
        first = {
            **turns[0],
            "content": f"{turns[0]['content']}\n\nAnswer with one JSON object of this schema:\n{schema}",
        }
        fits = sum(estimate_tokens(turn["content"]) for turn in [first, *turns[1:]]) <= settings.MPR_PROMPT_TOKENS
        if fits or insist or "json_schema" in self.without:
            turns = [first, *turns[1:]]
        return {"model": settings.MPR_MODEL, "messages": turns, **request}

    def _read(self, completion: Completion) -> dict[str, Any]:
        if completion.refused:
            reason = excerpt(completion.text, 300) or "its content filter stopped it."
            raise UnusableReplyError(f"The model refused: {reason}")
        try:
            return read_reply(completion.text, self.schema, self.fallbacks, cut_off=completion.cut_off)
        except InvalidReplyError as error:
            raise _FaultyReplyError(CUT_OFF if completion.cut_off else str(error), completion.text) from None
