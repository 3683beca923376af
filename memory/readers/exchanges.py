"""Joins the logged model calls of one conversation, or the checkpoints of one graph, into one episode."""

from collections.abc import Iterator
from itertools import accumulate

from memory import limits
from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import calls_in, text_of
from memory.errors import RefusedError
from memory.readers import chat, native
from memory.readers.fields import Json, decoded, dig, either
from memory.readers.overlaps import Overlap, SharedCalls, Step, find_overlaps, unique_ids
from memory.readers.spool import Spool
from memory.readers.traces.assembly import UnrelatedTraceError
from memory.readers.traces.history import comparable

_SNAPSHOTS = ("values", "channel_values", "checkpoint")
_LABELS = ("task", "task_id", "outcome", "reward")
_START_IS_MISSING = "The response that this request continues is not in the log, so the first steps are missing."


def matches(record: Json) -> bool:
    """Whether a later record may continue this one. One that has an id of its own, or is a rollout, is whole."""
    if record.get("external_id") or "responses_create_params" in record:
        return False
    if not record.keys().isdisjoint(("request", "response", "output", "choices", *_SNAPSHOTS)):
        return True
    return "model" in record and record.keys().isdisjoint(_LABELS)


class Exchanges:
    """A record continues another if it starts with all its messages, repeats its end, or names its response."""

    def __init__(self) -> None:
        self._records = Spool()
        self._outlines = Spool()
        self._count = 0
        self._starts: set[int] = set()
        self._numbers: dict[str, int] = {}
        self._previous: dict[int, int | str] = {}

    def add(self, where: str, record: Json) -> None:
        if "next" in record and dig(record, "values", "messages") == []:
            raise UnrelatedTraceError("The checkpoint is from before the first message.")
        episode = native.read(record)
        request, response = native.request_of(record) or record, native.response_of(record)
        self._count += 1
        rating = (episode.outcome, episode.reward)
        session = either(record, "session_id", "conversation_id", "thread_id")
        labels = hash((episode.task, episode.trial, episode.run, str(session)))
        steps = list(_steps(episode, labels))
        *starts, whole = accumulate((digest for digest, *_ in steps), lambda *pair: hash(pair), initial=labels)
        previous = request.get("previous_response_id") or dig(response, "previous_response_id")
        conversation = dig(request, "conversation", "id") or request.get("conversation")
        if previous:
            self._previous[self._count] = self._numbers.get(str(previous), str(previous))
        elif isinstance(conversation, str) and conversation in self._numbers:
            self._previous[self._count] = self._numbers[conversation]
        else:
            # A record that has been rated is part only of one with the same rating.
            self._starts.update(hash((start, rated)) for start in starts for rated in (rating, (None, None)))
        self._numbers |= {name: self._count for name in (dig(response, "id"), conversation) if isinstance(name, str)}
        self._records.add(str(self._count), (where, record, episode))
        self._outlines.add("", [self._count, hash((whole, rating)), rating != (None, None), steps])

    def episodes(self) -> Iterator[tuple[str, EpisodeRecord | RefusedError]]:
        """One for each record that no other continues."""
        originals, overlaps = self._last_records()
        repeated = {overlap.earlier for overlap in overlaps.values()}
        shared = SharedCalls()
        for number, original in originals.items():
            if original in repeated:
                continue
            where, record, episode = self._held(number)
            try:
                if number in self._previous:
                    episode = self._read_chain(number, record)
                elif original in overlaps:
                    self._restore_history(episode, original, overlaps)
            except RefusedError as error:
                yield where, error
            else:
                shared.check(episode, original)
                yield where, episode

    def _last_records(self) -> tuple[dict[int, int], dict[int, Overlap]]:
        """The records that no other starts with or names, each with the first that is the same, and their overlaps."""
        named = {self._before(number) for number in self._previous}
        originals: dict[int, int] = {}
        firsts: dict[int, int] = {}
        outlines: dict[int, list[Step]] = {}
        rated = set()
        for number, whole, is_rated, steps in self._outlines.group(""):
            if is_rated:
                rated.add(number)
            if number in self._previous and number not in named:
                originals[number] = number
            elif number not in named and whole not in self._starts:
                originals[number] = firsts.setdefault(whole, number)
                outlines[originals[number]] = list(map(Step._make, steps))
        return originals, {n: overlap for n, overlap in find_overlaps(outlines).items() if overlap.earlier not in rated}

    def close(self) -> None:
        self._records.close()
        self._outlines.close()

    def _held(self, number: int) -> tuple[str, Json, EpisodeRecord]:
        [(where, record, episode)] = self._records.group(str(number))
        return where, record, episode

    def _before(self, number: int) -> int | None:
        """A log may be newest first, so a response's id is looked up again when all are in."""
        previous = self._previous.get(number)
        before = self._numbers.get(previous) if isinstance(previous, str) else previous
        return None if before == number else before

    def _read_chain(self, number: int, record: Json) -> EpisodeRecord:
        """A record, after those whose responses it names."""
        chain = {number: record}
        while (before := self._before(number)) and before not in chain and len(chain) <= limits.EPISODE_STEPS:
            number, chain[before] = before, self._held(before)[1]
        episode = native.read(record, earlier=list(chain.values())[:0:-1])
        if number in self._previous:
            episode.warnings.append(_START_IS_MISSING)
        return episode

    def _restore_history(self, episode: EpisodeRecord, number: int, overlaps: dict[int, Overlap]) -> None:
        while overlap := overlaps.get(number):
            number = overlap.earlier
            *_, earlier = self._held(number)
            episode.messages[: overlap.steps] = earlier.messages
            chat.check_steps(len(episode.messages), "messages")
        chat.check_size(episode.messages)


def _steps(episode: EpisodeRecord, labels: int) -> Iterator[tuple[int, int, bool]]:
    """The steps, without what differs when a client sends one again: the system prompt, reasoning, and spacing."""
    for number, message in enumerate(episode.messages, 1):
        if (role := message["role"]) in ("system", "developer"):
            continue
        calls = tuple([(call_id, tool, comparable(decoded(args))) for call_id, tool, args in calls_in(message)])
        if (text := text_of(message).strip()) or calls or role == "tool":
            yield hash((labels, role, text, calls)), number, bool(calls and unique_ids(message))
