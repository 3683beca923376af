"""Codex's rollout files, and the stream that `codex exec --json` prints."""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta

from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import text_of
from memory.readers.fields import Json, a_log_time, decoded, dig, either, present
from memory.readers.logs import session

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_STREAMED = ("thread.started", "item.started", "item.completed")
_EARLY_HEADER = frozenset({"id", "timestamp", "instructions", "git", "cwd"})
_RUNS = ("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall")
# The tool that a streamed item stands for, and the fields that are its arguments.
_STREAMED_TOOLS = {
    "command_execution": ("shell", ("command",)),
    "file_change": ("apply_patch", ("changes",)),
    "web_search": ("web_search", ("query",)),
}
# The header that Codex puts above a command's output, and the one above an MCP tool's.
_COMMAND_HEADER = ("Command: ", "Chunk ID: ", "Wall time: ", "Exit code: ", "Process exited ")
_BAD_EXIT = re.compile(r"^(?:(?:Exit code:|Process exited with code) -?[1-9]|aborted by user)", re.MULTILINE)
_MCP_HEADER = re.compile(r"Wall time: [\d.]+ seconds\nOutput:\n(?=[\[{])")
# A rollout does not keep an output's success flag, so these words of Codex's own are all that shows a failure.
_NOT_CARRIED_OUT = re.compile(
    r"aborted(?: by user|\Z)|Script failed\n|apply_patch verification failed|(?:exec command|patch) rejected"
    r"|(?:exec_command|write_stdin) failed|failed to parse function arguments|failed in sandbox"
    r"|unsupported (?:custom tool )?call: |(?:execution|tool call) error: "
)
# No model answers sooner than this, and a fork writes its parent's lines with no pause.
_PAUSE = timedelta(seconds=0.5)


def matches(line: Json) -> bool:
    kind = line.get("type")
    return (kind in _LINES and "payload" in line) or kind in _STREAMED or _is_early_header(line)


def sessions(file: str) -> Callable[[Json], str]:
    """A header starts a new session, unless it only updates the current one or is that of a fork's ancestor."""
    count = 0
    opening: Json = {}
    family: set[str] = set()

    def session_of(line: Json) -> str:
        nonlocal count, opening, family
        if (header := _header(line)) is not None:
            if line == opening or str(header.get("id")) not in family:
                count, opening, family = count + 1, line, set()
            family.update(str(header[key]) for key in ("id", "forked_from_id", "parent_thread_id") if header.get(key))
        return f"{file} {count}"

    return session_of


def read(lines: Iterable[Json]) -> EpisodeRecord:
    """Steps come from the response items. Events and compactions repeat those, and are read only for failures."""
    lines = list(lines)
    header = next(filter(None, map(_header, lines)), {})
    runs = [run for line in lines if line.get("type") == "event_msg" and (run := _run(_payload(line)))]
    failed = {str(run["call_id"]) for run in runs if _has_failed(run)}
    copied = _copied_lines(header, lines)
    instructions = dig(header, "base_instructions", "text") or header.get("instructions")
    inherited = [*([{"role": "system", "content": instructions}] if instructions else []), *_items(lines[:copied])]
    items = [*inherited, *_items(lines[copied:])]
    record = session.episode(
        [_result(item, failed) if str(item.get("type")).endswith("_output") else item for item in items],
        "codex",
        next(filter(None, (line.get("timestamp") for line in lines)), None),
        copied=len(inherited),
        session_id=either(header, "id", "thread_id"),
        model=next((_payload(line).get("model") for line in lines if line.get("type") == "turn_context"), None),
        cwd=header.get("cwd"),
        version=header.get("cli_version"),
    )
    if header.get("history_base"):
        record.warnings.append("The session goes on from another one's log, so its first steps are missing.")
    requested = {str(item.get("call_id")) for item in items}
    if unrequested := {str(run["call_id"]) for run in runs if run.get("type") in _RUNS} - requested:
        record.warnings.append(f"Tools that a script or the user ran were not read as calls: {len(unrequested):,}.")
    return record


def _is_early_header(line: Json) -> bool:
    return "instructions" in line and {"id", "timestamp"} <= line.keys() <= _EARLY_HEADER


def _header(line: Json) -> Json | None:
    if line.get("type") == "session_meta" and isinstance(line.get("payload"), dict):
        return _payload(line)
    return line if line.get("type") == "thread.started" or _is_early_header(line) else None


def _payload(line: Json) -> Json:
    return payload if isinstance(payload := line.get("payload"), dict) else line


def _copied_lines(header: Json, lines: list[Json]) -> int:
    """How many lines a fork has copied from its parent. Only newer releases say so."""
    if isinstance(first := header.get("subagent_history_start_ordinal"), int):
        return sum(isinstance(line.get("ordinal"), int) and line["ordinal"] < first for line in lines)
    latest = a_log_time(lines[0].get("timestamp"))
    if not header.get("forked_from_id") or header.get("history_base") or not latest:
        return 0
    for index, line in enumerate(lines):
        time = a_log_time(line.get("timestamp"))
        if time is None or time - latest > _PAUSE:
            return index
        latest = max(latest, time)
    return len(lines)


def _items(lines: list[Json]) -> list[Json]:
    items = []
    for line in lines:
        kind, item = line.get("type"), _payload(line)
        is_step = "role" in item or "call_id" in item or str(item.get("type")).endswith("_call")
        if kind == "item.completed" and isinstance(line.get("item"), dict):
            items += _streamed(line["item"])
        elif is_step and (kind == "response_item" or kind not in _LINES):
            items.append(_with_full_name(item))
    return items


def _with_full_name(item: Json) -> Json:
    """Newer releases keep an MCP tool's server apart from its name. Older ones, and hooks, join them."""
    server, name = item.get("namespace"), item.get("name")
    if isinstance(server, str) and server.startswith("mcp__") and isinstance(name, str):
        return {**item, "name": f"{server.rstrip('_')}__{name.lstrip('_')}"}
    return item


def _run(event: Json) -> Json | None:
    """What an event says of a command, a patch or an MCP call."""
    if event.get("type") == "item_completed" and dig(event, "item", "type") in _RUNS:
        return {**event["item"], "call_id": event["item"].get("id")}
    return event if "call_id" in event else None


def _has_failed(run: Json) -> bool:
    return bool(
        run.get("exit_code")
        or run.get("status") in ("failed", "declined")
        or run.get("success") is False
        or dig(run, "result", "Err")
        or dig(run, "result", "Ok", "isError")
    )


def _result(item: Json, failed: set[str]) -> Json:
    """A call's output, marked if the call failed."""
    output = item.get("output")
    text = text_of({"content": output})
    if isinstance(output, str) and (header := _MCP_HEADER.match(output)):
        item = {**item, "output": output[header.end() :]}
    has_failed = (
        str(item.get("call_id")) in failed
        or (text.startswith(_COMMAND_HEADER) and _BAD_EXIT.search(text.partition("\nOutput:")[0]))
        or _NOT_CARRIED_OUT.match(text)
        or dig(decoded(output), "metadata", "exit_code")
        or dig(output, "success") is False
    )
    return {**item, "status": "failed"} if has_failed else item


def _streamed(item: Json) -> list[Json]:
    kind = str(either(item, "type", "item_type"))
    if kind in ("agent_message", "assistant_message"):
        return [{"role": "assistant", "content": item.get("text")}]
    if kind in _STREAMED_TOOLS:
        name, fields = _STREAMED_TOOLS[kind]
        call: Json = {"name": name, "arguments": {key: item.get(key) for key in fields}}
    elif kind.endswith("tool_call"):
        server = f"mcp__{item['server']}" if item.get("server") else None
        call = _with_full_name({"namespace": server, "name": item.get("tool"), "arguments": item.get("arguments")})
    else:
        return []
    output = either(item, "error", "aggregated_output", "result")
    result = present(output=output, status="failed" if _has_failed(item) else None)
    return [
        {"type": "function_call", "call_id": item.get("id"), **call},
        {"type": "function_call_output", "call_id": item.get("id"), **result},
    ]
