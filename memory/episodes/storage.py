"""Storing episodes without duplicates, and replacing their content."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal

from memory.database.inserts import insert_rows
from memory.database.locks import locked
from memory.episodes.records import Call, EpisodeRecord, Message
from memory.episodes.symptoms import find_symptoms, group_of
from memory.episodes.tallies import changing, tally
from memory.episodes.transcripts import UNRECORDED_ARGUMENTS, calls_in, first_request, index_calls, text_of
from memory.errors import RefusedError
from memory.models import Episode, EpisodeEmbedding, Outcome, Project, Run, ToolCall, Transcript, User
from memory.readers import unread
from memory.redaction.values import MARKER
from memory.signals import episodes_changed
from memory.text import digest_of, excerpt, storable, storable_name
from memory.tools.catalogue import learn_tools
from memory.tools.effects import Effects

REQUEST_CHARACTERS = 300
SCREENED_AGAIN = 1000
CONTENT = ("context", "expected_calls", "assertions", "retrieved", "metadata", "messages")
CALL_DETAILS = ("position", "step", "status", "result_step", "args_text", "result_text")
KEPT_WHEN_REPLACED = frozenset({"id", "project_id", "run_id", "identity", "has_feedback", "uploader_id", "created_at"})


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """An importer's settings, which override the records' own values."""

    run: str = ""
    now: datetime | None = None
    pass_threshold: float = 1.0


AS_RECORDED = ImportOptions()


@dataclass(slots=True)
class Stored:
    """What became of a record. For a repeat or a conflict, `episode` is the one that was there before."""

    record: EpisodeRecord
    episode: Episode
    calls: list[Call]
    warnings: list[str]
    status: Literal["created", "repeated", "conflict"] = "created"


def store_episodes(
    *,
    project: Project,
    records: Sequence[EpisodeRecord],
    options: ImportOptions = AS_RECORDED,
    uploader: User | None = None,
    on_created: Callable[[list[Stored]], None] = lambda created: None,
) -> list[Stored]:
    """Store a batch in one transaction, which `on_created` shares. A record that is already stored adds nothing."""
    batch = [_prepare(project, record, options, uploader) for record in records]
    with locked(project):
        known = _known(project, [item.episode for item in batch], options.run)
        for item in batch:
            first = known.setdefault(item.episode.identity, item.episode)
            if first is not item.episode:
                item.status = "repeated" if first.content_digest == item.episode.content_digest else "conflict"
                item.episode = first
        if created := [item for item in batch if item.status == "created"]:
            _insert(project, created, options)
            on_created(created)
        for item in batch:
            if item.status == "conflict" and item.record.can_grow:
                _extend(item, options)
        if options.now and (repeats := [item.episode.pk for item in batch if item.status == "repeated"]):
            project.episodes.filter(pk__in=repeats).update(now=options.now)
            episodes_changed.send(Episode, project_id=project.pk, ids=repeats)
    return batch


def replace_episode(
    *, episode: Episode, record: EpisodeRecord, options: ImportOptions = AS_RECORDED, keep_outcome: bool = False
) -> None:
    """Replace an episode's content, as after late spans or a longer log. Its id and its feedback stay."""
    item = _prepare(episode.project, record, options, None)
    with locked(episode.project), changing(episode):
        if episode.erased_at:
            return
        is_outranked = episode.has_feedback or item.episode.outcome == Outcome.UNRATED
        if keep_outcome or (episode.outcome != Outcome.UNRATED and is_outranked):
            item.episode.outcome = episode.outcome
        _renumber_feedback_steps(episode, record)
        counted = set(episode.calls.values_list("tool", "call_id"))
        new_calls = [call for call in item.calls if (call.tool, call.call_id) not in counted]
        learn_tools(project=episode.project, calls=new_calls, declared=record.tools)
        _set_groups(episode.project, [item])
        for field in Episode._meta.concrete_fields:
            if field.attname not in KEPT_WHEN_REPLACED:
                setattr(episode, field.attname, getattr(item.episode, field.attname))
        for content in (ToolCall, Transcript, EpisodeEmbedding):
            content.objects.filter(episode=episode).delete()
        item.episode = episode
        _insert_content([item])


def set_run(project: Project, episodes: Sequence[Episode], name: str) -> None:
    """Move episodes to a run, which is made if it is new. The caller holds the lock, and read the episodes under it."""
    run, _ = project.runs.get_or_create(name=storable(name))
    tally(episodes, -1)
    for episode in episodes:
        episode.run = run
    project.episodes.filter(pk__in=[episode.pk for episode in episodes]).update(run=run)
    tally(episodes, 1)


def screen_again(project: Project) -> None:
    """Have the newest unrated episodes searched for failures once more. The caller holds the lock."""
    newest = project.episodes.filter(outcome=Outcome.UNRATED).order_by("-pk")[:SCREENED_AGAIN]
    Episode.objects.filter(pk__in=newest, screened=True).update(screened=False)


def identity_of(external_id: str) -> str:
    return digest_of(["external", external_id])


def find_by_external_id(project: Project, external_id: str) -> Episode | None:
    return project.episodes.filter(identity=identity_of(external_id)).first()


def find_run(project: Project, name: str) -> Run | None:
    """The run of that name, or None for no name."""
    run = project.runs.filter(name=storable(name)).first() if name else None
    if name and run is None:
        known = ", ".join(project.runs.order_by("-pk").values_list("name", flat=True)[:10]) or "none"
        raise RefusedError(f"There is no run {name}. The newest runs: {known}.", field="run")
    return run


def _known(project: Project, episodes: list[Episode], run: str) -> dict[str, Episode]:
    """The stored duplicates of these episodes, by identity. Equal content is distinct only in two named runs."""
    unnamed = {episode.content_digest: episode.identity for episode in episodes if not episode.external_id}
    # Any more in the query would tempt SQLite to use another index, and read the whole project.
    same_content = project.episodes.filter(content_digest__in=unnamed).select_related("run")
    alike = [
        each for each in same_content if not each.external_id and (not run or not each.run or each.run.name == run)
    ]
    same = project.episodes.filter(identity__in=[episode.identity for episode in episodes])
    return {unnamed[each.content_digest]: each for each in alike} | {each.identity: each for each in same}


def _extend(item: Stored, options: ImportOptions) -> None:
    """Take a longer log of a session in place of the stored one, and a shorter one as a repeat."""
    episode = item.episode
    recorder = item.record.metadata.get("recorded_by")
    if not episode.erased_at and episode.transcript.metadata.get("recorded_by") != recorder:
        return
    if not episode.erased_at and _is_redacted(episode):
        _append(item, options)
        return
    stored = set(episode.calls.values_list("call_id", flat=True))
    brought = {storable_name(call.call_id) for call in item.calls}
    if len(item.record.messages) > episode.step_count and stored <= brought:
        replace_episode(episode=episode, record=item.record, options=options)
        item.status = "repeated"
    elif episode.erased_at or (len(item.record.messages) < episode.step_count and brought <= stored):
        item.status = "repeated"


def _is_redacted(episode: Episode) -> bool:
    return bool(MARKER.search(json.dumps([episode.transcript.messages, _labels(episode)])))


def _labels(episode: Episode) -> dict[str, Any]:
    content = episode.transcript
    return {
        "external_id": episode.external_id,
        "task": episode.task,
        "context": content.context,
        "metadata": content.metadata,
    }


def _append(item: Stored, options: ImportOptions) -> None:
    """Append a log's new steps to a redacted episode. Its earlier steps would bring the redacted text back."""
    stored, brought = item.episode.transcript.messages, item.record.messages
    if any(_outline(one) != _outline(other) for one, other in zip(stored, brought, strict=False)):
        return
    if later := brought[len(stored) :]:
        record = replace(item.record, messages=stored + later, **_labels(item.episode))
        replace_episode(episode=item.episode, record=record, options=options)
    item.status = "repeated"


def _outline(message: Message) -> object:
    return message["role"], message.get("tool_call_id"), [call_id for call_id, _, _ in calls_in(message)]


def _prepare(project: Project, record: EpisodeRecord, options: ImportOptions, uploader: User | None) -> Stored:
    calls = index_calls(record.messages)
    clock = record.now and record.now.isoformat()
    facts = [record.run, record.task, record.trial, record.outcome, record.reward, record.halted, clock, record.context]
    content = digest_of([facts, _as_digested(record.messages, calls)])
    identity = (
        identity_of(record.external_id) if record.external_id else digest_of([options.run or record.run, content])
    )
    episode = Episode(
        project=project,
        identity=identity,
        content_digest=content,
        external_id=storable(record.external_id),
        task=storable(record.task),
        trial=record.trial,
        format=record.format,
        outcome=outcome_of(record, options.pass_threshold),
        reward=record.reward if record.reward is not None and math.isfinite(record.reward) else None,
        halted=record.halted,
        now=options.now or record.now,
        bundle_revision=record.bundle_revision,
        request=excerpt(first_request(record.messages), REQUEST_CHARACTERS),
        step_count=len(record.messages),
        call_count=len(calls),
        uploader=uploader,
    )
    warnings = [storable(text) for text in (*record.warnings, *unread.in_steps(record.messages, calls))]
    if warnings:
        record.metadata = {"import_warnings": warnings} | record.metadata
    return Stored(record, episode, calls, warnings)


def _as_digested(messages: list[Message], calls: list[Call]) -> object:
    """The messages in the form that stored digests used, with blank text for unrecorded arguments."""
    if all(call.args_text != UNRECORDED_ARGUMENTS for call in calls):
        return messages
    return json.loads(json.dumps(messages).replace(f'"arguments": "{UNRECORDED_ARGUMENTS}"', '"arguments": ""'))


def outcome_of(record: EpisodeRecord, pass_threshold: float) -> str:
    if record.outcome:
        return record.outcome
    lacks_threshold = record.graded and pass_threshold == AS_RECORDED.pass_threshold
    if record.reward is None or math.isnan(record.reward) or lacks_threshold:
        return Outcome.UNRATED.value
    return Outcome.PASSED.value if record.reward >= pass_threshold else Outcome.FAILED.value


def _insert(project: Project, batch: list[Stored], options: ImportOptions) -> None:
    runs: dict[str, Run] = {}
    for item in batch:
        if name := storable(options.run or item.record.run):
            if name not in runs:
                runs[name], _ = project.runs.get_or_create(name=name)
            item.episode.run = runs[name]
    learn_tools(
        project=project,
        calls=(call for item in batch for call in item.calls),
        declared=(tool for item in batch for tool in item.record.tools),
    )
    _set_groups(project, batch)
    episodes = Episode.objects.bulk_create(item.episode for item in batch)
    _insert_content(batch)
    tally(episodes, 1)


def _set_groups(project: Project, batch: list[Stored]) -> None:
    """Call it after `learn_tools`, since the batch may itself declare that a tool is read-only."""
    effects = Effects.of(project)
    for item in batch:
        symptoms = find_symptoms(item.calls, item.record, effects, halted=item.record.halted)
        item.episode.symptom, item.episode.symptom_tool = group_of(symptoms, item.calls, effects)


def _insert_content(batch: list[Stored]) -> None:
    content_of = attrgetter(*CONTENT)
    insert_rows(Transcript, ("episode", *CONTENT), [(item.episode.pk, *content_of(item.record)) for item in batch])
    details_of = attrgetter(*CALL_DETAILS)
    calls = [
        (
            item.episode.project_id,
            item.episode.pk,
            storable_name(call.tool),
            storable_name(call.call_id),
            *details_of(call),
        )
        for item in batch
        for call in item.calls
    ]
    insert_rows(ToolCall, ("project", "episode", "tool", "call_id", *CALL_DETAILS), calls)


def _renumber_feedback_steps(episode: Episode, record: EpisodeRecord) -> None:
    """Renumber the steps that feedback is pinned to, since new content can insert steps before them."""
    for feedback in episode.feedback.exclude(step=None):
        pinned = episode.transcript.messages[: feedback.step]
        places = [step for step, message in enumerate(record.messages, 1) if _same_step(message, pinned[-1])]
        repeats = sum(_same_step(message, pinned[-1]) for message in pinned)
        feedback.step = places[min(repeats, len(places)) - 1] if places else None
        feedback.save(update_fields=["step"])


def _same_step(one: Message, other: Message) -> bool:
    tools, other_tools = ({tool for _, tool, _ in calls_in(message)} for message in (one, other))
    if tools or other_tools:
        return bool(tools & other_tools)
    return (one["role"], text_of(one)) == (other["role"], text_of(other))
