"""Erases one episode's content on request."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.enforcement.decisions import decisions_of
from governance.enforcement.holds import erase_holds
from governance.models import Evidence, Flag, Proposal, Role
from governance.redaction import find_sealed, redact_sealed
from governance.review.proposals import close
from memory.database import sqlite_residue
from memory.database.locks import locked
from memory.episodes.tallies import changing
from memory.jobs import runner
from memory.models import SPEC_FIELDS, Episode, EpisodeEmbedding, JobState, Transcript
from memory.redaction.values import Redactor
from memory.text import checked_text
from reflection.ingest.redaction import checked_texts, redact_tables, refuse_during_upload
from reflection.models import Judgement, ModelCall, Sign, Trace
from reflection.suggestions.erasure import forget_suggestions

DROPPED = (Proposal.State.REJECTED, Proposal.State.WITHDRAWN)


def erase_episode(*, actor: Actor, episode: Episode, reason: str, redact: Sequence[str] = ()) -> None:
    """Remove an episode's content and every quotation of it, and replace each text of `redact` in the whole project.

    Its ids and outcome stay, so that counts and links hold and importing it again adds nothing. Rules stay too.
    """
    actor.require(Role.ADMIN)
    reason, texts = checked_text(reason, "reason", required=True), checked_texts(redact)
    if texts:
        _erase_and_redact(actor, episode, reason, texts)
    else:
        _erase(actor, episode, {"reason": reason})
    transaction.on_commit(_remove_residue)


def _erase_and_redact(actor: Actor, episode: Episode, reason: str, texts: Sequence[str]) -> None:
    """Whatever can be refused, and the rules that agents fetch, change in one transaction. Other tables follow."""
    project = actor.project
    found = find_sealed(project, Redactor(texts))
    with locked(project):
        refuse_during_upload(project)
        redactor = Redactor(texts, first_number=project.redactions + 1)
        project.redactions += len(texts)
        project.save(update_fields=["redactions"])
        _erase(actor, episode, {"reason": redactor.replace(reason), "redacted_texts": len(texts)})
        redact_sealed(actor=actor, subject=episode, found=found, redactor=redactor)
    redact_tables(actor=actor, subject=episode, redactor=redactor)
    episode.refresh_from_db()


def _erase(actor: Actor, episode: Episode, details: dict[str, object]) -> None:
    project = actor.project
    with locked(project), changing(episode):
        # This waits for a live check under way, whose decisions are then blanked below.
        project.live_episodes.filter(identity=episode.identity).delete()
        episode.request, episode.has_feedback, episode.erased_at = "", None, episode.erased_at or timezone.now()
        # Saved first, so that a check which is being recorded either sees this or is seen.
        episode.save()
        forget_suggestions(episode)
        Transcript(episode=episode).save()
        if episode.external_id:
            decisions = decisions_of(episode)
            Flag.objects.filter(decision__in=decisions).update(detail="")
            decisions.update(args=None, message="")
            erase_holds(episode)
            Trace.objects.filter(project=project, external_id=episode.external_id).delete()
        clear_model_calls([episode.pk])
        episode.reflections.update(reason="", error="", draft=None)
        episode.reflections.filter(state__in=runner.UNFINISHED).update(
            state=JobState.FAILED, error="Its episode was erased.", finished_at=episode.erased_at
        )
        episode.evidence.update(quote="")
        _erase_drafts(episode)
        for rows in (episode.calls, episode.feedback, episode.examples):
            rows.all().delete()
        for derived in (EpisodeEmbedding, Judgement, Sign):
            derived.objects.filter(episode=episode).delete()
        audit.record(actor, "episode.erased", episode, after=details)
        sqlite_residue.mark_erased()


def _remove_residue() -> None:
    sqlite_residue.compact_if_small()
    sqlite_residue.mark_erased()
    sqlite_residue.empty_log_if_marked()


def _erase_drafts(episode: Episode) -> None:
    """Blank and withdraw the generated drafts that nobody approved or edited, and whose evidence is all erased."""
    origins = (Proposal.Origin.BUILT_IN, Proposal.Origin.MODEL)
    elsewhere = Evidence.objects.filter(proposal=OuterRef("pk"), episode__erased_at=None)
    ids = [
        *episode.reflections.values_list("proposal", flat=True),
        *episode.evidence.values_list("proposal", flat=True),
    ]
    drafts = Proposal.objects.filter(~Exists(elsewhere), pk__in=ids, origin__in=origins, edition=1)
    for draft in drafts.exclude(state=Proposal.State.APPLIED):
        draft.title, draft.spec, draft.reason = "Erased with its episode", dict.fromkeys(SPEC_FIELDS, ""), ""
        close(draft, draft.state if draft.state in DROPPED else Proposal.State.WITHDRAWN)


def clear_model_calls(episode_ids: Sequence[int]) -> None:
    """Blank the prompts and replies that quote these episodes. The rows stay, since the token budget counts them."""
    for quoting in (Q(episodes__in=episode_ids), Q(reflection__episode__in=episode_ids)):
        ModelCall.objects.filter(quoting).update(prompt=[], reply="", error="")
