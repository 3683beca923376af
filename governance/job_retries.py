"""Running a failed job again at someone's request."""

from governance.access.actors import Actor
from governance.models import Role
from memory.jobs import runner
from memory.models import Job


def retry_job(*, actor: Actor, job: Job) -> None:
    actor.require(Role.QA)
    runner.retry(job)
