"""When a symptom that nobody has commented on has shown often enough to be worth a reviewer's time."""

from django.db.models import Exists, OuterRef, QuerySet

from governance.models import Proposal
from reflection.lessons.neighbours import Subject, live_subjects
from reflection.models import Reflection
from reflection.reflectors.cases import Case, Finding

# Each pair is a number of episodes, and of tasks among them. One pair must be reached.
ENOUGH = ((3, 2), (5, 1))
ENOUGH_IF_VAGUE = ((6, 4), (20, 1))
OCCURRENCES_READ = 100


def proposal_for(case: Case, finding: Finding) -> Proposal | None:
    """The proposal that this symptom last led to, whatever became of it."""
    latest = _alike(case, finding).exclude(proposal=None).select_related("proposal").order_by("-pk").first()
    return latest.proposal if latest else None


def earlier_occurrences(case: Case, finding: Finding) -> list[Reflection]:
    others = _alike(case, finding).filter(episode__erased_at=None).exclude(episode=case.episode)
    occurrences = others.select_related("episode").order_by("pk")[:OCCURRENCES_READ]
    return list({each.episode_id: each for each in occurrences}.values())


def recurs(case: Case, finding: Finding, earlier: list[Reflection]) -> bool:
    """Whether the symptom has occurred in enough episodes and tasks. In a sandbox once is enough."""
    episodes = [case.episode, *(each.episode for each in earlier)]
    tasks = {episode.task or episode.pk for episode in episodes}
    bars = ENOUGH_IF_VAGUE if finding.vague else ENOUGH
    return case.project.sandbox or any(len(episodes) >= least and len(tasks) >= spread for least, spread in bars)


def authored_subjects(case: Case, tool: str) -> list[Subject]:
    """The tool's rules and open proposals, except for unedited drafts from a symptom."""
    openers = Reflection.objects.filter(merged=False).exclude(pattern="")
    drafts = case.project.proposals.filter(Exists(openers.filter(proposal=OuterRef("pk"))), tool=tool, edition=1)
    from_symptoms = {each for draft in drafts.select_related("version") for each in (draft, draft.version)}
    return [each for each in live_subjects(case.project) if each.tool == tool and each not in from_symptoms]


def _alike(case: Case, finding: Finding) -> QuerySet[Reflection]:
    alike = Reflection.objects.filter(pattern=finding.pattern)
    return alike.filter(episode__run=case.episode.run_id) if case.project.sandbox else alike
