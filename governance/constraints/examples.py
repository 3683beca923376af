"""A constraint's examples: calls that it must allow or deny.

An example is given in one of three ways:
- written out, as `{tool?, args, history?, context?, user_message?, now?, expect}`;
- as a recorded call, `{call: id, expect}`;
- as the digest of one that is stored.

One with no `tool` calls its rule's own. It is stored in that form, so that it follows the rule to another tool.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from governance.constraints.replay import example_from, facts_from
from governance.models import Example
from memory.errors import RefusedError
from memory.models import Project, ToolCall
from memory.text import digest_of

MAX_EXAMPLES = 50
KEYS = ("tool", "args", "history", "context", "user_message", "now", "expect")


def store_examples(
    project: Project, examples: Sequence[Mapping[str, Any] | str], *, tool: str = "", replacing: Iterable[str] = ()
) -> list[str]:
    """Store the new examples of a rule on `tool`, and return the digests of all. `replacing` are its former ones."""
    if len(examples) > MAX_EXAMPLES:
        raise RefusedError(f"A constraint takes up to {MAX_EXAMPLES} examples.", field="constraint.examples")
    recorded = list(load_examples(project.pk, replacing).values())
    digests = []
    for index, example in enumerate(examples):
        try:
            digests.append(example if isinstance(example, str) else _store(project, example, tool, recorded))
        except RefusedError as error:
            field = f"constraint.examples[{index}].{error.field}".rstrip(".")
            raise RefusedError(f"Example {index + 1}: {error.message}", field=field) from None
    return list(dict.fromkeys(digests))


def load_examples(project_id: int, digests: Iterable[str]) -> dict[str, Example]:
    """The examples by digest, in the order asked. One that was erased with its episode is left out."""
    wanted = list(digests)
    found = {row.digest: row for row in Example.objects.filter(project=project_id, digest__in=wanted)}
    return {digest: found[digest] for digest in wanted if digest in found}


def store_example(project: Project, example: Mapping[str, Any], episode_id: int | None, *, tool: str = "") -> str:
    """Store an example that is written out, to be erased with the episode that it quotes. Returns its digest."""
    content = _content(example, tool)
    row, _ = Example.objects.get_or_create(project=project, digest=digest_of(content), defaults={"content": content})
    if episode_id and row.episode_id is None:
        row.episode_id = episode_id
        row.save(update_fields=["episode"])
    return row.digest


def example_digest(example: Mapping[str, Any], *, tool: str = "") -> str:
    return digest_of(_content(example, tool))


def episode_quoted(example: Mapping[str, Any], originals: Iterable[Example]) -> int | None:
    """The episode of the original that this example was made from, if any."""
    return next((row.episode_id for row in originals if row.episode_id and _is_edited_from(example, row.content)), None)


def facts_of(call: ToolCall) -> dict[str, Any]:
    """A recorded call, written out as an example with no `expect`."""
    episode, transcript = call.episode, call.episode.transcript
    calls: list[Any] = list(episode.calls.order_by("position"))
    return example_from(
        calls, calls[call.position], context=transcript.context, now=episode.now, messages=transcript.messages
    )


def _content(example: Mapping[str, Any], tool: str) -> dict[str, Any]:
    content = {key: example[key] for key in KEYS if example.get(key) is not None}
    if content.get("tool") in (tool, ""):
        del content["tool"]
    return content


def _store(project: Project, example: Mapping[str, Any], tool: str, recorded: list[Example]) -> str:
    if example.get("expect") not in ("allow", "deny"):
        raise RefusedError("expect must be allow or deny.", field="expect")
    if "call" in example:
        call = _recorded_call(project, example["call"])
        return store_example(project, facts_of(call) | {"expect": example["expect"]}, call.episode_id, tool=tool)
    facts_from(_content(example, tool))
    return store_example(project, example, episode_quoted(example, recorded), tool=tool)


def _is_edited_from(example: Mapping[str, Any], original: Mapping[str, Any]) -> bool:
    """An example that is read, changed and sent back still quotes its episode, and must be erased with it."""
    return any(example.get(key) and example[key] == original.get(key) for key in ("args", "history", "user_message"))


def _recorded_call(project: Project, pk: object) -> ToolCall:
    call = ToolCall.objects.filter(project=project, pk=pk).first() if type(pk) is int else None
    if call is None:
        raise RefusedError(f"This project has no recorded call {pk}.", field="call")
    return call
