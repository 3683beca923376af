"""Trying a draft constraint on its examples, and finding recorded calls that would make good ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from governance.constraints.examples import load_examples
from governance.constraints.fields import fields_read
from governance.constraints.replay import facts_from, replay
from governance.models import Example
from governance.review.constraint_gate import blocks
from memory.models import Episode, Outcome, Project, ToolCall, Transcript
from memory.tools.catalogue import called_names
from mpr_client._engine import Condition, Facts, Scope, covers

NEWEST_CALLS = 150
SAMPLES_OF_EACH = 2


@dataclass(frozen=True)
class ExampleResult:
    """`result` is allow or deny, or empty where there is no condition to try."""

    example: Example
    result: str
    cause: str

    @property
    def agrees(self) -> bool:
        return bool(self.result == self.example.content["expect"])


@dataclass(frozen=True)
class Sample:
    call: ToolCall
    episode: Episode
    result: str


def try_examples(
    project: Project, scope: tuple[str, ...], digests: Iterable[str], constraint: Mapping[str, Any] | None
) -> list[ExampleResult]:
    """What the constraint, of which only `program` and `on_unknown` are read, does to each stored example."""
    examples = load_examples(project.pk, digests).values()
    if constraint is None:
        return [ExampleResult(example, "", "") for example in examples]
    condition = Condition(constraint["program"])
    tried = []
    for example in examples:
        call = {"tool": scope[0]} | example.content
        if not covers(scope, call["tool"]):
            tried.append(ExampleResult(example, "allow", f"The rule does not cover {call['tool']}."))
            continue
        facts = facts_from(call)
        verdict = condition.verdict(facts)
        cause = "" if verdict == "satisfied" else condition.explain(facts)
        tried.append(ExampleResult(example, _result(verdict, constraint), cause))
    return tried


def newest_calls(
    project: Project, tool: Scope, *, context: bool = False, user_message: bool = False
) -> Iterator[tuple[Episode, ToolCall, Facts]]:
    """The tool's newest calls. As with `replay`, use each call's facts before taking the next."""
    names = called_names(project.pk, tool)
    newest = ToolCall.objects.filter(project=project, tool__in=names).order_by("-episode_id")[:NEWEST_CALLS]
    ids = set(newest.values_list("episode_id", flat=True))
    calls_of: dict[int, list[Any]] = defaultdict(list)
    for row in ToolCall.objects.filter(episode__in=ids).order_by("episode_id", "position"):
        calls_of[row.episode_id].append(row)
    transcripts = Transcript.objects.filter(pk__in=ids)
    contexts = dict(transcripts.values_list("pk", "context")) if context else {}
    messages = dict(transcripts.values_list("pk", "messages")) if user_message else {}
    for pk, episode in Episode.objects.order_by("-pk").in_bulk(ids).items():
        calls = calls_of[pk]
        for call, facts in replay(
            calls, tool=tool, context=contexts.get(pk), now=episode.now, messages=messages.get(pk)
        ):
            yield episode, calls[call.position], facts


def sample_calls(project: Project, tool: Scope, constraint: Mapping[str, Any]) -> list[Sample]:
    """A few new calls that the constraint denies, from failed episodes first, and a few that it allows."""
    read, condition = fields_read(constraint["program"]), Condition(constraint["program"])
    samples = [
        Sample(call, episode, _result(condition.verdict(facts), constraint))
        for episode, call, facts in newest_calls(project, tool, context=read.context, user_message=read.user_message)
    ]
    chosen = []
    for result, preferred in (("deny", Outcome.FAILED), ("allow", Outcome.PASSED)):
        fitting = [sample for sample in samples if sample.result == result]
        chosen += sorted(fitting, key=lambda sample: sample.episode.outcome != preferred)[:SAMPLES_OF_EACH]
    return chosen


def _result(verdict: str, constraint: Mapping[str, Any]) -> str:
    return "deny" if blocks(verdict, constraint["on_unknown"]) else "allow"
