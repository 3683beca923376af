"""The live part of the constraint editor: known fields, the reading, the examples, and a backtest as one types."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpResponse

from governance.backtests import start_backtest
from governance.constraints.compiler import compile_require
from governance.constraints.examples import store_examples
from governance.constraints.observed_fields import observe, unseen_values
from governance.constraints.samples import sample_calls, try_examples
from governance.constraints.tool_names import checked_tools, split_tools
from governance.review.constraint_gate import check_known_fields, missing_arguments
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.models import Mode, Project
from mpr_site.web.access import Request
from mpr_site.web.draft_backtests import replace_drafts
from mpr_site.web.fields import Id, Text, Texts
from mpr_site.web.forms import Form
from mpr_site.web.responses import show
from mpr_site.web.results import backtest_result
from reflection import llm

ON_UNKNOWN = [("deny", "Block the call"), ("allow", "Let the call through")]
ON_VIOLATION = [("block", "Block the call"), ("ask", "Ask a person")]
CEL_INPUT: dict[str, Any] = {
    "class_": "code growing",
    "maxlength": 4000,
    "spellcheck": "false",
    "placeholder": "args.amount <= 100",
}
MOST_CHIPS = 24


class ConstraintForm(Form):
    """What each live request of the editor posts. It takes anything, since it is read while it is being typed."""

    tool = Text(
        "Tool", "Leave it empty for a rule about the conversation.", list="tools", maxlength=255, autocomplete="off"
    )
    mode = Text()
    words = Text(
        "Say it in plain words", rows=2, class_="growing", placeholder="A refund may not exceed what the customer paid."
    )
    require = Text(
        "Condition", "CEL that each call must satisfy. Build it above, or type it.", strip=False, rows=4, **CEL_INPUT
    )
    message = Text(
        "Message", "What the agent is told when its call is denied, so that it can correct itself.", maxlength=1000
    )
    tools = Text(
        "Also covers",
        "More tools to check, with commas between them. In a name such as refund_*, the star stands for any text.",
        autocomplete="off",
        spellcheck="false",
    )
    on_violation = Text(
        "If a call breaks it",
        "A call that waits goes on once a reviewer allows it.",
        widget=forms.Select(choices=ON_VIOLATION),
    )
    on_unknown = Text(
        "If the verdict is unknown",
        "Such as when a field is absent, or nothing was looked up. "
        "A rule that asks a person does so here too, in place of blocking.",
        widget=forms.Select(choices=ON_UNKNOWN),
    )
    example = Texts()


class ExampleForm(Form):
    do = "examples"
    written = Text(
        "The call, as JSON",
        "Beside args, it may have tool, history, context, user_message and now.",
        strip=False,
        rows=3,
        class_="code",
        spellcheck="false",
        placeholder='{"args": {"amount": 900}}',
    )
    expect = Text()
    call = Id()
    remove = Text()


def constraint_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """The constraint in the values of a `ConstraintForm`."""
    return {
        "require": values["require"],
        "message": values["message"],
        "on_unknown": values["on_unknown"] or "deny",
        "on_violation": values["on_violation"] or "block",
        "tools": split_tools(values["tools"]),
        "examples": values["example"],
    }


def editor_context(request: Request, tool: str, constraint: Mapping[str, Any]) -> dict[str, Any]:
    """`compiled` is the constraint with its program, or None while it is empty or has a `fault`."""
    project, compiled, fault = request.project, None, None
    tools = constraint.get("tools", [])
    if require := constraint.get("require", "").rstrip():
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
        "examples": try_examples(project, (tool, *tools), constraint.get("examples", []), compiled),
        "known": _known_fields(project, tool),
        "more_tools": ", ".join(tools),
        "example_form": ExampleForm(request),
        "has_model": llm.is_configured(),
    }


def preview(request: Request, **route: int) -> HttpResponse:
    values = ConstraintForm.read(request)
    tool = values["tool"]
    context = editor_context(request, tool, constraint_of(values))
    if tool and values["mode"] != Mode.ADVICE and (compiled := context["compiled"]):
        try:
            tested = {name: compiled[name] for name in ("tools", "require", "on_unknown")}
            backtest = start_backtest(actor=request.actor, tool=tool, on_violation=values["on_violation"], **tested)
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


def change_examples(request: Request, **route: int) -> HttpResponse:
    values, change, refusal = ConstraintForm.read(request), ExampleForm.read(request), None
    digests = [digest for digest in values["example"] if digest != change["remove"]]
    try:
        digests += store_examples(request.project, _new_examples(change), tool=values["tool"])
    except RefusedError as error:
        refusal = error.message.removeprefix("Example 1: ")
    context = editor_context(request, values["tool"], constraint_of(values) | {"examples": digests})
    if refusal:
        context["example_form"] = ExampleForm(request, initial=change)
    return show(request, "editor/examples.html", **context, example_refusal=refusal)


def _new_examples(change: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not (expect := change["expect"]):
        return []
    if change["call"] is not None:
        return [{"call": change["call"], "expect": expect}]
    written = parse_json(change["written"])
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
