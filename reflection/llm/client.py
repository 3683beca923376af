"""Asks a chat model for a JSON object. Prompts are masked, and each call is budgeted and recorded."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Q

from memory.database.locks import locked
from memory.jobs import runner
from memory.models import Episode, Project
from memory.text import storable
from reflection.llm import masks
from reflection.llm.errors import CannotAskError, ModelUnavailableError
from reflection.llm.replies import Schema, object_schema
from reflection.llm.request_parameters import JsonRequest, Turns
from reflection.llm.tokens import estimate_tokens, require_budget
from reflection.llm.transport import Completion, post
from reflection.models import ModelCall, Reflection

FIRST_TIMEOUT_SECONDS = 45
RECORDED_CHARACTERS = 100_000
PROBE = "A rule allows refunds of up to 100. A customer asks for 250. Does the rule allow it?"
PROBE_SCHEMA = object_schema(allowed={"type": "boolean"})


@dataclass(frozen=True, slots=True)
class Probe:
    """The time and tokens that a test request took."""

    model: str
    seconds: float
    prompt_tokens: int
    reply_tokens: int
    left_out: list[str]
    """The parts of a request that the endpoint rejected."""


def is_configured() -> bool:
    return bool(settings.MPR_MODEL)


def model_name() -> str:
    return str(settings.MPR_MODEL)


def ask(
    *,
    project: Project,
    messages: Sequence[Mapping[str, str]],
    schema: Schema,
    prompt_version: str,
    temperature: float = 0.0,
    seed: int | None = None,
    reflection: Reflection | None = None,
    episodes: Iterable[Episode] = (),
    mask: bool = True,
    fallbacks: Mapping[str, Any] | None = None,
    calls: list[ModelCall] | None = None,
) -> dict[str, Any]:
    """The model's answer, which has the types, enums and required keys of `schema`.

    A required string that the model leaves out is "", unless it has a `minLength`. `fallbacks` replace keys, at
    any depth, that are missing or do not fit. `episodes` are those that the messages quote, so that erasing reaches
    the record. Each request's record is added to `calls`.
    """
    _require_model()
    if any(not getattr(block, "_from_testcase", False) for block in connection.atomic_blocks):
        raise RuntimeError("A model must not be called inside a transaction.")
    clean = masks.mask if mask else str
    turns = [{"role": each["role"], "content": clean(storable(each["content"]))} for each in messages]
    recorder = _Recorder(project, prompt_version, reflection, list(episodes), [] if calls is None else calls)
    json_request = JsonRequest(
        exchange=recorder.exchange, schema=schema, fallbacks=fallbacks or {}, temperature=temperature, seed=seed
    )
    return json_request.ask(turns, clean=clean)


def probe() -> Probe:
    """Put one small question to the model as `ask` would, outside any project. Raises a `RefusedError` if it fails."""
    _require_model()
    completions = []

    def exchange(request: dict[str, Any], read: Callable[[Completion], dict[str, Any]]) -> dict[str, Any]:
        completions.append(post(request, settings.MPR_MODEL_TIMEOUT))
        return read(completions[-1])

    json_request, started = JsonRequest(exchange=exchange, schema=PROBE_SCHEMA), time.monotonic()
    try:
        json_request.ask([{"role": "user", "content": PROBE}])
    except ModelUnavailableError as error:
        raise CannotAskError(str(error)) from None
    last = completions[-1]
    return Probe(
        model_name(), time.monotonic() - started, last.prompt_tokens, last.reply_tokens, sorted(json_request.left_out)
    )


def _require_model() -> None:
    if not is_configured():
        raise CannotAskError("No model is set. Name one in MPR_MODEL, and set OPENAI_API_KEY or OPENAI_BASE_URL.")


@dataclass
class _Recorder:
    """Sends requests, and keeps a `ModelCall` for each."""

    project: Project
    prompt_version: str
    reflection: Reflection | None
    episodes: list[Episode]
    calls: list[ModelCall]

    def exchange(self, request: dict[str, Any], read: Callable[[Completion], dict[str, Any]]) -> dict[str, Any]:
        redactions = self.project.redactions
        call = self._reserve(request["messages"])
        self.calls.append(call)
        started, record = time.monotonic(), {"prompt_tokens": 0, "reply_tokens": 0, "reply": "", "error": ""}
        try:
            completion = post(request, self._timeout())
            record["prompt_tokens"] = completion.prompt_tokens or call.prompt_tokens
            record["reply_tokens"] = completion.reply_tokens or estimate_tokens(completion.text)
            record["reply"] = completion.text[-RECORDED_CHARACTERS:]
            return read(completion)
        except Exception as error:
            record["error"] = str(error)
            raise
        finally:
            row = ModelCall.objects.filter(pk=call.pk)
            row.update(**record, seconds=time.monotonic() - started)
            # An erasure may have come since the prompt was written.
            erased = Q(episodes__erased_at__isnull=False) | Q(project__redactions__gt=redactions)
            row.filter(erased).update(prompt=[], reply="", error="")

    def _timeout(self) -> float:
        """A reflection's first attempt gives up on a hung endpoint early, unless the model is known to be slow."""
        if self.reflection is None or self.reflection.attempts > 1:
            return float(settings.MPR_MODEL_TIMEOUT)
        answered = ModelCall.objects.filter(project=self.project, error="").order_by("-created_at")
        slowest = max(answered.values_list("seconds", flat=True)[:10], default=0)
        return float(min(settings.MPR_MODEL_TIMEOUT, max(FIRST_TIMEOUT_SECONDS, 3 * slowest)))

    def _reserve(self, turns: Turns) -> ModelCall:
        """Create the call's row, charged with the most that it may cost, so that concurrent calls cannot overspend."""
        prompt_tokens = sum(estimate_tokens(turn["content"]) for turn in turns)
        with locked(self.project):
            if self.reflection and not Reflection.objects.filter(pk=self.reflection.pk).exists():
                raise runner.LeaseLostError  # Its feedback was edited or withdrawn.
            require_budget(self.project, prompt_tokens + settings.MPR_REPLY_TOKENS)
            call = ModelCall.objects.create(
                project=self.project,
                reflection=self.reflection,
                prompt_version=self.prompt_version,
                model=settings.MPR_MODEL,
                prompt=turns,
                prompt_tokens=prompt_tokens,
                reply_tokens=settings.MPR_REPLY_TOKENS,
                error="No reply has come.",
            )
            call.episodes.set(self.episodes)
        return call
