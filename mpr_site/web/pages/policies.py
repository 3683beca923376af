"""Written policies: their editions, and each sentence with the rule that holds it."""

from itertools import groupby
from typing import Any

from django import forms
from django.db.models import Exists, OuterRef, Q
from django.http import HttpResponse, QueryDict
from django.utils.html import format_html_join

from governance.models import Role
from memory.errors import RefusedError
from memory.models import JobState
from memory.text import excerpt
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Document
from mpr_site.web.filters import tool_names
from mpr_site.web.forms import Form
from mpr_site.web.lists import PAGE_SIZE, Choices, Filter, listed
from mpr_site.web.pages.uploads import retry_import
from mpr_site.web.responses import address, done, show
from reflection.models import Passage, PolicyDocument
from reflection.policies.imports import start_policy_import
from reflection.policies.placement import Sentence, place_sentence, sentences_of

SENTENCES_PER_PAGE = 100
BY_PLACEMENT = Filter("show", "All sentences", [("unplaced", "Unplaced"), ("placed", "Placed")])
NEW_RULE = "new:"


class PolicyForm(Form):
    do = "upload"
    file = Document(
        "Policy file", "Markdown or plain text. Bring in some episodes first, so that the project’s tools are known."
    )


class PlacementForm(forms.Form):
    sentence = forms.CharField()

    def __init__(self, data: QueryDict, document: PolicyDocument) -> None:
        super().__init__(data)
        self.passages = {str(each.pk): each for each in document.passages.only("pk", "document")}
        targets = [*self.passages, *dict(_new_rules(document))]
        self.fields["target"] = forms.ChoiceField(choices=[(each, each) for each in targets])


def _upload(request: Request) -> HttpResponse:
    name, data = PolicyForm.read(request)["file"]
    document = start_policy_import(actor=request.actor, name=name, data=data)
    message = f"This is {document}, which was imported already." if document.is_repeat else f"Received as {document}."
    return done(request, message, address(request, "policy", document.pk))


@page(Role.QA, upload=_upload)
def policies(request: Request) -> HttpResponse:
    documents = PolicyDocument.objects.filter(project=request.project)
    later = documents.filter(series=OuterRef("series"), pk__gt=OuterRef("pk"))
    rows = documents.defer("text").annotate(superseded=Exists(later))
    editions = Filter("edition", "All editions", [("latest", "Latest editions")], lambda _: Q(superseded=False))
    listing = listed(request, rows, search=["name", "text"], filters=[editions])
    live = any(not each.is_finished for each in listing.rows)
    return show(request, "policies/list.html", form=PolicyForm(request), listing=listing, live=live)


def _place(request: Request, document: PolicyDocument) -> HttpResponse:
    form = PlacementForm(request.POST, document)
    if not form.is_valid():
        raise RefusedError("Choose a sentence, and one of the rules on offer.")
    key, target = form.cleaned_data["sentence"], form.cleaned_data["target"]
    passage, tool = form.passages.get(target), target.removeprefix(NEW_RULE)
    proposal = place_sentence(actor=request.actor, document=document, key=key, passage=passage, tool=tool)
    return done(request, f"The sentence is in proposal {proposal.pk}.", f"{request.get_full_path()}#{key}")


@page(Role.QA, PolicyDocument, retry=retry_import, place=_place)
def policy(request: Request, document: PolicyDocument) -> HttpResponse:
    sentences = sentences_of(document) if document.state == JobState.DONE else []
    choices = Choices(request, [BY_PLACEMENT], {"order": ("As written", [])})
    hidden = {"unplaced": True, "placed": False}.get(choices.values.get("show", ""))
    shown = [each for each in sentences if each.is_placed is not hidden and choices.matches(each.statement.line(0))]
    listing = choices.page_of(shown, size=SENTENCES_PER_PAGE)
    is_latest = not document.is_overtaken()
    return show(
        request,
        "policies/detail.html",
        document=document,
        listing=listing,
        policy_sections=_sections(listing.rows, sentences),
        targets=is_latest and _targets(document, sentences, conversation=True),
        tool_targets=is_latest and _targets(document, sentences, conversation=False),
        total=len(sentences),
        unplaced=sum(not each.is_placed for each in sentences),
        editions=document.editions.defer("text").reverse()[:PAGE_SIZE],
    )


def _sections(shown: list[Sentence], sentences: list[Sentence]) -> list[dict[str, Any]]:
    """The sentences under their headings, each section with the one passage that holds others of its sentences."""
    sections = []
    for headings, grouped in groupby(shown, key=lambda each: each.statement.headings):
        holders = _holders([each for each in sentences if each.statement.headings == headings])
        likely = _option(holders[0]) if len(holders) == 1 else None
        sections.append({"headings": headings, "sentences": list(grouped), "likely": likely})
    return sections


def _targets(document: PolicyDocument, sentences: list[Sentence], *, conversation: bool) -> str:
    """The options of every row's menu, rendered once."""
    new = [each for each in _new_rules(document) if conversation or each[0] != NEW_RULE]
    holders = [_option(each) for each in _holders(sentences) if conversation or each.tool]
    return format_html_join("", '<option value="{}">{}</option>', [*new, *holders])


def _new_rules(document: PolicyDocument) -> list[tuple[str, str]]:
    tools = tool_names(document.project)
    return [(NEW_RULE + tool, f"New rule on {tool or 'the conversation'}") for tool in ["", *tools]]


def _holders(sentences: list[Sentence]) -> list[Passage]:
    return list({mark.passage: None for each in sentences for mark in each.marks if mark.holds})


def _option(passage: Passage) -> tuple[str, str]:
    return str(passage.pk), f"Add to “{excerpt(passage.heading, 40)}” ({passage.tool or 'conversation'})"
