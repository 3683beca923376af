"""Removing from suggestions whatever came from an episode that is erased."""

from django.db.models import Q

from governance.constraints.examples import example_digest
from governance.enforcement.decisions import decisions_of
from governance.models import Candidate, Example, Proposal
from governance.review.candidates import offered, withdraw_candidates
from memory.models import Episode
from reflection.models import Question
from reflection.suggestions.status import can_take_suggestions, start_suggestions


def forget_suggestions(episode: Episode) -> None:
    """Remove the suggestions that rest on an episode. Call it under the lock, before erasing examples and decisions."""
    _link_reported_calls(episode)
    project = episode.project
    examples = set(episode.examples.values_list("digest", flat=True))
    candidates = Candidate.objects.filter(proposal__project=project).values_list("proposal", "constraint")
    resting = [proposal for proposal, constraint in candidates if examples.intersection(constraint["examples"])]
    asked = Question.objects.filter(episode=episode)
    touched = Q(pk__in=resting) | Q(pk__in=asked.values("proposal")) | Q(pk__in=episode.evidence.values("proposal"))
    for proposal in project.proposals.filter(touched):
        withdraw_candidates(offered(proposal))
        if proposal.state != Proposal.State.APPLIED:
            # Those that reviews name are left, and a message may quote the feedback.
            for candidate in proposal.candidates.all():
                candidate.constraint["message"] = ""
                candidate.save()
        proposal.model_drafts.all().delete()
        if proposal.searches.all().delete()[0] and can_take_suggestions(proposal):
            start_suggestions(proposal)
    asked.delete()


def _link_reported_calls(episode: Episode) -> None:
    """Link to this episode the examples and questions from blocks that were reported before it was posted."""
    if not episode.external_id:
        return
    reported = decisions_of(episode).exclude(flags=None).exclude(args=None)
    for decision in reported:
        examples = [{"tool": decision.tool, "args": decision.args, "expect": "allow"}]
        questions = Question.objects.filter(proposal__rule=decision.rule_id, episode=None)
        examples += [{**question.call, "expect": question.answer} for question in questions.exclude(answer="")]
        # An example names its tool only where that is not its rule's own.
        digests = [example_digest(each, tool=own) for each in examples for own in ("", each.get("tool", ""))]
        Example.objects.filter(project=episode.project_id, digest__in=digests, episode=None).update(episode=episode)
        questions.update(episode=episode)
