"""Tells a record's format by its content, and hands it to that format's reader."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

from memory.episodes.records import EpisodeRecord, Rejected
from memory.errors import RefusedError
from memory.readers import adk, atif, dialects, exchanges, inspect_ai, native, swe_agent, tau, tau2
from memory.readers.fields import Json
from memory.readers.logs import claude_code, codex, gemini_cli
from memory.readers.overlaps import SharedCalls
from memory.readers.splitter import Items
from memory.readers.spool import Spool
from memory.readers.traces import langfuse, langsmith, otel, spans
from memory.readers.traces.assembly import UnrelatedTraceError

KNOWN_FORMATS = (
    "The known formats are OpenAI chat, OpenAI Responses, Anthropic Messages, Gemini, Bedrock, the AI SDK, LangChain "
    "and LangGraph, Pydantic AI, Google ADK, LangSmith, Langfuse, OpenTelemetry GenAI, OpenInference, Jaeger, Claude "
    "Code, Codex, Gemini CLI, Cursor, opencode, SWE-agent, ATIF, Inspect, tau-bench and tau2-bench, "
    "as JSON or JSON Lines."
)

Result = tuple[str, EpisodeRecord | RefusedError]
_Reader = Callable[[Json], EpisodeRecord]

_READERS: tuple[tuple[Callable[[Json], bool], _Reader], ...] = (
    (tau.matches, tau.read),
    (tau2.matches, tau2.read),
    (langfuse.has_observations, langfuse.read),
    (atif.matches, atif.read),
    (inspect_ai.matches, inspect_ai.read),
    (adk.matches, adk.read),
    (swe_agent.matches, swe_agent.read),
    (langsmith.is_model_call, langsmith.read_model_call),
    (native.matches, native.read),
)
# Formats in which many records make one episode.
_TRACES: dict[str, tuple[Callable[[Json], bool], Callable[[Json], str]]] = {
    "langsmith": (langsmith.matches, langsmith.trace_of),
    "spans": (spans.matches, lambda record: spans.read(record).trace_id),
    "langfuse": (langfuse.is_row, langfuse.trace_of_row),
}
_LOGS = {"codex": codex, "gemini-cli": gemini_cli, "claude-code": claude_code}
_GROUP_READERS: dict[str, Callable[[Iterable[Json]], EpisodeRecord]] = {
    "langsmith": langsmith.read,
    "spans": otel.read_trace,
    "langfuse": langfuse.read_rows,
    **{name: log.read for name, log in _LOGS.items()},
}


def read_files(files: Iterable[Items], *, strict: bool = False) -> Iterator[Result]:
    """Each episode or refusal, with its place. Episodes made of several records come last, when all are in.

    With `strict`, as for a request, a native body is refused for any wrong field, and not only for one that is needed.
    """
    return _without_unrelated(_results(files, strict))


def is_episode_part(record: object) -> bool:
    """Whether a record is a part of an episode: a span, a run, a row or a line of a log."""
    return isinstance(record, dict) and (_trace_format(record) or _log_format(record)) is not None


def is_standalone(record: object) -> bool:
    """Whether a record can be read without the rest of its file."""
    if is_episode_part(record) or dialects.is_message(record):
        return False
    return not (isinstance(record, dict) and exchanges.matches(record) and _reader(record) is native.read)


def _results(files: Iterable[Items], strict: bool) -> Iterator[Result]:
    with closing(Spool()) as groups, closing(exchanges.Exchanges()) as logged:
        for number, items in enumerate(files):
            file = _File(str(number))
            for item in items:
                if isinstance(item, Rejected):
                    yield item.where, RefusedError(item.reason)
                    continue
                record = {"messages": item.value} if dialects.is_conversation(item.value) else item.value
                try:
                    if isinstance(record, dict) and (group := file.group_of(record)):
                        groups.add(" ".join(group), [group[0], item.where, record])
                    elif not isinstance(record, dict) or (read := _reader(record)) is None:
                        reason = f"This is in no known format: it has no messages. {KNOWN_FORMATS}"
                        raise RefusedError(reason, field="messages")
                    else:
                        if strict and read is native.read:
                            native.check(record)
                        if read is native.read and exchanges.matches(record):
                            logged.add(item.where, record)
                        else:
                            yield item.where, read(record)
                except RefusedError as error:
                    yield item.where, error
        yield from logged.episodes()
        shared = SharedCalls()
        yield from (_read_group(group, shared) for group in groups.groups())


class _File:
    """Says which trace or session each record of one file belongs to."""

    def __init__(self, name: str) -> None:
        self._sessions = {format_name: log.sessions(name) for format_name, log in _LOGS.items()}
        self._log: str | None = None

    def group_of(self, record: Json) -> tuple[str, str] | None:
        """Its format and its group. Logs keep gaining kinds of line, so an unknown record in one is a line of it."""
        if name := _trace_format(record):
            return name, _TRACES[name][1](record)
        name = _log_format(record) or (self._log if self._log and _reader(record) is None else None)
        if name is None:
            return None
        self._log = name
        return name, self._sessions[name](record)


def _trace_format(record: Json) -> str | None:
    if "messages" in record or langfuse.has_observations(record):
        return None
    return next((name for name, (matches, _) in _TRACES.items() if matches(record)), None)


def _log_format(record: Json) -> str | None:
    return next((name for name, log in _LOGS.items() if log.matches(record)), None)


def _reader(record: Json) -> _Reader | None:
    return next((read for matches, read in _READERS if matches(record)), None)


def _without_unrelated(results: Iterator[Result]) -> Iterator[Result]:
    """Traces that are not an agent's are passed over, unless they are all that there is."""
    unrelated = None
    only_unrelated = True
    for result in results:
        if isinstance(result[1], UnrelatedTraceError):
            unrelated = unrelated or result
        else:
            only_unrelated = False
            yield result
    if unrelated and only_unrelated:
        yield unrelated


def _read_group(group: Iterator[tuple[str, str, Json]], shared: SharedCalls) -> Result:
    name, where, first = next(group)
    records = otel.within_limit(chain([first], (record for *_, record in group)))
    try:
        episode = _GROUP_READERS[name](records)
    except RefusedError as error:
        return where, error
    if name in _LOGS:
        # Some releases copy a session that is resumed into a new log, with no mark.
        shared.check(episode, episode.external_id)
    return where, episode
