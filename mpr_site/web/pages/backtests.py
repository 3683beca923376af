"""Backtests, and the search for constraints that fit the episodes."""

from django import forms
from django.db.models import Q
from django.forms import model_to_dict
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from governance.backtests import start_backtest
from governance.constraints.compiler import compile_require
from governance.constraints.examples import store_examples
from governance.constraints.observed_fields import observe, unseen_values
from governance.constraints.tool_names import split_tools
from governance.job_retries import retry_job
from governance.models import Backtest, Role
from governance.review.constraint_gate import check_known_fields
from memory.errors import RefusedError
from memory.models import Outcome, RuleVersion
from mpr_site.templatetags.display import block_name
from mpr_site.web.access import Request, page
from mpr_site.web.draft_backtests import keep_draft
from mpr_site.web.fields import Id, Text
from mpr_site.web.filters import by_tool, tool_names
from mpr_site.web.forms import Form, read_query
from mpr_site.web.lists import PAGE_SIZE, Choices, Filter, Sorts, listed
from mpr_site.web.pages.constraint_editor import CEL_INPUT, ON_UNKNOWN
from mpr_site.web.responses import address, done, show
from mpr_site.web.results import backtest_result, blocks_of
from reflection.mining.job import start_mining
from reflection.mining.proposals import describe_duplicate, propose_suggestion
from reflection.models import Mining

BLOCKING = {
    "passed": ("Blocks passed episodes", Q(passed_episodes_blocked__gt=0)),
    "failed": ("Blocks only failures", Q(failed_episodes_blocked__gt=0, passed_episodes_blocked=0)),
}
BLOCK_SORTS: Sorts = {"outcome": ("Passed first", []), "episode": ("By episode", [])}


class BacktestForm(Form):
    do = "start"
    tool = Text("Tool", required=True, list="tools", maxlength=255, autocomplete="off")
    tools = Text("Also covers", autocomplete="off", placeholder="refund_*, credit")
    on_unknown = forms.ChoiceField(label="If the verdict is unknown", choices=ON_UNKNOWN, required=False)
    require = Text("Condition", "CEL that each call must satisfy.", required=True, strip=False, rows=3, **CEL_INPUT)

    def prepare(self) -> None:
        self.tool_names = tool_names(self.request.project)
        runs = self.request.project.runs.order_by("-pk")
        self.fields["run"] = forms.ModelChoiceField(runs, label="Episodes", empty_label="All runs", required=False)

    def clean_tools(self) -> list[str]:
        return split_tools(self.cleaned_data["tools"])

    def clean_on_unknown(self) -> str:
        return self.cleaned_data["on_unknown"] or "deny"


class SuggestionForm(Form):
    index = Id()


def _start(request: Request, pk: int | None = None) -> HttpResponse:
    values = BacktestForm.read(request)
    check_known_fields(request.project, (values["tool"], *values["tools"]), compile_require(values["require"]))
    started = start_backtest(actor=request.actor, **values)
    return redirect(address(request, "backtest", started.pk))


def _mine(request: Request) -> HttpResponse:
    return redirect(address(request, "suggestions", start_mining(project=request.project, actor=request.actor).pk))


@page(Role.QA, start=_start, mine=_mine)
def backtests(request: Request) -> HttpResponse:
    rows = Backtest.objects.filter(project=request.project, candidates=None)
    filters = [by_tool(rows), Filter.of("blocks", "Any result", BLOCKING)]
    listing = listed(
        request, rows.defer("blocked", "program"), search=["pk", "tool", "tools", "require"], filters=filters
    )
    return show(
        request,
        "backtests/list.html",
        listing=listing,
        live=any(not each.is_finished for each in listing.rows),
        form=BacktestForm(request, initial={"tool": read_query(request, "for")["for"]}),
        last_search=Mining.objects.filter(project=request.project, rule=None).only("created_at").last(),
    )


def _retry(request: Request, pk: int) -> HttpResponse:
    retry_job(actor=request.actor, job=get_object_or_404(Backtest, project=request.project, pk=pk))
    return done(request, "The backtest has started again.")


@page(Role.QA, start=_start, retry=_retry)
def backtest(request: Request, pk: int) -> HttpResponse:
    if request.htmx and read_query(request, "in")["in"] == "editor":
        return _draft_result(request, pk)
    subject = get_object_or_404(Backtest, project=request.project, pk=pk)
    keep_draft(request, subject)
    choices = Choices(request, [Filter("outcome", "Any outcome", Outcome.choices)], BLOCK_SORTS)
    blocks = [
        block
        for block in (blocks_of(subject) if choices.sort == "outcome" else subject.blocked)
        if choices.values.get("outcome", block["outcome"]) == block["outcome"]
        and choices.matches(block_name(block), block["task"], f"#{block['episode']}")
    ]
    listing = choices.page_of(blocks)
    same_tool = RuleVersion.objects.active().filter(project=request.project, tool=subject.tool).order_by("rule_id")
    initial = model_to_dict(subject, ["tool", "run", "on_unknown", "require"]) | {"tools": ", ".join(subject.tools)}
    return show(
        request,
        "backtests/detail.html",
        backtest=subject,
        form=BacktestForm(request, initial=initial),
        more_tools=initial["tools"],
        listing=listing,
        result=backtest_result(subject, listing.rows),
        rules=same_tool[:PAGE_SIZE],
        proposal=request.project.proposals.filter(Q(backtest=subject) | Q(candidates__backtest=subject)).first(),
        warnings=unseen_values(subject.program, observe(request.project, subject.scope)) if subject.is_finished else [],
    )


def _draft_result(request: Request, pk: int) -> HttpResponse:
    """The editor polls this, and may do so just after a newer backtest has replaced this one."""
    subject = Backtest.objects.filter(project=request.project, pk=pk).first()
    return (
        show(request, "editor/backtest.html", result=backtest_result(subject)) if subject else HttpResponse(status=204)
    )


def _take_suggestion(request: Request, mining: Mining) -> HttpResponse:
    index = SuggestionForm.read(request)["index"] or 0
    opened = propose_suggestion(actor=request.actor, mining=mining, index=index)
    return done(request, "Your proposal awaits review.", address(request, "proposal", opened.pk))


def _edit_suggestion(request: Request, mining: Mining) -> HttpResponse:
    index = SuggestionForm.read(request)["index"] or 0
    if index >= len(mining.suggestions):
        raise RefusedError("There is no such suggestion.")
    suggestion = mining.suggestions[index]
    start = {name: suggestion[name] for name in ("tool", "require", "message", "on_unknown")}
    start["example"] = store_examples(request.project, suggestion["examples"], tool=suggestion["tool"])
    editor = ("promote", mining.rule_id) if mining.rule_id else ("new-rule",)
    return redirect(address(request, *editor, **start))


def _search_again(request: Request, earlier: Mining) -> HttpResponse:
    mining = start_mining(project=request.project, actor=request.actor, rule=earlier.rule)
    return redirect(address(request, "suggestions", mining.pk))


@page(Role.QA, Mining, propose=_take_suggestion, edit=_edit_suggestion, again=_search_again)
def suggestions(request: Request, mining: Mining) -> HttpResponse:
    tested = Backtest.objects.defer("blocked", "program").in_bulk([each["backtest"] for each in mining.suggestions])
    rows = [
        each
        | {
            "backtest": tested.get(each["backtest"]),
            "program": compile_require(each["require"]),
            "standing": describe_duplicate(request.project, each),
        }
        for each in mining.suggestions
    ]
    version = RuleVersion.objects.filter(rule=mining.rule_id, is_latest=True).first()
    return show(request, "backtests/suggestions.html", mining=mining, suggestions=rows, version=version)
