import gzip
import json
from datetime import timedelta

import pytest
from django.db import OperationalError
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from governance.access.tokens import issue_token
from mpr_site.api import traces
from mpr_site.api.traces import BODY_BYTES, JSON, PROTOBUF
from reflection.ingest.traces import assemble_traces
from reflection.models import Span
from tests.memory.readers import shapes


def post(client, body, content_type=JSON, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body)
    return client.generic("POST", "/v1/traces", data, content_type, CONTENT_TYPE=content_type, **headers)


def recorded_spans():
    """The conversation as the OpenTelemetry SDK records it, in the order in which its spans ended."""
    finished = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(finished))
    tracer = provider.get_tracer("tests")
    with tracer.start_as_current_span("agent", attributes={"mpr.outcome": "passed", "mpr.trial": 2}):
        for attributes in shapes.traced(shapes.genai_model, shapes.genai_tool):
            tracer.start_span("step", attributes=attributes).end()
    return finished.get_finished_spans()


def test_real_exporters_spans_become_one_episode_though_late_twice_and_out_of_order(live_server, agent, monkeypatch):
    monkeypatch.setattr("reflection.ingest.traces.QUIET", timedelta(0))
    token = issue_token(actor=agent, member=agent.project.members.get(), role="agent")
    spans = recorded_spans()

    def export(batch, compression, secret=token):
        headers = {"Authorization": f"Bearer {secret}"}
        result = OTLPSpanExporter(f"{live_server.url}/v1/traces", headers=headers, compression=compression).export(
            batch
        )
        assemble_traces()
        return result

    assert export(spans, Compression.Gzip, "wrong") == SpanExportResult.FAILURE
    assert export(spans[1::-1], Compression.NoCompression) == SpanExportResult.SUCCESS
    early = agent.project.episodes.get(outcome="unrated")
    assert export(spans[::-1], Compression.Gzip) == SpanExportResult.SUCCESS

    whole = agent.project.episodes.get()
    assert (whole.pk, whole.outcome, whole.trial) == (early.pk, "passed", 2)
    assert whole.external_id == f"{spans[0].context.trace_id:032x}"
    assert shapes.calls_of(whole.transcript) == shapes.CALLS


def test_stock_exporters_full_batch_of_long_prompts_is_stored(api, agent):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    for number in range(1, 513):
        span = scope.spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8))
        span.attributes.add(key="prompt").value.string_value = "x" * 45_000
    assert request.ByteSize() > 20 * 2**20

    response = post(api(agent), request.SerializeToString(), PROTOBUF)

    assert (response.status_code, response.content, Span.objects.count()) == (200, b"", 512)


def test_gzipped_json_is_stored_before_the_reply(api, agent):
    body = gzip.compress(json.dumps(shapes.otlp(shapes.genai())).encode())
    response = post(api(agent), body, HTTP_CONTENT_ENCODING="gzip")
    assert (response.status_code, response.json(), Span.objects.count()) == (200, {}, 7)


def test_json_with_one_bad_span_is_a_partial_success(api, agent):
    spans = shapes.genai()
    spans[0]["trace_id"] = "0" * 32
    reply = post(api(agent), shapes.otlp(spans)).json()
    assert reply == {"partialSuccess": {"rejectedSpans": "1", "errorMessage": "trace_id must not be empty or zero."}}
    assert Span.objects.count() == 6


def test_protobuf_with_one_bad_span_is_a_partial_success_in_protobuf(api, agent):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    scope.spans.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    scope.spans.add(trace_id=b"t" * 16)
    response = post(api(agent), request.SerializeToString(), PROTOBUF)
    assert (response.status_code, response["Content-Type"]) == (200, PROTOBUF)
    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 1


@pytest.mark.parametrize(("body", "content_type"), [(b"", PROTOBUF), (b"{}", JSON)])
def test_export_of_nothing_succeeds(api, agent, body, content_type):
    response = post(api(agent), body, content_type)
    assert (response.status_code, response.content) == (200, body)


@pytest.mark.parametrize(
    ("make_body", "content_type", "encoding", "status", "cause"),
    [
        (lambda: b"{oops", JSON, "identity", 400, "line 1, column 2"),
        (lambda: b'{"resourceSpans": 1}', JSON, "identity", 400, "resourceSpans must be a list"),
        (lambda: b"\xff\xff", PROTOBUF, "identity", 400, "not an OTLP"),
        (lambda: gzip.compress(b"{}")[:-4], JSON, "gzip", 400, "cut short"),
        (lambda: gzip.compress(bytes(BODY_BYTES + 1), 1), PROTOBUF, "gzip", 413, "64 MB"),
        (lambda: bytes(BODY_BYTES + 1), PROTOBUF, "identity", 413, "64 MB"),
        (lambda: {"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 20_001}]}]}, JSON, "identity", 413, "20,000"),
        (lambda: b"{}", "text/plain", "identity", 415, PROTOBUF),
        (lambda: b"{}", JSON, "zstd", 415, "gzip"),
    ],
)
def test_bad_request_gets_a_status_message_in_its_own_encoding(
    api, agent, make_body, content_type, encoding, status, cause
):
    response = post(api(agent), make_body(), content_type, HTTP_CONTENT_ENCODING=encoding)
    message = Status.FromString(response.content).message if content_type == PROTOBUF else response.json()["message"]
    assert response.status_code == status
    assert cause in message


def test_request_without_a_token_stores_nothing(client, db):
    response = post(client, shapes.otlp(shapes.genai()))
    assert (response.status_code, response["WWW-Authenticate"], Span.objects.count()) == (401, "Bearer", 0)
    assert client.get("/v1/traces").status_code == 405


def test_database_that_is_down_asks_the_exporter_to_retry(api, agent, monkeypatch):
    def fail(**_):
        raise OperationalError("connection refused")

    monkeypatch.setattr(traces, "receive_spans", fail)
    response = post(api(agent), shapes.otlp(shapes.genai()))
    assert (response.status_code, response["Retry-After"]) == (503, "5")
