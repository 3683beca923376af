"""LangSmith: runs, as a flat list or nested under `child_runs`, and their feedback."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import as_text
from memory.readers import native
from memory.readers.fields import Json, a_name, as_dict, as_list, decoded, dig, either, objects, present
from memory.readers.traces.assembly import assemble
from memory.readers.traces.operations import Operation, parse_arguments
from memory.readers.traces.scores import Score, apply_scores
from memory.readers.traces.spans import nanoseconds

_UUID_CHARACTERS = 36
_NO_CONTENT = "The trace's model runs hold no messages. Export the runs with their inputs and outputs."


def matches(record: Json) -> bool:
    return ("run_type" in record and _id(record) != "") or _is_feedback(record)


def is_model_call(record: Json) -> bool:
    """Whether it is what a page copies of one LangChain model's run: its inputs and outputs, with no id or type."""
    return isinstance(dig(record, "outputs", "generations"), list) and "inputs" in record


def read_model_call(record: Json) -> EpisodeRecord:
    return read([{**record, "run_type": "llm"}])


def trace_of(row: Json) -> str:
    """A run's trace, whose id is its root's. `dotted_order` joins a time and an id for each ancestor."""
    root = str(row.get("dotted_order") or "").partition(".")[0][-_UUID_CHARACTERS:]
    return a_name(row.get("trace_id") or root or either(row, "parent_run_id", "run_id", "id"), "trace_id")


def read(rows: Iterable[Json]) -> EpisodeRecord:
    runs: dict[str, Json] = {}
    feedback = []
    for row in rows:
        if _is_feedback(row):
            feedback.append(row)
        else:
            runs |= {_id(run): run for run in _with_descendants(row)}
    root = next((run for run in runs.values() if not run.get("parent_run_id")), next(iter(runs.values()), {}))
    if len(runs) == 1 and _type(root) == "chain" and not root.get("parent_run_id") and dig(root, "outputs", "messages"):
        # An export of root runs alone has a graph's whole state, and nothing to join it with.
        episode, steps = native.read(root), dict[str, int]()
    else:
        operations = {key: _operation(run) for key, run in runs.items()}
        first = min(
            (each for each in operations.values() if each.kind == "model"), key=attrgetter("start"), default=None
        )
        if first and not first.inputs:
            first.inputs = operations[_id(root)].inputs
        episode, steps = assemble(list(operations.values()), "langsmith", no_content=_NO_CONTENT)
        episode.external_id = trace_of(root)
        labels = dig(root, "extra", "metadata")
        episode.metadata = present(name=root.get("name"), session_id=dig(labels, "thread_id"), tags=root.get("tags"))
        if _lacks_runs(runs):
            episode.warnings.append("Some of the trace's runs are not in the export, so steps may be missing.")
    apply_scores(episode, _scores(runs, feedback), steps)
    return episode


def _id(run: Json) -> str:
    return str(either(run, "id", "run_id") or "")


def _type(run: Json) -> str:
    return str(run.get("run_type")).lower()


def _lacks_runs(runs: dict[str, Json]) -> bool:
    """Whether a run's parent is missing, or there are only chains, as in an export of root runs."""
    parents = {str(run["parent_run_id"]) for run in runs.values() if run.get("parent_run_id")}
    return not parents <= runs.keys() or all(_type(run) == "chain" for run in runs.values())


def _is_feedback(record: Json) -> bool:
    return {"run_id", "key"} <= record.keys() and not record.keys().isdisjoint({"score", "value", "comment"})


def _with_descendants(run: Json) -> Iterator[Json]:
    yield run
    for child in objects(run.get("child_runs"), "child_runs"):
        yield from _with_descendants({"parent_run_id": _id(run), **child})


def _operation(run: Json) -> Operation:
    start = nanoseconds(run.get("start_time"))
    operation = Operation(
        id=_id(run),
        parent=str(run.get("parent_run_id") or ""),
        start=start,
        end=max(start, nanoseconds(run.get("end_time"))),
        failed=bool(run.get("error")),
    )
    inputs, outputs = decoded(run.get("inputs")), _sole(decoded(run.get("outputs")), "output")
    if _type(run) == "tool":
        operation.call_id = str(dig(run, "extra", "tool_call_id") or "")
        # Older tracers record the arguments as Python text under "input".
        text = _sole(inputs, "input")
        arguments = text if isinstance(text, str) and isinstance(parse_arguments(text), dict) else inputs
        operation.set_run(run.get("name"), arguments, run.get("error") or outputs)
    elif _type(run) == "llm":
        operation.kind = "model"
        operation.set_exchange(*_exchange(inputs, outputs))
        operation.add_tools(dig(run, "extra", "invocation_params", "tools"))
    elif _type(run) == "chain":
        operation.set_exchange(_sole(inputs, "input"), outputs)
    return operation


def _sole(value: object, key: str) -> Any:
    """LangSmith stores only objects, so it puts any other value under one key."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def _exchange(inputs: object, outputs: object) -> tuple[object, object]:
    """A text model's prompt and completion. A chat model's `prompts`, its messages run together, are not read."""
    match inputs, outputs:
        case {"prompts": [str(prompt), *_]}, {"generations": [[dict(reply), *_], *_]} if "message" not in reply:
            return prompt, reply.get("text")
    return inputs, outputs


def _scores(runs: dict[str, Json], feedback: list[Json]) -> list[Score]:
    """Each item of feedback, and for a key that has none, the mean or the labels that its run carries."""
    for run in runs.values():
        attached = as_list(either(run, "feedback", "feedbacks"))
        feedback += [{"run_id": _id(run), **item} for item in attached if isinstance(item, dict)]
    itemised = {str(item.get("key")) for item in feedback}
    for run in runs.values():
        for key, total in as_dict(decoded(run.get("feedback_stats"))).items():
            if key not in itemised:
                labels = as_dict(dig(total, "values"))
                feedback += [{"key": key, "score": dig(total, "avg"), "value": each} for each in labels or [None]]
    return [
        Score(
            name=as_text(item.get("key") or ""),
            value=either(item, "value", "score") if isinstance(item.get("value"), str) else item.get("score"),
            number=item.get("score"),
            comment=as_text(item.get("comment") or ""),
            by_person=dig(item, "feedback_source", "type") == "app",
            by_model=dig(item, "feedback_source", "type") in ("model", "auto_eval"),
            span_id=str(item.get("run_id")),
        )
        for item in sorted(feedback, key=lambda item: str(item.get("created_at") or ""))
    ]
