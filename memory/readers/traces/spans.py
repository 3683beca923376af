"""OpenTelemetry spans, from OTLP JSON or from the flat lists that exporters and trace stores write."""

import base64
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from memory.formats.times import EPOCH
from memory.readers.fields import Json, a_name, a_number, a_time, as_dict, decoded, dig, either, objects, refuse

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})")
_DEFAULT_ATTRIBUTE_LIMIT = 128
_FEEDBACK = re.compile(r"(trace\.)?(annotations|evaluations)\b")
# Jaeger keeps a span's own fields among its tags, where they would hide that it has reached the attribute limit.
_EXPORTERS_TAG = re.compile(r"otel\.|internal\.span\.format$|span\.kind$|error$")
_YEAR_3000 = 32_503_680_000 * 10**9


class Attributes:
    """Attributes by dotted name, whether the file kept them flat or nested."""

    def __init__(self, values: object) -> None:
        self._values = as_dict(values)

    def get(self, *names: str) -> Any:
        """The first of these attributes that is set."""
        return next((value for name in names if (value := _find(self._values, name)) is not None), None)

    def each(self, name: str) -> list["Attributes"]:
        """The items of a list, which OpenTelemetry flattens to `name.0.key`, `name.1.key` and so on."""
        if isinstance(listed := decoded(self.get(name)), list):
            return [Attributes(item) for item in listed]
        items: defaultdict[int, Json] = defaultdict(dict)
        for key, value in self._values.items():
            if key.startswith(f"{name}."):
                index, _, rest = key[len(name) + 1 :].partition(".")
                if index.isdecimal() and len(index) < 10:
                    items[int(index)][rest] = value
        return [Attributes(items[index]) for index in sorted(items)]


def _find(values: Json, name: str) -> Any:
    if name in values:
        return values[name]
    for dot in re.finditer(r"\.", name):
        inner = values.get(name[: dot.start()])
        if isinstance(inner, dict) and (value := _find(inner, name[dot.end() :])) is not None:
            return value
    return None


@dataclass(slots=True, kw_only=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    failed: bool
    status_message: str
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    at_attribute_limit: bool = False
    """It has reached the tracer's limit on attributes, past which some are dropped."""
    subject_id: str = ""
    """The span that its annotations are about, where that is another."""


def matches(record: Json) -> bool:
    return _raw_id(record, "trace") is not None and _raw_id(record, "span") is not None and "messages" not in record


def trace_id(record: Json) -> str:
    return _identifier(_raw_id(record, "trace"), "trace_id") or refuse("trace_id", "must not be empty or zero")


def read(record: Json) -> Span:
    if "traceID" in record:
        record = _from_jaeger(record)
    parent = either(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    status = record.get("status")
    code = either(status, "code", "status_code") if isinstance(status, dict) else status or record.get("status_code")
    start = nanoseconds(either(record, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime"))
    end = nanoseconds(either(record, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    # Phoenix makes a column of each attribute, and of the span's kind.
    columns = {key.removeprefix("attributes."): value for key, value in record.items() if key.startswith("attributes.")}
    if kind := record.get("span_kind"):
        columns["openinference.span.kind"] = kind
    if annotations := record.get("annotations"):
        columns["annotations"] = annotations
    attributes = columns | _attribute_dict(record.get("attributes"))
    subject = _subject(record, attributes)
    dropped = either(record, "droppedAttributesCount", "dropped_attributes_count")
    return Span(
        trace_id=trace_id(subject or record),
        span_id=_identifier(_raw_id(record, "span"), "span_id") or refuse("span_id", "must not be empty or zero"),
        parent_id=_identifier(parent or dig(record, "parentSpanContext", "spanId"), "parent_span_id"),
        name=str(record.get("name") or ""),
        start=start,
        end=max(start, end),
        failed=code == 2 or str(code).upper().endswith("ERROR"),
        status_message=str(dig(status, "message") or dig(status, "description") or record.get("status_message") or ""),
        attributes=Attributes(attributes),
        events=[
            (str(either(event, "name", "event_name")), Attributes(_attribute_dict(event.get("attributes"))))
            for event in objects(either(record, "events", "span_events"), "events")
        ],
        # Many exporters do not write how many were dropped.
        at_attribute_limit=dropped not in (None, 0, "0") or len(attributes) == _DEFAULT_ATTRIBUTE_LIMIT,
        subject_id=_identifier(_raw_id(subject, "span"), "links[0].span_id") if subject else "",
    )


def _subject(record: Json, attributes: Json) -> Json | None:
    """The link to the span that this one annotates. Feedback on a span that has ended is sent on a new span."""
    match record.get("links"):
        case [dict(link)] if matches(link) and any(map(_FEEDBACK.match, attributes)):
            return link
    return None


def _from_jaeger(span: Json) -> Json:
    """A span of Jaeger's download as a flat one. Its times are in microseconds, and its status is in its tags."""
    tags = _attribute_dict(span.get("tags"))
    references = objects(span.get("references"), "references")
    start = nanoseconds(span.get("startTime"))
    logs = [_attribute_dict(log.get("fields")) for log in objects(span.get("logs"), "logs")]
    return {
        "trace_id": span["traceID"],
        "span_id": span.get("spanID"),
        "parent_id": next((each.get("spanID") for each in references if each.get("refType") == "CHILD_OF"), None),
        "name": span.get("operationName"),
        "start_time": start,
        "end_time": start + int(a_number(span.get("duration"), "duration") or 0) * 1000,
        "status": "ERROR" if tags.get("error") in (True, "true") else tags.get("otel.status_code"),
        "status_message": tags.get("otel.status_description"),
        "attributes": {key: value for key, value in tags.items() if not _EXPORTERS_TAG.match(key)},
        "dropped_attributes_count": tags.get("otel.dropped_attributes_count"),
        "events": [{"name": log.get("event"), "attributes": log} for log in logs],
    }


def nanoseconds(value: object) -> int:
    """A span's time. An absent one is zero, which leaves the spans in the file's order."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}", value):
        value = int(value)
    if isinstance(value, list) and len(value) == 2 and all(isinstance(part, int) for part in value):
        value = value[0] * 10**9 + value[1]
    if isinstance(value, int) and (0 <= value < 10**8 or 10**17 <= value < _YEAR_3000):
        return value
    if isinstance(value, int) and 0 < value < 10**17:
        # Seconds, milliseconds or microseconds.
        return value * next(10**digits for digits in (0, 3, 6, 9) if value * 10**digits >= 10**17)
    time = a_time(value, "A span's time")
    return (time - EPOCH) // timedelta(microseconds=1) * 1000 if time else 0


def _raw_id(record: Json, of: str) -> Any:
    context = either(record, "context", "spanContext")
    names = (f"{of}Id", f"{of}_id", f"{of}ID", f"context.{of}_id")
    found = either(record, *names)
    return either(context, *names) if found is None and isinstance(context, dict) else found


def _identifier(value: object, field: str) -> str:
    """An id in lower-case hex. OTLP JSON asks for hex, but protobuf's own JSON mapping writes base64."""
    text = a_name(value, field)
    if match := _HEX.fullmatch(text):
        text = match[1].lower()
    elif len(text) in (12, 24) and text.endswith("="):
        try:
            text = base64.b64decode(text, validate=True).hex()
        except ValueError:
            return text
    return text if text.strip("0") else ""


def _attribute_dict(attributes: object) -> Json:
    attributes = decoded(attributes)
    if isinstance(attributes, dict):
        return attributes
    return {str(pair.get("key")): _any_value(pair.get("value")) for pair in objects(attributes, "attributes")}


def _any_value(value: object) -> Any:
    if not isinstance(value, dict):
        return value
    for key, inner in value.items():
        match key.replace("_v", "V"):
            case "arrayValue":
                return [_any_value(item) for item in objects(dig(inner, "values"), "arrayValue.values")]
            case "kvlistValue":
                return _attribute_dict(dig(inner, "values"))
            case "intValue" if re.fullmatch(r"-?[0-9]{1,20}", str(inner)):
                return int(inner)
        return inner
    return None
