"""The list of projects, a new project, and a project's settings."""

from django.db.models import OuterRef, Subquery, Sum
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from governance.access.actors import projects_of
from governance.access.projects import NUMERIC_SETTINGS, SETTINGS, change_settings, create_project, may_create_projects
from governance.models import Member, Role
from memory.errors import RefusedError
from memory.models import Tally
from mpr_site.web.access import SIGNED_IN, Request, page
from mpr_site.web.inputs import posted, posted_number
from mpr_site.web.lists import BY_AGE, listed
from mpr_site.web.responses import done, show
from reflection import llm

SAMPLES = (0, 1, 5, 10, 25, 50, 100)


@page(SIGNED_IN)
def home(request: Request) -> HttpResponse:
    slugs = list(projects_of(request.user).values_list("slug", flat=True)[:2])
    return redirect("overview", slugs[0]) if len(slugs) == 1 else redirect("projects")


def _create(request: Request) -> HttpResponse:
    project = create_project(name=posted(request, "name"), owner=request.user, sandbox="sandbox" in request.POST)
    return done(request, f"{project.name} is ready.", reverse("overview", args=[project.slug]))


@page(SIGNED_IN, create=_create)
def projects(request: Request) -> HttpResponse:
    tallies = Tally.objects.filter(project=OuterRef("pk")).values("project").annotate(total=Sum("episodes"))
    role = Member.objects.filter(project=OuterRef("pk"), user=request.user).values("role")
    rows = projects_of(request.user).annotate(episode_count=Subquery(tallies.values("total")), role=Subquery(role))
    listing = listed(request, rows, search=["name"], sorts={"name": ("By name", ["name"]), **BY_AGE})
    return show(request, "projects/list.html", listing=listing, may_create=may_create_projects(request.user))


def _change(request: Request) -> HttpResponse:
    numbers = {name: posted_number(request, name) for name in NUMERIC_SETTINGS if name in request.POST}
    for name, number in numbers.items():
        if number is None:
            raise RefusedError(f"{name} must not be empty.", field=name)
    values = {"name": posted(request, "name"), "solo_mode": "solo_mode" in request.POST, **numbers}
    # A value that was left as the page showed it must not undo what a colleague has saved since.
    changed = {name: value for name, value in values.items() if str(value) != request.POST.get(f"initial-{name}")}
    change_settings(actor=request.actor, **changed)
    return done(request, "The settings are saved.")


@page(Role.ADMIN, save=_change)
def settings(request: Request) -> HttpResponse:
    initial = {name: posted(request, f"initial-{name}") or str(getattr(request.project, name)) for name in SETTINGS}
    shares = sorted({*SAMPLES, request.project.judged_percent})
    samples = [(each, {0: "Off", 100: "All"}.get(each, f"A sample of {each}%")) for each in shares]
    return show(request, "projects/settings.html", initial=initial, samples=samples, has_model=llm.is_configured())
