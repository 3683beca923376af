"""Joins the logged model calls of one conversation, or the checkpoints of one graph, into one episode."""

from collections.abc import Iterator
from itertools import accumulate

from memory import limits
from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import calls_in, text_of
from memory.errors import RefusedError
from memory.readers import chat, native
from memory.readers.fields import Json, decoded, dig, either
from memory.readers.overlaps import Overlap, SharedCalls, StepDigest, find_overlaps, unique_ids
from memory.readers.spool import Spool
from memory.readers.traces.assembly import UnrelatedTraceError
from memory.readers.traces.history import comparable

_SNAPSHOTS = ("values", "channel_values", "checkpoint")
_LABELS = ("task", "task_id", "outcome", "reward")
_START_IS_MISSING = "The response that this request continues is not in the log, so the first steps are missing."


def matches(record: Json) -> bool:
    """Whether a later record may continue this one. One that has an id of its own, or is a rollout, is complete."""
    if record.get("external_id") or "responses_create_params" in record:
        return False
    if not record.keys().isdisjoint(("request", "response", "output", "choices", *_SNAPSHOTS)):
        return True
    return "model" in record and record.keys().isdisjoint(_LABELS)


class Exchanges:
    """Collects logged calls. One continues another if it starts with its messages, repeats its end, or names it."""

    def __init__(self) -> None:
        self._records = Spool()
        self._digests = Spool()
        self._count = 0
        self._prefixes: set[int] = set()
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
        *prefixes, digest = accumulate((step[0] for step in steps), lambda *pair: hash(pair), initial=labels)
        previous = request.get("previous_response_id") or dig(response, "previous_response_id")
        conversation = dig(request, "conversation", "id") or request.get("conversation")
        if previous:
            self._previous[self._count] = self._numbers.get(str(previous), str(previous))
        elif isinstance(conversation, str) and conversation in self._numbers:
            self._previous[self._count] = self._numbers[conversation]
        else:
            # A record that has been rated is part only of one with the same rating.
            self._prefixes.update(hash((start, rated)) for start in prefixes for rated in (rating, (None, None)))
        self._numbers |= {name: self._count for name in (dig(response, "id"), conversation) if isinstance(name, str)}
        self._records.add(str(self._count), (where, record, episode))
        self._digests.add("", [self._count, hash((digest, rating)), rating != (None, None), steps])

    def episodes(self) -> Iterator[tuple[str, EpisodeRecord | RefusedError]]:
        """One for each record that no other continues."""
        originals, overlaps = self._last_records()
        repeated = {overlap.earlier for overlap in overlaps.values()}
        shared = SharedCalls()
        for number, original in originals.items():
            if original in repeated:
                continue
            where, record, episode = self._load(number)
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
        """Maps each record that no other continues to its first identical copy. Also returns their overlaps."""
        named = {self._previous_of(number) for number in self._previous}
        originals: dict[int, int] = {}
        firsts: dict[int, int] = {}
        digests: dict[int, list[StepDigest]] = {}
        rated = set()
        for number, digest, is_rated, steps in self._digests.group(""):
            if is_rated:
                rated.add(number)
            if number in self._previous and number not in named:
                originals[number] = number
            elif number not in named and digest not in self._prefixes:
                originals[number] = firsts.setdefault(digest, number)
                digests[originals[number]] = list(map(StepDigest._make, steps))
        return originals, {n: overlap for n, overlap in find_overlaps(digests).items() if overlap.earlier not in rated}

    def close(self) -> None:
        self._records.close()
        self._digests.close()

    def _load(self, number: int) -> tuple[str, Json, EpisodeRecord]:
        [(where, record, episode)] = self._records.group(str(number))
        return where, record, episode

    def _previous_of(self, number: int) -> int | None:
        """The record that this one names as its previous. Its id is looked up late, as a log may be newest first."""
        previous = self._previous.get(number)
        before = self._numbers.get(previous) if isinstance(previous, str) else previous
        return None if before == number else before

    def _read_chain(self, number: int, record: Json) -> EpisodeRecord:
        """The episode of a record and of the earlier ones that it names."""
        chain = {number: record}
        while (before := self._previous_of(number)) and before not in chain and len(chain) <= limits.EPISODE_STEPS:
            number, chain[before] = before, self._load(before)[1]
        episode = native.read(record, earlier=list(chain.values())[:0:-1])
        if number in self._previous:
            episode.warnings.append(_START_IS_MISSING)
        return episode

    def _restore_history(self, episode: EpisodeRecord, number: int, overlaps: dict[int, Overlap]) -> None:
        while overlap := overlaps.get(number):
            number = overlap.earlier
            *_, earlier = self._load(number)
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
