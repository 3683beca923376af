"""Every limit, against a real server whose memory is capped."""

import gzip
import http.client
import json
import re
import resource
from contextlib import closing, suppress
from pathlib import Path

import pytest

from memory.limits import CHECK_BYTES, EPISODE_BYTES, MEGABYTE
from tests import sample
from tests.site_process import Site

pytestmark = [
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux caps a running process's memory"),
    pytest.mark.xdist_group("limits"),
]

HEADROOM = 400 * MEGABYTE
TOO_LONG = "x" * 10_001
LOOPS = "args.a.all(i, args.a.all(j, args.a.all(k, {})))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("limits")) as site:
        site.key = site.token("ada", "qa")
        site.start()
        assert site.request("POST", "episodes", site.key, sample.body()).status == 201
        site.web_process = int(re.search(r'"mpr_site.requests", "process": (\d+)', site.log.read_text())[1])
        used = 1024 * int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{site.web_process}/status").read_text())[1])
        resource.prlimit(site.web_process, resource.RLIMIT_DATA, (used + HEADROOM, used + HEADROOM))
        yield site


def filled(opening, item, closing, size):
    return opening + (item + b",") * ((size - 100) // (len(item) + 1)) + item + closing


def nested(depth):
    return b'{"tool": "t", "args": ' + b"[" * depth + b"]" * depth + b"}"


def spec(**fields):
    return {"kind": "add", "tool": "refund", "title": "Long", "spec": sample.SPEC | fields}


PAST_A_LIMIT = {
    "steps": ("episodes", lambda: {"messages": [{"role": "user", "content": "Hi."}] * 10_001}, "10,000"),
    "steps that fill a body": ("episodes", lambda: filled(b'{"messages":[', b"{}", b"]}", EPISODE_BYTES), "1,000,000"),
    "episodes in a batch": ("episodes", lambda: filled(b"[", b'{"messages":[]}', b"]", CHECK_BYTES), "1,000 episodes"),
    "nesting of a check": ("check", lambda: nested(64), "64"),
    "nesting past any stack": ("check", lambda: nested(900_000), "64"),
    "nesting that fills an episode": ("episodes", lambda: b"[" * EPISODE_BYTES, "64"),
    "feedback": ("episodes/1/feedback", lambda: {"text": TOO_LONG}, "10,000"),
    "a spec field": ("proposals", lambda: spec(action=TOO_LONG), "10,000"),
    "a condition": ("constraints/try", lambda: {"require": "true && " * 500 + "true"}, "4,000"),
    "a condition that fills a body": ("backtests", lambda: {"tool": "t", "require": "(" * 5_000_000}, "4,000"),
    "loops": ("constraints/try", lambda: {"require": LOOPS.format("args.a.all(l, true)")}, "3"),
}


def assert_unharmed(server):
    counts = [len(server.request("GET", path, server.key).json()["results"]) for path in ("episodes", "proposals")]
    assert counts == [1, 0]
    assert server.request("GET", "episodes/1", server.key).json()["feedback"] == []
    assert Path(f"/proc/{server.web_process}").exists()


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_by_name_and_nothing_is_stored(server, case):
    path, body, limit = PAST_A_LIMIT[case]

    reply = server.request("POST", path, server.key, body())

    assert reply.status in (400, 413), server.log.read_text()[-3000:]
    assert limit in reply.json()["detail"]
    assert_unharmed(server)


@pytest.mark.parametrize("chunked", [False, True], ids=["declared", "chunked"])
@pytest.mark.parametrize(("path", "limit"), [("episodes", EPISODE_BYTES), ("check", CHECK_BYTES)])
def test_body_past_its_limit_is_refused_before_the_rest_of_it_is_sent(server, path, limit, chunked):
    framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(10 * HEADROOM)}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", f"/api/v1/{path}", headers={"Authorization": f"Bearer {server.key}", **framing})
        with suppress(ConnectionError):
            for _ in range(limit // MEGABYTE + 1 if chunked else 0):
                connection.send(b"%x\r\n%s\r\n" % (MEGABYTE, b" " * MEGABYTE))
        reply = connection.getresponse()

        assert (reply.status, f"{limit // MEGABYTE} MB" in json.load(reply)["detail"]) == (413, True)
    assert_unharmed(server)


def test_brackets_inside_text_do_not_count_as_objects(server):
    check = {"tool": "refund", "args": {"note": '\\"}]' * 600_000}, "require": "true"}

    assert server.request("POST", "constraints/try", server.key, check).status == 200


def test_spans_that_inflate_past_the_cap_are_refused(server):
    body = gzip.compress(bytes(MEGABYTE)) * (2 * HEADROOM // MEGABYTE)

    reply = server.request("POST", "/v1/traces", server.key, body, {"Content-Encoding": "gzip"})

    assert (reply.status, "64 MB" in reply.json()["message"]) == (413, True)


def test_condition_that_would_take_a_trillion_steps_spends_its_budget(server):
    trial = {"require": LOOPS.format("i + j + k >= 0"), "args": {"a": list(range(10_000))}}

    answer = server.request("POST", "constraints/try", server.key, trial).json()

    assert (answer["verdict"], "steps" in answer["cause"]) == ("unknown", True)
