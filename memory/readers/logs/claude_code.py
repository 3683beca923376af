"""Claude Code's session logs, and the stream that it prints with `--output-format stream-json`."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import takewhile
from operator import itemgetter
from typing import Any

from memory.episodes.records import EpisodeRecord
from memory.readers.fields import Json, as_list, dig, either
from memory.readers.logs import session

_SUB_AGENT_ELSEWHERE = "A sub-agent's calls are in a log of its own, which was not given. Import the session's folder."


def matches(line: Json) -> bool:
    if not isinstance(line.get("type"), str) or "messages" in line or "role" in line:
        return False
    if "session_id" in line:
        return line["type"] in ("system", "user", "assistant", "result") and ("message" in line or "subtype" in line)
    is_turn = line["type"] in ("user", "assistant") and isinstance(line.get("message"), dict)
    return is_turn or not line.keys().isdisjoint({"sessionId", "leafUuid", "snapshot"})


def sessions(file: str) -> Callable[[Json], str]:
    """A line belongs to its parent line's session, since a resumed session goes on under a new id."""
    by_uuid: dict[str, str] = {}
    current = file

    def session_of(line: Json) -> str:
        nonlocal current
        parent = str(line.get("parentUuid") or line.get("logicalParentUuid"))
        current = by_uuid.get(parent) or str(either(line, "sessionId", "session_id") or current)
        if "uuid" in line:
            by_uuid[str(line["uuid"])] = current
        return current

    return session_of


def read(lines: Iterable[Json]) -> EpisodeRecord:
    # A side question or a compaction repeats the session's lines as a sub-agent's, so the session's are read first.
    lines = sorted(lines, key=lambda line: bool(line.get("isSidechain")))
    steps = _steps(lines)
    record = session.episode(
        [{"role": step["role"], "content": step["content"]} for step in steps],
        "claude-code",
        next((step["time"] for step in steps if step["time"]), None),
        copied=sum(1 for _ in takewhile(itemgetter("is_copied"), steps)),
        session_id=_first(lines, "sessionId", "session_id"),
        model=next((step["model"] for step in steps if step["model"]), None),
        cwd=_first(lines, "cwd"),
        version=_first(lines, "version"),
    )
    record.halted = any(line.get("subtype") == "error_max_turns" for line in lines)
    if _lacks_sub_agent(lines):
        record.warnings.append(_SUB_AGENT_ELSEWHERE)
    return record


def _first(lines: list[Json], *keys: str) -> Any:
    return next(filter(None, (either(line, *keys) for line in lines)), None)


def _lacks_sub_agent(lines: list[Json]) -> bool:
    """Whether a progress line or a result mentions a sub-agent whose own lines are missing."""
    made = {call for line in lines for call in _call_ids(dig(line, "message", "content"))}
    announced = {call for line in lines for call in _call_ids(dig(line, "data", "message", "message", "content"))}
    present = {str(line.get("agentId")) for line in lines if line.get("isSidechain")}
    results = [line["toolUseResult"] for line in lines if dig(line, "toolUseResult", "agentId")]
    started = {str(result["agentId"]) for result in results if result.get("totalToolUseCount") != 0}
    return bool(announced - made or started - present)


def _steps(lines: list[Json]) -> list[Json]:
    """The steps of the session and of its sub-agents, merged by time."""
    chains: defaultdict[str, list[Json]] = defaultdict(list)
    seen: set[str] = set()
    for line in lines:
        if step := _step(line, seen):
            _add(chains[str(line.get("agentId") if line.get("isSidechain") else "")], step)
    steps = list(heapq.merge(*chains.values(), key=itemgetter("time")))
    if all(step["is_sub_agent"] for step in steps):
        return steps
    # A sub-agent's prompt is the agent's words, and not the user's.
    return [step | {"role": "system"} if step["is_sub_agent"] and step["role"] == "user" else step for step in steps]


def _step(line: Json, seen: set[str]) -> Json | None:
    """What a line adds to the conversation. Lines, calls and results are written again on resuming and compacting."""
    role, content = line.get("type"), dig(line, "message", "content")
    if dig(line, "attachment", "type") == "queued_command":
        role, content = "user", line["attachment"].get("prompt")
    if role not in ("user", "assistant") or not content or str(line.get("uuid")) in seen:
        return None
    if line.get("uuid"):
        seen.add(str(line["uuid"]))
    if isinstance(content, list):
        content = [block for block in content if _block_id(block) not in seen]
        seen.update(filter(None, map(_block_id, content)))
    is_injected = line.get("isMeta") or line.get("isCompactSummary") or line.get("isApiErrorMessage")
    step = {
        "role": "system" if is_injected else role,
        "content": content,
        "id": dig(line, "message", "id"),
        "model": dig(line, "message", "model"),
        "time": str(line.get("timestamp") or ""),
        "is_sub_agent": bool(line.get("isSidechain") or line.get("parent_tool_use_id")),
        "is_copied": bool(line.get("forkedFrom")),
    }
    return step if content else None


def _block_id(block: object) -> str | None:
    call_id = dig(block, "id") or dig(block, "tool_use_id")
    return f"{dig(block, 'type')} {call_id}" if call_id else None


def _add(chain: list[Json], step: Json) -> None:
    """Append a step, or merge it into the last: each block of a reply is a line of its own, under the reply's id."""
    last = chain[-1] if chain else {}
    is_same_reply = step["id"] and step["id"] == last.get("id") and step["role"] == last["role"] == "assistant"
    if is_same_reply and isinstance(step["content"], list) and isinstance(last["content"], list):
        last["content"] += [block for block in step["content"] if block not in last["content"]]
    else:
        chain.append(step)


def _call_ids(content: Any) -> list[str]:
    return [str(each["id"]) for each in as_list(content) if dig(each, "type") == "tool_use" and each.get("id")]
