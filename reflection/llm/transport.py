"""One request to an OpenAI-compatible endpoint, and what each way of failing means."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.conf import settings

from memory.text import excerpt, storable
from reflection.llm import masks
from reflection.llm.errors import (
    BusyError,
    CannotAskError,
    ModelUnavailableError,
    RequestError,
    UnsupportedError,
    UnusableReplyError,
)

if TYPE_CHECKING:
    from openai import OpenAI

LONGEST_RETRY_SECONDS = 3600
REPLY_CAPS = ("max_tokens", "max_completion_tokens")
OPTIONAL_PARAMETERS = (*REPLY_CAPS, "temperature", "seed")
ABOUT_CONTEXT = re.compile(r"context[ _](length|window|size|limit)|maximum context|prompt is too long")
ABOUT_FORMAT = re.compile(r"response[_ ]format|schema|grammar|json_object")
ABOUT_REASONING = re.compile(r"reasoning|think")


@dataclass(frozen=True, slots=True)
class Completion:
    """What the model wrote, and what it cost. A count that the endpoint did not give is 0."""

    text: str
    refused: bool
    cut_off: bool
    prompt_tokens: int
    reply_tokens: int


@lru_cache(maxsize=1)
def _client(url: str, key: str) -> "OpenAI":
    from openai import OpenAI

    if not url and not key:
        raise CannotAskError("MPR_MODEL needs OPENAI_API_KEY, or OPENAI_BASE_URL for an endpoint that takes no key.")
    if not (key.isascii() and key.isprintable()):
        raise CannotAskError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
    # An empty OPENAI_BASE_URL in the environment would otherwise be taken for the address.
    return OpenAI(base_url=url or "https://api.openai.com/v1", api_key=key or "none", max_retries=0)


def post(request: dict[str, Any], timeout: float) -> Completion:
    import openai

    client = _client(settings.OPENAI_BASE_URL, settings.OPENAI_API_KEY)
    try:
        response = client.chat.completions.with_raw_response.create(**request, timeout=timeout).http_response
    except openai.APITimeoutError:
        reason = f"The model did not answer within {timeout:.0f} seconds. MPR_MODEL_TIMEOUT is the most that it gets."
        raise ModelUnavailableError(reason) from None
    except openai.APIConnectionError:
        raise ModelUnavailableError("The model's endpoint cannot be reached. Check OPENAI_BASE_URL.") from None
    except openai.APIStatusError as error:
        response = error.response

    body = _object_in(response.text)
    choice = _object_in(body.get("choices"))
    if not response.is_success:
        raise _error_for(response.status_code, _details(body or response.text), response.headers, request)
    # OpenRouter has sent its 200 before the provider fails, so the real status is in the body.
    if failure := body.get("error") or choice.get("error"):
        details = _details(failure)
        status = details["code"] if details.get("code") in range(400, 600) else 502
        raise _error_for(status, details, response.headers, request)
    if not choice:
        raise BusyError("The endpoint's answer is not a chat completion. Check OPENAI_BASE_URL.")
    if choice.get("finish_reason") == "error":
        raise BusyError("The model's provider failed in the middle of the reply.")
    return _completion(choice, _object_in(body.get("usage")))


def _object_in(value: object) -> dict[str, Any]:
    """The object that a value is, holds as JSON text, or starts with as a list, as Gemini's errors do."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


def _completion(choice: dict[str, Any], usage: dict[str, Any]) -> Completion:
    message = _object_in(choice.get("message"))
    content = message.get("refusal") or message.get("content") or ""
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    prompt, reply, total = (_count(usage.get(f"{kind}_tokens")) for kind in ("prompt", "completion", "total"))
    return Completion(
        text=storable(str(content)),
        refused=bool(message.get("refusal")) or choice.get("finish_reason") == "content_filter",
        cut_off=choice.get("finish_reason") == "length",
        prompt_tokens=prompt,
        reply_tokens=max(reply, total - prompt),  # Some endpoints count reasoning in the total alone.
    )


def _count(reported: object) -> int:
    return reported if isinstance(reported, int) and 0 < reported < 2**30 else 0


def _details(failure: object) -> dict[str, Any]:
    """An error's fields. Behind OpenRouter, the provider's own are in `metadata.raw`, and say more."""
    details = _object_in(failure)
    if details.get("error") and not details.get("message"):
        return _details(details["error"])
    details = {**details, "message": str(details.get("message") or failure)}
    if raw := _object_in(details.get("metadata")).get("raw"):
        inner = _details(raw)
        return {**inner, "code": details.get("code"), "message": f"{details['message']}: {inner['message']}"}
    return details


def _error_for(status: int, details: dict[str, Any], headers: Mapping[str, str], request: dict[str, Any]) -> Exception:
    key, kinds = settings.OPENAI_API_KEY, (details.get("type"), details.get("code"))
    message = masks.mask(details["message"].replace(key, "[key]") if key else details["message"])
    reason = storable(f"The model's endpoint answered {status}: {excerpt(message, 300)}")
    retry_after = _retry_after(headers.get("Retry-After", ""))
    if "insufficient_quota" in kinds or (status == 402 and retry_after is None):
        return CannotAskError(f"{reason} Add credit to the account, and then retry.")
    if "content_filter" in kinds:
        return UnusableReplyError(reason)
    if status in (401, 403, 404):
        return CannotAskError(f"{reason} Check MPR_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY.")
    if status in (400, 413, 422, 500, 501):
        complaint = f"{details.get('param')} {message}".lower()
        if status == 413 or ABOUT_CONTEXT.search(complaint):
            # The cap is counted against the context too. Without one, the reply gets whatever room is left.
            if request.keys() & REPLY_CAPS:
                return UnsupportedError(*REPLY_CAPS)
            return RequestError(f"{reason} Lower MPR_PROMPT_TOKENS.")
        if part := _rejected_part(complaint, request):
            return UnsupportedError(part)
        if "reasoning_effort" in request and ABOUT_REASONING.search(complaint):
            return CannotAskError(f"{reason} Change or unset MPR_REASONING_EFFORT.")
    if status in (402, 408, 409, 429) or status >= 500:
        return BusyError(reason, retry_after=retry_after)
    return RequestError(reason)


def _rejected_part(complaint: str, request: dict[str, Any]) -> str:
    if ABOUT_FORMAT.search(complaint):
        return str(request.get("response_format", {}).get("type", ""))
    return next((name for name in OPTIONAL_PARAMETERS if name in request and name in complaint), "")


def _retry_after(header: str) -> float | None:
    try:
        is_date = ":" in header
        seconds = parsedate_to_datetime(header).timestamp() - time.time() if is_date else float(header)
    except ValueError:
        return None
    return min(max(0.0, seconds), LONGEST_RETRY_SECONDS)
