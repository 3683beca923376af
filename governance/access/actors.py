"""Who is acting, in which project, and with what role."""

from dataclasses import dataclass

from django.db.models import QuerySet

from governance.models import Member, Role
from memory.errors import ForbiddenError
from memory.models import Project, User


@dataclass(frozen=True)
class Actor:
    project: Project
    role: str
    name: str
    user: User | None = None

    def has(self, role: str) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    def require(self, role: str) -> None:
        if not self.has(role):
            raise ForbiddenError(f"This takes the {role} role; {self.name} acts with the {self.role} role.")


def actor_for(user: User, project: Project) -> Actor | None:
    """The user as an actor in this project, or None if they are not a member."""
    if user.is_superuser:
        return Actor(project, Role.ADMIN, user.username, user)
    member = Member.objects.filter(project=project, user=user).first()
    return Actor(project, member.role, user.username, user) if member else None


def is_admin(user: User, project: Project) -> bool:
    actor = actor_for(user, project)
    return actor is not None and actor.has(Role.ADMIN)


def shell(project: Project) -> Actor:
    """Whoever runs a command on the server. They can read the database, so they act as an admin."""
    return Actor(project, Role.ADMIN, "the shell")


def on_behalf_of(project: Project, user: User | None, name: str) -> Actor:
    """The actor for a background job that someone started. It may propose in their name, and never decide."""
    return Actor(project, Role.QA, name, user)


def projects_of(user: User) -> QuerySet[Project]:
    projects = Project.objects.all() if user.is_superuser else Project.objects.filter(members__user=user)
    return projects.order_by("name")


def lesser_role(first: str, second: str) -> str:
    return min(first, second, key=Role.values.index)
