"""Parses a tool's result: finds the data inside a protocol's or a framework's envelope, and whether it failed."""

import json
import re
from collections.abc import Callable, Sequence, Set
from typing import Any

from .json_values import MAX_NESTING, is_too_deep, to_json_text
from .python_text import parse_python
from .usage import Usage

_TEXT_BLOCKS = ("text", "input_text", "output_text", "text-plain", "refusal")
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
_ATTACHMENTS = (
    *("image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file", "document"),
    *("blob", "uri", "resource", "resource_link", "search_result", "tool_reference"),
)
_PAYLOAD_KEYS = ("source", "data", "image_url", "file_id", "file_data", "file_url", "base64")
_BLOCK_KEYS = frozenset(
    {"type", "text", "id", "index", "annotations", "meta", "_meta", "extras", "cache_control", "citations", "signature"}
    | {"mimeType", "mime_type", "detail", "filename", "name", "title", "description", "size", "icons", "context"}
    | {"content", "url", *_PAYLOAD_KEYS, *_ATTACHMENTS, *_REASONING_BLOCKS}
)
_TEXT_BLOCK_KEYS = frozenset({"type", "text", "annotations", "meta", "_meta"})
_MCP_KEYS = ("structuredContent", "structured_content", "isError", "is_error")
_MCP_SPELLINGS = dict(zip(_MCP_KEYS, ("structured_content", "structuredContent", "is_error", "isError"), strict=True))
_GEMINI_KEYS = ("functionResponse", "function_response")
_WRAPPER_KEYS = frozenset({"type", "content", "error", "result", "output", *_MCP_KEYS, *_GEMINI_KEYS})
_VERCEL_TYPES = ("text", "json", "content", "error-text", "error-json")

# After the convention of "Error", these are what the OpenAI Agents SDK answers for a call that it could not carry out.
_FAILURE = re.compile(
    r"\ufeff?(?:Error"
    r"|An error occurred while (?:running the tool|parsing tool arguments)\."
    r"|Tool '[^']*' (?:timed out after \S+ seconds|not found)\.\Z"
    r"|Tool execution was not approved\.\Z"
    r"|Multiple handoffs detected, ignoring this one\.\Z)"
)
_SPACE = re.compile(r"\s*")
_decode_prefix = json.JSONDecoder().raw_decode


class ParsedResult:
    """`value` is what a constraint reads. `beside` is data that came with it, which `seen` searches too."""

    __slots__ = ("_given", "_may_be_wrapped", "_plain", "beside", "failed", "value")

    def __init__(self, result: Any) -> None:
        """`result` is text, or a JSON value. Either reads as its JSON text would."""
        self.failed = False
        self.beside: list[Any] = []
        self._given = result
        self._plain: Any = None
        self._may_be_wrapped = False
        self.value = self._unwrap(result, MAX_NESTING)

    @property
    def envelope(self) -> Any:
        """The result as plain JSON, with nothing taken off. It is None where no wrapping was found."""
        return self._as_plain() if self._may_be_wrapped else None

    def _as_plain(self) -> Any:
        if self._plain is None:
            self._plain = _as_plain_json(self._given)
        return self._plain

    def envelope_has(self, fields: Set[str]) -> bool:
        envelope = self.envelope
        return type(envelope) is dict and any(
            name in envelope or _MCP_SPELLINGS.get(name) in envelope for name in fields
        )

    def value_for(self, usage: Usage) -> Any:
        """The value, unless a constraint reads the envelope. Stored constraints do, so its fields come first."""
        if usage.fields and type(self.envelope) is dict and type(self.value) is not dict:
            return _in_both_spellings(self.envelope)
        if self.envelope_has(usage.fields):
            return self.value | _in_both_spellings(self.envelope)
        blocks = self.envelope if type(self.envelope) is list and _are_blocks(self.envelope) else None
        if blocks and any(name in block for block in blocks for name in usage.item_fields):
            return blocks
        if usage.as_text and not usage.fields:
            if blocks and type(self.value) is not str:
                return _text_in(blocks)
            if type(plain := self._as_plain()) is str:
                return plain
            if type(plain) is dict and type(self.value) is not str and _is_mcp_result(plain):
                return next((text for text in self.beside if type(text) is str), self.value)
        return self.value

    def _unwrap(self, result: Any, depth_left: int) -> Any:
        kind = type(result)
        if depth_left == 0:
            return result
        if kind is str:
            return self._unwrap_text(result, depth_left - 1)
        if kind is dict and not _WRAPPER_KEYS.isdisjoint(result):
            self._may_be_wrapped = True
            return self._unwrap_object(result, depth_left - 1)
        if kind is list and _are_blocks(result):
            self._may_be_wrapped = True
            return self._unwrap_blocks(result, depth_left - 1)
        return result

    def _unwrap_text(self, text: str, depth_left: int) -> Any:
        value = _parse(text)
        if type(value) is str and value is not text and type(inner := _parse(value)) in (dict, list):
            value = inner  # A tracer has written as JSON what was JSON already.
        if type(value) is not str:
            return self._unwrap(value, depth_left)
        self.failed = self.failed or bool(_FAILURE.match(value))
        return value

    def _unwrap_blocks(self, blocks: list[Any], depth_left: int) -> Any:
        """An MCP server answers with one block for each item of a list."""
        texts = [text for block in blocks if (text := block_text(block))]
        joined = self._unwrap("\n".join(texts), depth_left)
        if len(texts) < 2 or type(joined) is not str:
            return joined
        parts = [_parse(text) for text in texts]
        return parts if any(type(part) in (dict, list) for part in parts) else joined

    def _unwrap_object(self, result: dict[str, Any], depth_left: int) -> Any:
        kind, content = result.get("type"), result.get("content")
        if result.get("isError") is True or result.get("is_error") is True:
            self.failed = True
        if kind == "tool_result" and "content" in result:  # Anthropic.
            return self._unwrap(content, depth_left)
        if "content" in result and (kind == "tool" or "tool_call_id" in result):  # LangChain, or a chat message.
            self.failed = self.failed or result.get("status") == "error"
            return self._unwrap_with_artifact(content, result.get("artifact"), depth_left)
        if _is_mcp_result(result):
            return self._unwrap_with_structure(content, _structure_in(result), depth_left)
        if _is_block(result) and kind in _TEXT_BLOCKS and result.keys() <= _TEXT_BLOCK_KEYS:
            return self._unwrap(block_text(result), depth_left)
        if kind in _VERCEL_TYPES and result.keys() == {"type", "value"}:
            self.failed = self.failed or kind.startswith("error")
            return self._unwrap(result["value"], depth_left)
        if (inner := _wrapped_in(result)) is not None:
            return self._unwrap(inner, depth_left)
        if result.get("error") and result.keys() <= {"error", "output"}:  # Gemini.
            self.failed = True
        elif result.keys() in ({"result"}, {"output"}):
            # Gemini and MCP put what is not an object under one of these keys, but a tool may itself do so.
            self.beside.append(self._unwrap(next(iter(result.values())), depth_left))
        return result

    def _unwrap_with_artifact(self, content: Any, artifact: Any, depth_left: int) -> Any:
        if type(artifact) is dict and (structure := _structure_in(artifact)) is not None:
            return self._unwrap_with_structure(content, structure, depth_left)
        if artifact is not None and content in (None, "", [], "[]"):
            return self._unwrap(artifact, depth_left)
        self.beside.append(artifact)
        return self._unwrap(content, depth_left)

    def _unwrap_with_structure(self, content: Any, structure: Any, depth_left: int) -> Any:
        shown = self._unwrap(content, depth_left)
        if structure is None or structure == shown:
            return shown
        self.beside.append(shown)
        if type(structure) is dict and structure.keys() == {"result"}:  # MCP's wrapping of what is not an object.
            return self._unwrap(structure["result"], depth_left)
        return structure


def has_failed(result: Any) -> bool:
    """Whether a result says that its call failed. Text without any word of a failure is not parsed."""
    if type(result) is str and not ("rror" in result or "Tool " in result or "handoffs" in result):
        return False
    return ParsedResult(result).failed


def result_text(result: Any, artifact: Any = None) -> str:
    """A JSON value, with LangChain's artifact if there is one, as text that parses to the same result."""
    if type(result) is list and _are_blocks(result):
        texts = list(filter(None, map(block_text, result)))
        blocks, result = [{"type": "text", "text": text} for text in texts], "\n".join(texts)
        if len(texts) > 1 and type(ParsedResult(result).value) is not type(ParsedResult(blocks).value):
            result = blocks
    if artifact is not None:
        result = {"type": "tool", "content": result, "artifact": artifact}
    return result if type(result) is str else to_json_text(result)


def block_text(block: Any) -> str:
    """The text of a content block. An attachment stands as its kind in brackets, and reasoning is left out."""
    if type(block) is not dict:
        return _as_text(block)
    if block.keys() == {"json"}:  # Bedrock.
        return to_json_text(block["json"])
    kind = str(block.get("type", "text"))
    if kind in _TEXT_BLOCKS:
        return _as_text(block.get("text", block.get("refusal", block)) or "")
    if kind == "resource" and type(resource := block.get("resource")) is dict and "text" in resource:
        return _as_text(resource["text"])
    return "" if kind in _REASONING_BLOCKS else f"[{kind}]"


def _in_both_spellings(envelope: dict[str, Any]) -> dict[str, Any]:
    """MCP's Python objects have snake case, and its messages camel case."""
    return {other: envelope[name] for name, other in _MCP_SPELLINGS.items() if name in envelope} | envelope


def _text_in(blocks: list[Any]) -> str:
    return "\n".join(filter(None, map(block_text, blocks)))


def _as_plain_json(result: Any) -> Any:
    """Text blocks are their text, and the wrapper in which `result_text` keeps an artifact is no part of a result."""
    if type(result) is list and are_text_blocks(result):
        result = _text_in(result)
    if type(result) is str:
        result = _parse(result, [json.loads])
    if type(result) is dict and result.keys() == {"type", "content", "artifact"} and result["type"] == "tool":
        content = result["content"]
        return _parse(content, [json.loads]) if type(content) is str else content
    return result


def _as_text(value: Any) -> str:
    return value if type(value) is str else to_json_text(value)


def are_text_blocks(items: list[Any]) -> bool:
    return _are_blocks(items) and all(block.get("type") in _TEXT_BLOCKS for block in items)


def _are_blocks(items: list[Any]) -> bool:
    return bool(items) and all(_is_block(item) or (type(item) is dict and item.keys() == {"json"}) for item in items)


def _is_block(item: Any) -> bool:
    """Tell a content block from a row of a tool's own data that happens to have a `type`."""
    if type(item) is not dict:
        return False
    kind = item.get("type")
    if kind in _TEXT_BLOCKS:
        return "text" in item or "refusal" in item
    if kind not in _ATTACHMENTS and kind not in _REASONING_BLOCKS:
        return False
    payload = ("uri",) if kind == "resource_link" else (kind, *_PAYLOAD_KEYS)
    return item.keys() <= _BLOCK_KEYS and not item.keys().isdisjoint(payload)


def _is_mcp_result(result: dict[str, Any]) -> bool:
    content = result.get("content")
    if content is None or content == []:
        return _structure_in(result) is not None or (content == [] and not result.keys().isdisjoint(_MCP_KEYS))
    if type(content) is not list or not _are_blocks(content):
        return False
    return result.keys() <= {"content", "_meta", "resultType"} or not result.keys().isdisjoint(_MCP_KEYS)


def _structure_in(result: dict[str, Any]) -> Any:
    return result.get("structuredContent", result.get("structured_content"))


def _wrapped_in(result: dict[str, Any]) -> Any:
    """What a wrapper that adds nothing holds, or None where this is no such wrapper."""
    kind = result.get("type")
    if kind in ("function_call_output", "custom_tool_call_output"):
        return result.get("output")
    if kind == "constructor" and "lc" in result:
        return result.get("kwargs")
    if kind == "tool" and result.keys() == {"type", "data"}:
        return result["data"]
    if len(result) == 1 and type(part := result.get(_GEMINI_KEYS[0], result.get(_GEMINI_KEYS[1]))) is dict:
        return part.get("response")
    return None


def _parse(text: str, parsers: Sequence[Callable[[str], Any]] = ()) -> Any:
    """The value of JSON, of JSON documents in a row, or of Python's text for data. Other text stays as it is."""
    bare = text.removeprefix("\ufeff")
    for parse in parsers or (json.loads, _parse_documents, parse_python):
        try:
            value = parse(bare)
        except (ValueError, RecursionError):
            continue
        # Where Python's parser gives up depends on the caller's stack, so the limit has to be our own.
        return text if text.count("{") + text.count("[") > MAX_NESTING and is_too_deep(value) else value
    return text


def _parse_documents(text: str) -> list[Any]:
    documents, position = [], 0
    while text.startswith(("{", "["), position):
        document, end = _decode_prefix(text, position)
        documents.append(document)
        position = space.end() if (space := _SPACE.match(text, end)) else end
    if not documents or position < len(text):
        raise ValueError("this is not a row of JSON documents")
    return documents
