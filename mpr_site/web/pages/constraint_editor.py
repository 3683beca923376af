"""The live part of the constraint editor: known fields, the reading, the examples, and a backtest as one types."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse

from governance.backtests import start_backtest
from governance.constraints.compiler import compile_require
from governance.constraints.examples import store_examples
from governance.constraints.observed_fields import observe, unseen_values
from governance.constraints.samples import sample_calls, try_examples
from governance.constraints.tool_names import checked_tools, split_tools
from governance.review.gate import check_known_fields, missing_arguments
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.models import Mode, Project
from memory.text import storable
from mpr_site.web.access import Request
from mpr_site.web.draft_backtests import replace_drafts
from mpr_site.web.inputs import posted, whole
from mpr_site.web.pages.condition_builder import pickers, translate
from mpr_site.web.responses import show
from mpr_site.web.results import backtest_result
from reflection import llm

ON_UNKNOWN = [("deny", "Block the call"), ("allow", "Let the call through")]
ON_VIOLATION = [("block", "Block the call"), ("ask", "Ask a person")]
MOST_CHIPS = 24


def posted_constraint(request: Request) -> dict[str, Any]:
    return {
        "require": posted(request, "require"),
        "message": posted(request, "message"),
        "on_unknown": posted(request, "on_unknown") or "deny",
        "on_violation": posted(request, "on_violation") or "block",
        "tools": split_tools(posted(request, "tools")),
        "examples": [storable(digest) for digest in request.POST.getlist("example")],
    }


def editor_context(request: Request, tool: str, constraint: Mapping[str, Any]) -> dict[str, Any]:
    """`compiled` is the constraint with its program, or None while it is empty or has a `fault`."""
    project, compiled, fault = request.project, None, None
    tools = constraint.get("tools", [])
    if require := constraint.get("require", "").replace("\r\n", "\n").rstrip():
        try:
            program = compile_require(require)
            check_known_fields(project, (tool, *checked_tools(tools)), program)
        except RefusedError as error:
            fault = error
        else:
            on_unknown = "allow" if constraint.get("on_unknown") == "allow" else "deny"
            compiled = {"require": require, "program": program, "on_unknown": on_unknown, "tools": tools}
    return {
        "tool": tool,
        "constraint": constraint,
        "compiled": compiled,
        "fault": fault,
        "examples": try_examples(project, (tool, *tools), map(storable, constraint.get("examples", [])), compiled),
        "known": _known_fields(project, tool),
        "more_tools": ", ".join(tools),
        "on_unknown": ON_UNKNOWN,
        "on_violation": ON_VIOLATION,
        "has_model": llm.is_configured(),
    }


def _preview(request: Request, **route: int) -> HttpResponse:
    tool = posted(request, "tool").strip()
    context = editor_context(request, tool, posted_constraint(request))
    if tool and posted(request, "mode") != Mode.ADVICE and (compiled := context["compiled"]):
        try:
            tested = {name: compiled[name] for name in ("tools", "require", "on_unknown")}
            on_violation = posted(request, "on_violation")
            backtest = start_backtest(actor=request.actor, tool=tool, on_violation=on_violation, **tested)
        except RefusedError as error:
            context["fault"] = error
        else:
            replace_drafts(request, backtest)
            context |= {
                "result": backtest_result(backtest),
                "samples": sample_calls(request.project, backtest.scope, compiled),
                "warnings": [
                    *missing_arguments(request.project, backtest.scope, backtest.program),
                    *unseen_values(backtest.program, observe(request.project, backtest.scope)),
                ],
            }
    return show(request, "editor/preview.html", **context)


def _change_examples(request: Request, **route: int) -> HttpResponse:
    constraint, refusal = posted_constraint(request), None
    digests = [digest for digest in constraint["examples"] if digest != posted(request, "remove")]
    try:
        digests += store_examples(request.project, _new_examples(request), tool=posted(request, "tool").strip())
    except RefusedError as error:
        refusal = error.message.removeprefix("Example 1: ")
    context = editor_context(request, posted(request, "tool").strip(), constraint | {"examples": digests})
    written = posted(request, "written") if refusal else ""
    return show(request, "editor/examples.html", **context, example_refusal=refusal, written=written)


LIVE_ACTIONS = {"preview": _preview, "examples": _change_examples, "pickers": pickers, "translate": translate}


def _new_examples(request: Request) -> list[dict[str, Any]]:
    expect = posted(request, "expect")
    if not expect:
        return []
    if call := posted(request, "call"):
        return [{"call": whole(call), "expect": expect}]
    written = parse_json(posted(request, "written"))
    if not isinstance(written, dict) or "args" not in written:
        raise RefusedError('Write a JSON object with the call’s arguments under "args".')
    return [written | {"expect": expect}]


def _known_fields(project: Project, name: str) -> dict[str, list[str]]:
    """What a condition on this tool can read, as text to insert, by where it comes from."""
    catalogue = list(project.tools.defer("parameters", "description").order_by("-call_count"))
    arguments: dict[str, str] = next((tool.argument_fields for tool in catalogue if tool.name == name), {})
    names = [path for path in arguments if path.isidentifier()]
    known = {"The call’s arguments": [f"args.{path}" for path in names]}
    for key in (path for path in names if arguments[path] == "string" and path.lower().endswith("id")):
        fields = {path: None for tool in catalogue if key in tool.result_fields for path in tool.result_fields}
        others = [path for path in fields if path.isidentifier() and path != key]
        known[f"What was looked up by its {key}"] = [f'seen("{key}", args.{key}).{path}' for path in others]
    known["An argument as shell commands"] = [f"commands(args.{path})" for path in names if arguments[path] == "string"]
    known["Earlier calls"] = ["history", *(f'calls("{tool.name}")' for tool in catalogue if tool.name.isprintable())]
    known["The conversation"] = ["tool", "user_message", "now", "context"]
    return {source: texts[:MOST_CHIPS] for source, texts in known.items() if texts}
