"""Taking in an edition of a written policy, and the job that turns it into proposals."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any
from uuid import UUID

from governance import audit
from governance.access.actors import Actor
from governance.models import Proposal, Role
from memory import limits
from memory.database.locks import locked, locked_batch
from memory.errors import RefusedError, TooLargeError
from memory.formats.text import decode_text
from memory.jobs import runner
from memory.models import JobState, Project
from memory.text import digest_of, excerpt, storable
from reflection import llm
from reflection.models import Passage, PolicyDocument
from reflection.policies import model_drafts, sentence_matches
from reflection.policies.edition_changes import PolicySummary, Proposer
from reflection.policies.plain_text import HTML_TAG
from reflection.policies.statements import Policy, Statement, read_policy
from reflection.policies.tool_mentions import ToolMatcher
from reflection.policies.topics import Topic, find_topics

POLICY_BYTES = limits.MEGABYTE
POLICY_RULES = 500
OTHER_FORMATS = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a Word file or an archive",
    b"\xd0\xcf\x11\xe0": "a Word file",
    b"{\\rtf": "rich text",
    b"\x1f\x8b": "compressed",
}


def start_policy_import(*, actor: Actor, name: str, data: bytes) -> PolicyDocument:
    """Keep the text as its policy's next edition, and start its import.

    A repeat of the latest edition returns it, unless new tools or a new model call for reading it again.
    """
    actor.require(Role.QA)
    name = excerpt(name, limits.NAME_CHARACTERS) or "policy"
    text = _policy_text(name, data)
    series = _series_of(actor.project, name, text)
    with locked(actor.project):
        documents = PolicyDocument.objects.filter(project=actor.project)
        # The second query finds a policy that was begun while the texts were being compared.
        latest = (documents.filter(series=series) if series else documents.filter(text=text)).order_by("pk").last()
        if latest and latest.text == text:
            if latest.state == JobState.FAILED:
                runner.retry(latest)
            if not latest.is_finished or not _needs_rereading(latest):
                latest.is_repeat = latest.is_finished
                return latest
        document = PolicyDocument(project=actor.project, name=name, text=text, edition=1)
        document.uploader, document.uploader_name = actor.user, actor.name
        if latest:
            document.series, document.edition = latest.series, latest.edition + (latest.text != text)
        audit.record(actor, "policy.imported", document, after={"digest": digest_of(text)})
        return runner.enqueue(document)


def run_policy_import(document: PolicyDocument) -> None:
    """Place every sentence first, and then store one topic at a time. Another attempt goes on where this one stops."""
    policy, basis = read_policy(document.text), _basis(document.project)
    summary = PolicySummary(**(document.summary or {}))
    last = document.editions.filter(pk__lt=document.pk, basis__isnull=False).last()
    known = read_policy(last.text).statements.keys() if last else set[str]()
    matcher = ToolMatcher(list(document.project.tools.all()), document.text)
    topics, found = _earlier_topics(document, policy), find_topics(policy, matcher)

    reread = last is not None and _needs_rereading(last)
    if reread:
        _empty_for_rereading(topics, found)
    held = {key for topic in topics for key in topic.lines}
    fresh = {key: each for key, each in policy.statements.items() if key not in held and (reread or key not in known)}
    left = _ask_model(document, topics, fresh, summary, reread=reread) if basis["model"] else fresh
    sentence_matches.place_by_structure(topics, found, left)
    sentence_matches.keep_moved(topics, fresh)
    _check_count(topics)

    proposer = Proposer(document, summary, edited=set(known ^ policy.statements.keys()))
    order = {key: position for position, key in enumerate(policy.statements)}
    asked = document.progress
    for done, topic in enumerate(topics, 1):
        topic.lines = dict(sorted(topic.lines.items(), key=lambda line: order[line[0]]))
        with locked_batch(document.project):
            if document.is_overtaken():
                summary.notes = ["A later edition came before this one was imported, and takes its place."]
                break
            runner.report_progress(document, asked + done, asked + len(topics))
            proposer.take(topic)
            document.editions.filter(pk=document.pk).update(summary=asdict(summary))
    else:
        document.basis = basis | {"model": basis["model"] and not left}
        summary.notes += _notes_on_placement(topics, matcher)
    document.summary = asdict(summary)


def _policy_text(name: str, data: bytes) -> str:
    if len(data) > POLICY_BYTES:
        raise TooLargeError(f"{name} is larger than a policy's limit of 1 MB.", field="file")
    kind = next((kind for start, kind in OTHER_FORMATS.items() if data.startswith(start)), "")
    text = decode_text(data).rstrip("\x1a")
    tagged = [bool(HTML_TAG.match(line)) for line in map(str.strip, text.splitlines()) if line]
    if re.match(r"\s*<(!doctype html|html)\b", text, re.IGNORECASE) or sum(tagged) > len(tagged) / 2:
        kind = "a web page"
    if kind or "\x00" in text:
        raise RefusedError(f"{name} is {kind or 'not text'}. Save it as Markdown or plain text.", field="file")
    if not text.strip():
        raise RefusedError(f"{name} is empty.", field="file")
    return storable(text).rstrip()


def _series_of(project: Project, name: str, text: str) -> UUID | None:
    """The policy of which this text is an edition, if any: by its name, or else by what it says."""
    documents = PolicyDocument.objects.filter(project=project).order_by("pk")
    names = set(documents.values_list("series", "name"))
    latest = documents.filter(pk__in=dict(documents.values_list("series", "pk")).values())
    policy, scores = read_policy(text), {}
    for each in latest:
        same_name = (each.series, name) in names
        scores[each.series] = sentence_matches.edition_similarity(policy, read_policy(each.text), same_name=same_name)
    return max(scores, key=scores.__getitem__) if any(scores.values()) else None


def _basis(project: Project) -> dict[str, Any]:
    return {"tools": digest_of(sorted(project.tools.values_list("name", flat=True))), "model": llm.is_configured()}


def _needs_rereading(document: PolicyDocument) -> bool:
    """Whether the project has other tools, or has got a model, since this edition was read."""
    if document.basis == {}:  # The first release did not record it.
        passages = document.passages
        has_new_model = llm.is_configured() and not passages.filter(by_model=True).exists()
        return has_new_model or (document.project.tools.exists() and not passages.exclude(tool="").exists())
    before, now = document.basis, _basis(document.project)
    return before is None or before["tools"] != now["tools"] or (now["model"] and not before["model"])


def _earlier_topics(document: PolicyDocument, policy: Policy) -> list[Topic]:
    current = Passage.objects.filter(document__in=document.editions, superseded=False).order_by("document", "pk")
    topics = []
    for pk, passages in groupby(current.select_related("proposal"), key=lambda passage: passage.document_id):
        old_lines = sentence_matches.lines_of(passages, read_policy(document.editions.get(pk=pk).text))
        topics += [sentence_matches.carried_over(passage, lines, policy) for passage, lines in old_lines.items()]
    return topics


def _empty_for_rereading(topics: Sequence[Topic], found: Sequence[Topic]) -> None:
    """Empty the topics that were placed by structure alone, where a model or a new tool can now place them better.

    An untouched proposal gives up its sentences if there is a model, or if structure no longer places them. Without
    a model, a conversation rule also gives up those that now belong to a new tool.
    """
    placed_tools = {"", *(topic.tool for topic in topics)}
    placed = {key for each in found for key in each.lines}
    on_new_tools = {key for each in found if each.tool not in placed_tools for key in each.lines}
    for topic in topics:
        if topic.before is None or topic.before.by_model or topic.before.by_person:
            continue
        if _is_untouched(topic.before.undecided) and (llm.is_configured() or placed.isdisjoint(topic.lines)):
            topic.lines, topic.is_emptied = {}, True
        elif not topic.tool and not llm.is_configured():
            topic.lines = {key: line for key, line in topic.lines.items() if key not in on_new_tools}


def _is_untouched(proposal: Proposal | None) -> bool:
    if proposal is None or proposal.rule_id or proposal.edition > 1:
        return False
    return not (proposal.reviews.exists() or proposal.evidence.exclude(episode=None).exists())


def _ask_model(
    document: PolicyDocument, topics: list[Topic], fresh: dict[str, Statement], summary: PolicySummary, *, reread: bool
) -> dict[str, Statement]:
    """Have the model read each part that has changed. Returns the fresh statements that it could not read."""
    policy = read_policy(document.text)
    parts = model_drafts.in_parts(list(policy.statements.values()))
    existing = model_drafts.topics_by_part([topic for topic in topics if not topic.is_emptied], parts)
    left = dict(fresh)
    for index, part in enumerate(parts):
        keys = {each.key for each in part} & fresh.keys()
        if not (reread or keys or any(topic.lines and topic.lines != topic.old_lines for topic in existing[index])):
            continue
        runner.report_progress(document, index + 1, len(parts) + 1)
        try:
            topics += model_drafts.place_by_model(document.project, policy.title, part, existing[index], keys)
        except (llm.UnusableReplyError, llm.ModelUnavailableError, llm.CannotAskError) as error:
            summary.notes.append(f"From line {part[0].lines[0] + 1} on, it was placed without the model. {error}")
            break
        left = {key: each for key, each in left.items() if key not in keys}
        _check_count(topics)
    return left


def _check_count(topics: Sequence[Topic]) -> None:
    if sum(bool(topic.lines) for topic in topics) > POLICY_RULES:
        raise TooLargeError(f"It would give too many rules; the limit is {POLICY_RULES}. Import it in parts.")


def _notes_on_placement(topics: Sequence[Topic], matcher: ToolMatcher) -> list[str]:
    placed_tools = {topic.tool for topic in topics if topic.lines}
    if placed_tools and not matcher.is_known:
        return [
            "This project knows no tools yet, so its sections became rules on the conversation. Import some episodes, "
            "and then this policy again: each section will move to its tool."
        ]
    if missing := [profile.name for profile in matcher.acting if profile.name not in placed_tools]:
        names = excerpt(", ".join(missing), 500)
        return [f"No passage was matched to {names}. If one governs such a tool, put the tool's name in its heading."]
    return []
