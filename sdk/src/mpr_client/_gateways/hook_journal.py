"""One session of a coding agent, kept in SQLite, since each of its events comes to a process of its own."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mpr_client._engine import MISSING_HISTORY, Decision, History, Hold, Result, has_failed, is_summary, read_arguments
from mpr_client._recording.transcript import RecordedCall, Recording
from mpr_client._uploads.batches import LoggedCheck

LOCK_SECONDS = 20.0

_SCHEMA = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS steps (number INTEGER PRIMARY KEY AUTOINCREMENT, role TEXT, text BLOB, rules TEXT);
    CREATE TABLE IF NOT EXISTS calls (
        asked INTEGER PRIMARY KEY, answered INTEGER, id TEXT UNIQUE, given_id TEXT, agent TEXT, tool TEXT, status TEXT,
        decision TEXT
    );
    PRAGMA user_version = 1;
    COMMIT;
"""
_CALLS = "calls JOIN steps AS call ON call.number = asked"


class Journal:
    """`steps` has the texts in the order in which they came. A call points to its arguments there, and to its result.

    A call is known by the number of its step. Whatever reads and then writes does so inside `locked`.
    """

    def __init__(self, path: Path) -> None:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)
        # Still atomic when a process is killed. Only a crash of the machine can corrupt the file.
        self._db.execute("PRAGMA synchronous = OFF")
        if not self._one("PRAGMA user_version"):
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def claimed(self, call_id: str, seconds: float) -> Iterator[None]:
        """Keep other processes from this call alone. The claim of one that was killed lapses after `seconds`."""
        name = f"claim {call_id}"
        while True:
            with self.locked():
                if time.time() >= (self.get(name) or 0):
                    self.set(name, time.time() + seconds)
                    break
            time.sleep(0.05)
        try:
            yield
        finally:
            self.set(name, None)

    def get(self, name: str) -> Any:
        return json.loads(self._one("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def begin(self, session_id: str) -> bool:
        """Record the start of the session. False if it had begun already."""
        if self.get("session_id") is not None:
            return False
        self.set("session_id", session_id)
        self.set("began", datetime.now(UTC).isoformat())
        return True

    def last_step(self) -> int:
        return self._one("SELECT max(number) FROM steps") or 0

    def say(self, role: str, text: str) -> int:
        if role == "user" and text and not is_summary(text):
            self.set("user_message", text)
        return self._add_step(role, text)

    def note_advice(self, step: int, rule_ids: list[int]) -> None:
        self._db.execute("UPDATE steps SET rules = ? WHERE number = ?", (json.dumps(rule_ids), step))

    def add_call(self, call: RecordedCall, agent: str, decision: Decision | None = None) -> int:
        """Add a pending call, and return its step. Its decision is kept until `take_decisions`."""
        step = self._add_step("call", call.arguments_text())
        is_fresh = call.given_id and not self._one("SELECT 1 FROM calls WHERE id = ?", call.given_id)
        kept = json.dumps([asdict(decision), time.time()]) if decision and decision.results else None
        row = (step, call.given_id if is_fresh else f"step_{step}", call.given_id, agent, call.tool, kept)
        self._db.execute("INSERT INTO calls VALUES (?, NULL, ?, ?, ?, ?, 'pending', ?)", row)
        return step

    def complete(self, step: int, result: str, status: str) -> None:
        """Record a call's result, in place of any that was presumed before this one came."""
        if status == "ok" and has_failed(result):
            status = "failed"
        self._set_outcome(step, self._add_step("result", result), status)

    def interrupt(self, step: int) -> None:
        """Mark a call as interrupted. It may have run, so rules and the episode see it as pending for good."""
        self._set_outcome(step, None, "interrupted")

    def _set_outcome(self, step: int, answered: int | None, status: str) -> None:
        self._db.execute("DELETE FROM steps WHERE number = (SELECT answered FROM calls WHERE asked = ?)", (step,))
        self._db.execute("UPDATE calls SET answered = ?, status = ? WHERE asked = ?", (answered, status, step))

    def find(self, call: RecordedCall) -> int | None:
        """The call that a result belongs to: by its id, or else the oldest pending one with these arguments."""
        if call.given_id is None:
            wanted = "status = 'pending' AND text = ? ORDER BY asked"
        else:
            wanted = "(status = 'pending' OR text = ? AND status != 'blocked') ORDER BY asked DESC"
        query = f"SELECT asked FROM {_CALLS} WHERE tool = ? AND given_id IS ? AND {wanted}"
        step: int | None = self._one(query, call.tool, call.given_id, _stored(call.arguments_text()))
        return step

    def is_running(self, call: RecordedCall) -> bool:
        """Whether this very call, by its id and its arguments, was allowed and has no result yet."""
        query = f"SELECT 1 FROM {_CALLS} WHERE given_id = ? AND tool = ? AND status = 'pending' AND text = ?"
        return bool(self._one(query, call.given_id, call.tool, _stored(call.arguments_text())))

    def denial_of(self, call: RecordedCall) -> str | None:
        """Why this very call was denied. A host may reuse ids, so a prompt or another call with its id ends that."""
        query = f"""
            SELECT (SELECT text FROM steps WHERE number = answered) FROM {_CALLS}
            WHERE asked = (SELECT max(asked) FROM calls WHERE given_id = ?) AND tool = ? AND status = 'blocked'
            AND text = ? AND NOT EXISTS (SELECT 1 FROM steps WHERE number > asked AND role = 'user')
        """
        denial = self._one(query, call.given_id, call.tool, _stored(call.arguments_text()))
        return _text(denial) if denial else None

    def pending(self) -> list[tuple[int, str | None, str]]:
        """The step, the host's id and the agent of each call that awaits its result."""
        return self._db.execute("SELECT asked, given_id, agent FROM calls WHERE status = 'pending'").fetchall()

    def history(self) -> History:
        history = History()
        query = f"""
            SELECT tool, call.text, result.text, status
            FROM {_CALLS} LEFT JOIN steps AS result ON result.number = answered ORDER BY asked
        """
        for tool, args, result, status in self._db.execute(query):
            # `complete` has judged each result. Given one, `add` would parse it again to see whether it failed.
            denial = _text(result) if status == "blocked" else None
            entry = history.add(
                tool, read_arguments(_text(args)), denial, "pending" if status == "interrupted" else status
            )
            if status in ("ok", "failed") and tool != MISSING_HISTORY:
                entry.set_result(_text(result))
        return history

    def recording(self) -> Recording:
        """The session so far, as an episode to upload."""
        fields = {"external_id": self.get("session_id"), "now": self.get("began"), "outcome": "unrated"}
        recording = Recording(fields | {"metadata": {"recorded_by": "mpr-hook"}, "retrieved": []})
        calls = {row[0]: row for row in self._db.execute("SELECT asked, answered, id, tool, status FROM calls")}
        answers: dict[int, tuple[RecordedCall, str]] = {}
        for number, role, stored, rules in self._db.execute("SELECT * FROM steps ORDER BY number"):
            text = _text(stored)
            if role == "call":
                _, answered, call_id, tool, status = calls[number]
                answers[answered] = recording.add_call(tool, read_arguments(text), text, call_id), status
            elif role == "result":
                call, status = answers[number]
                recording.complete(call, text, status)
            else:
                recording.add_message(role, text)
                step = len(recording.messages)
                recording.fields["retrieved"] += [{"rule": rule, "step": step} for rule in json.loads(rules or "[]")]
        return recording

    def take_decisions(self) -> list[LoggedCheck]:
        checks: list[LoggedCheck] = []
        session_id = self.get("session_id")
        query = f"SELECT id, tool, text, decision FROM {_CALLS} WHERE decision IS NOT NULL ORDER BY asked"
        for call_id, tool, args, kept in self._db.execute(query):
            fields, at = json.loads(kept)
            results, hold = tuple(Result(**result) for result in fields["results"]), fields["hold"]
            decision = Decision(**fields | {"results": results, "hold": hold and Hold(**hold)})
            checks.append((decision, RecordedCall(call_id, tool, read_arguments(_text(args))), session_id, at))
        self._db.execute("UPDATE calls SET decision = NULL WHERE decision IS NOT NULL")
        return checks

    def _add_step(self, role: str, text: str) -> int:
        return self._db.execute("INSERT INTO steps (role, text) VALUES (?, ?)", (role, _stored(text))).lastrowid or 0

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row[0] if row else None


def _stored(text: str) -> bytes:
    """A host that cuts a text short can leave half of a surrogate pair, which SQLite's own text refuses."""
    return text.encode("utf-8", "surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogatepass")
