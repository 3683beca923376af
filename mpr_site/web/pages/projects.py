"""The list of projects, a new project, and a project's settings."""

from typing import Any

from django import forms
from django.db.models import OuterRef, Subquery, Sum
from django.forms import model_to_dict
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from governance.access.actors import projects_of
from governance.access.projects import NUMERIC_SETTINGS, SETTINGS, change_settings, create_project, may_create_projects
from governance.models import Member, Role
from memory.models import Tally
from mpr_site.web.access import SIGNED_IN, Request, page
from mpr_site.web.fields import Integer, Text
from mpr_site.web.forms import Form
from mpr_site.web.lists import BY_AGE, listed
from mpr_site.web.responses import done, show
from reflection import llm

SAMPLES = (0, 1, 5, 10, 25, 50, 100)


class ProjectForm(Form):
    do = "create"
    name = Text("Name", required=True, maxlength=100, placeholder="Support agent")
    sandbox = forms.BooleanField(
        label="Make it a sandbox",
        required=False,
        help_text="Experiments may approve their own proposals in a sandbox. This cannot be changed later.",
    )


class SettingsForm(Form):
    do = "save"
    name = Text("Name", required=True, maxlength=100)
    quorum = Integer(label="Approvals that a proposal needs")
    solo_mode = forms.BooleanField(
        required=False,
        help_text="People may approve their own proposals. "
        "It is meant for a team of one, and each such approval is marked in the audit log.",
    )
    review_after_days = Integer(
        label="Days until a rule is due for review", help_text="Counted from its next approval or renewal."
    )
    unused_after_days = Integer(
        label="Days until a rule counts as unused", help_text="Not retrieved or checked, or its tool not seen."
    )
    daily_token_budget = Integer(help_text="The day is counted in UTC. The built-in reflector uses no tokens.")
    judged_percent = Integer(
        label="Judge unrated episodes",
        widget=forms.Select,
        help_text="Their transcripts go to the model, which judges them against the written policy and the rules: "
        "new ones, and the newest 1,000 that are here. Those that it calls failed wait in the QA queue for a person.",
    )

    def __init__(self, request: Request, data: QueryDict | None = None) -> None:
        super().__init__(request, data, initial=model_to_dict(request.project, SETTINGS))
        for field in self.fields.values():
            field.show_hidden_initial = True
        for name, (least, most) in NUMERIC_SETTINGS.items():
            self.fields[name].required = data is None or name in data
            if name != "judged_percent":
                self.fields[name].widget.attrs |= {"min": least, "max": most}
        shares = sorted({*SAMPLES, request.project.judged_percent})
        self.fields["judged_percent"].widget.choices = [
            (each, {0: "Off", 100: "All"}.get(each, f"A sample of {each}%")) for each in shares
        ]

    def clean(self) -> dict[str, Any]:
        """Only what was changed. A value left as the page showed it must not undo what a colleague has saved since."""
        return {
            name: value for name, value in self.cleaned_data.items() if name in self.changed_data and value is not None
        }


@page(SIGNED_IN)
def home(request: Request) -> HttpResponse:
    slugs = list(projects_of(request.user).values_list("slug", flat=True)[:2])
    return redirect("overview", slugs[0]) if len(slugs) == 1 else redirect("projects")


def _create(request: Request) -> HttpResponse:
    project = create_project(owner=request.user, **ProjectForm.read(request))
    return done(request, f"{project.name} is ready.", reverse("overview", args=[project.slug]))


@page(SIGNED_IN, create=_create)
def projects(request: Request) -> HttpResponse:
    tallies = Tally.objects.filter(project=OuterRef("pk")).values("project").annotate(total=Sum("episodes"))
    role = Member.objects.filter(project=OuterRef("pk"), user=request.user).values("role")
    rows = projects_of(request.user).annotate(episode_count=Subquery(tallies.values("total")), role=Subquery(role))
    listing = listed(request, rows, search=["name"], sorts={"name": ("By name", ["name"]), **BY_AGE})
    form = ProjectForm(request) if may_create_projects(request.user) else None
    return show(request, "projects/list.html", listing=listing, form=form)


def _change(request: Request) -> HttpResponse:
    change_settings(actor=request.actor, **SettingsForm.read(request))
    return done(request, "The settings are saved.")


@page(Role.ADMIN, save=_change)
def settings(request: Request) -> HttpResponse:
    return show(request, "projects/settings.html", form=SettingsForm(request), has_model=llm.is_configured())
