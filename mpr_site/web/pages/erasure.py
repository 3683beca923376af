"""Erasing an episode: what it led to, and the texts that are to go from everywhere."""

from typing import Any

from django.http import HttpResponse
from django.utils.text import capfirst

from governance.models import Role
from memory.errors import RefusedError
from memory.models import Episode
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Text, Texts
from mpr_site.web.forms import Form
from mpr_site.web.responses import address, counted, done, show
from reflection.ingest.consequences import details_in, proposals_from, versions_from
from reflection.ingest.erasure import erase_episode
from reflection.ingest.redaction import count_copies

MOST_SHOWN = 30


class RedactionForm(Form):
    """Its values include all the `texts` to redact."""

    detail = Texts()
    redact = Text(
        "Other texts, one on each line",
        "Any case, spacing and punctuation is found. Give each other spelling too.",
        rows=3,
        spellcheck="false",
        autocomplete="off",
    )

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        return values | {
            "texts": [text for text in (*values["detail"], *values["redact"].splitlines()) if text.strip()]
        }


class ErasureForm(RedactionForm):
    do = "erase"
    reason = Text("Reason", "It goes into the audit log.", required=True)


def _erase(request: Request, subject: Episode) -> HttpResponse:
    values = ErasureForm.read(request)
    texts = values["texts"]
    erase_episode(actor=request.actor, episode=subject, reason=values["reason"], redact=texts)
    redacted = f" The project no longer holds the {counted(len(texts), 'text')} that you marked." if texts else ""
    return done(request, f"The episode’s content is erased.{redacted}", address(request, "episode", subject.pk))


def _find(request: Request, subject: Episode) -> HttpResponse:
    context: dict[str, Any] = {}
    try:
        if texts := RedactionForm.read(request)["texts"]:
            counts = count_copies(project=request.project, texts=texts)
            copies = [(capfirst(model._meta.verbose_name_plural), count) for model, count in counts.items()]
            context = {"texts": texts, "copies": copies}
    except RefusedError as error:
        context = {"fault": error.message}
    return show(request, "episodes/copies.html", **context)


@page(Role.ADMIN, Episode, erase=_erase, find=_find)
def erasure(request: Request, subject: Episode) -> HttpResponse:
    return show(
        request,
        "episodes/erasure.html",
        episode=subject,
        form=ErasureForm(request),
        details=details_in(subject)[:MOST_SHOWN],
        versions=versions_from(subject)[:MOST_SHOWN],
        proposals=proposals_from(subject).prefetch_related("reviews")[:MOST_SHOWN],
        most_shown=MOST_SHOWN,
    )
