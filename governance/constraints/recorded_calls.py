"""The stored calls of a tool with the facts before each, reading no more of an episode than a program can."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Q

from governance.constraints.replay import replay
from memory.episodes.records import Call
from memory.episodes.storage import CALL_DETAILS
from memory.episodes.transcripts import parse_arguments
from memory.models import Episode, ToolCall, Transcript
from memory.models.fields import ExactText
from mpr_client._engine import MISSING_HISTORY, Facts, Scope, covers, items_of, names_of
from mpr_client._engine.tree import read_program

CallRow = tuple[Any, ...]


class EpisodeRow(NamedTuple):
    id: int
    task: str
    trial: int | None
    outcome: str
    now: datetime | None


class RecordedCalls:
    """Rows are read as plain values, since building a model for each would take longer than checking it."""

    def __init__(self, tool: Scope, *programs: dict[str, Any]) -> None:
        nodes = [node for program in programs for node in read_program(program).walk()]
        named = {node.operands[0].text for node in nodes if node.op == "calls"}
        self._tool = tool
        self._operations = {node.op for node in nodes}
        # None stands for every tool: a program may work out the name that it passes to `calls`.
        reads_any = None in named or "history" in self._operations or any("*" in each for each in items_of(tool))
        self._tools_read = None if reads_any else {*items_of(tool), MISSING_HISTORY, *named}

    def of(self, episode_ids: Sequence[int]) -> Iterator[tuple[EpisodeRow, Call, Facts]]:
        """The tool's calls in these episodes. As with `replay`, evaluate each call's facts before taking the next."""
        calls = self._rows_of_calls(episode_ids) if episode_ids else {}
        contexts = _content(episode_ids, "context") if "context" in self._operations else {}
        messages = _content(episode_ids, "messages") if "user_message" in self._operations else {}

        rows = Episode.objects.filter(pk__in=episode_ids).order_by("pk").values_list(*EpisodeRow._fields)
        for episode in map(EpisodeRow._make, rows):
            pk = episode.id
            own = self._calls(calls.get(pk, []))
            for call, facts in replay(
                own, tool=self._tool, context=contexts.get(pk), now=episode.now, messages=messages.get(pk)
            ):
                yield episode, call, facts

    def _rows_of_calls(self, episode_ids: Sequence[int]) -> dict[int, list[CallRow]]:
        # Without the range, PostgreSQL scans every call for as long as it has no statistics, as after a first import.
        bounds = min(episode_ids), max(episode_ids)
        rows = ToolCall.objects.filter(episode__in=episode_ids, episode__id__range=bounds)
        if self._tools_read and "seen" not in self._operations:
            rows = rows.filter(Q(tool__in=self._tools_read) | Q(tool__startswith="mcp_"))
        query = rows.order_by("episode_id", "position").values_list("episode_id", "tool", *CALL_DETAILS).query
        with connection.cursor() as cursor:
            cursor.execute(*query.sql_with_params())
            return {pk: list(own) for pk, own in groupby(cursor.fetchall(), itemgetter(0))}

    def _calls(self, rows: list[CallRow]) -> list[Call]:
        """An episode's calls up to the tool's last, since no check sees what came after."""
        while rows and not covers(self._tool, rows[-1][1]):
            rows.pop()
        tools, read = self._tools_read, ExactText.read
        return [
            Call(
                position=position,
                step=step,
                tool=tool,
                status=status,
                args=parse_arguments(read(args_text))
                if tools is None or not tools.isdisjoint(names_of(tool))
                else None,
                args_text=read(args_text),
                result_text=read(result_text),
                result_step=result_step,
            )
            for _, tool, position, step, status, result_step, args_text, result_text in rows
        ]


def _content(episode_ids: Sequence[int], name: str) -> dict[int, Any]:
    return dict(Transcript.objects.filter(pk__in=episode_ids).values_list("pk", name))
