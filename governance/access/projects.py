"""Creating projects and changing their settings."""

from typing import Any

from django.db import IntegrityError, transaction
from django.utils.text import slugify

from governance import audit
from governance.access.actors import Actor, shell
from governance.models import AuditHead, Member, Role
from governance.review.publication import write_bundle
from governance.review.reviews import apply_approved
from governance.signals import settings_changed
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Project, Tool, User
from memory.text import checked_text

# The least and the most that each number may be.
NUMERIC_SETTINGS = {
    "quorum": (1, 10),
    "review_after_days": (1, 3650),
    "unused_after_days": (1, 3650),
    "daily_token_budget": (0, 2_000_000_000),
    "judged_percent": (0, 100),
}
SETTINGS = ("name", "solo_mode", *NUMERIC_SETTINGS)


def find_project(name: str) -> Project | None:
    return Project.objects.filter(slug=slugify(name, allow_unicode=True)).first()


def may_create_projects(user: User) -> bool:
    return user.is_superuser


def create_project(*, name: str, owner: User | None = None, synthetic: bool = False, sandbox: bool = False) -> Project:
    """Create a project with an empty bundle. `owner` creates it and becomes its admin; None is the shell."""
    if owner and not may_create_projects(owner):
        raise ForbiddenError("Only the site's owner can create a project.")
    name = checked_text(name, "name", required=True, longest=100)
    slug = slugify(name, allow_unicode=True)[:100]
    if not slug:
        raise RefusedError("A project's name needs a letter or a digit.", field="name")
    try:
        with transaction.atomic():
            project = Project.objects.create(name=name, slug=slug, synthetic=synthetic, sandbox=sandbox)
            AuditHead.objects.create(project=project)
            write_bundle(project)
            actor = shell(project)
            if owner:
                Member.objects.create(project=project, user=owner, role=Role.ADMIN)
                actor = Actor(project, Role.ADMIN, owner.username, owner)
            audit.record(actor, "project.created", f"project {slug}", after={"name": name, "sandbox": sandbox})
    except IntegrityError:
        raise ConflictError(f"There is a project named {slug} already.", field="name") from None
    return project


def find_or_create_project(name: str) -> Project:
    try:
        return find_project(name) or create_project(name=name)
    except ConflictError:
        return find_or_create_project(name)


def change_settings(*, actor: Actor, **settings: Any) -> None:
    """Change any of `SETTINGS`. The slug stays, since links and bundles hold it."""
    actor.require(Role.ADMIN)
    if unknown := settings.keys() - SETTINGS:
        raise RefusedError(f"{min(unknown)} is not a setting.", field=min(unknown))
    if "name" in settings:
        settings["name"] = checked_text(settings["name"], "name", required=True, longest=100)
    for name, (least, most) in NUMERIC_SETTINGS.items():
        if not least <= settings.get(name, least) <= most:
            raise RefusedError(f"{name} must be from {least:,} to {most:,}.", field=name)

    project = actor.project
    with locked(project):
        after = {name: value for name, value in settings.items() if value != getattr(project, name)}
        if after:
            before = {name: getattr(project, name) for name in after}
            Project.objects.filter(pk=project.pk).update(**after)
            audit.record(actor, "project.changed", f"project {project.slug}", before=before, after=after)
            project.refresh_from_db()
            settings_changed.send(Project, project=project, names=set(after))
        if after.keys() & {"quorum", "solo_mode"}:
            apply_approved(actor=actor)


def acknowledge_tool(*, actor: Actor, tool: Tool) -> None:
    """End the alert on a new tool: someone has made sure that it is not a renamed one."""
    actor.require(Role.REVIEWER)
    with locked(actor.project):
        if actor.project.tools.filter(pk=tool.pk, alert=True).update(alert=False):
            audit.record(actor, "tool.acknowledged", f"tool {tool.name}")
