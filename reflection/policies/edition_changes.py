"""Acting on what an edition changed: proposals with their quotes, flags, and the withdrawal of what is obsolete."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from governance.access.actors import Actor, on_behalf_of
from governance.models import Flag, Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import edit_proposal, propose, rebase_proposal, withdraw_proposal
from governance.review.reviews import add_comment
from governance.staleness import flag_rule
from memory.errors import RefusedError
from memory.limits import TEXT_CHARACTERS
from memory.models import SPEC_FIELDS, RuleContent
from memory.text import excerpt
from reflection.models import Passage, PolicyDocument
from reflection.policies.sentence_matches import Wording, merged, spec_lines
from reflection.policies.statements import Statement, key_of, read_policy
from reflection.policies.topics import TOPIC_TITLE_CHARACTERS, Topic

CHANGES_SHOWN = 5


@dataclass
class PolicySummary:
    proposals: int = 0
    proposal_ids: list[int] = field(default_factory=list)
    unchanged: int = 0
    flagged: int = 0
    withdrawn: int = 0
    notes: list[str] = field(default_factory=list)


class Proposer:
    """Stores one edition's topics in turn. `edited` are the keys of the sentences that came or went with it."""

    def __init__(self, document: PolicyDocument, summary: PolicySummary, edited: set[str]) -> None:
        self.document, self.summary, self.edited = document, summary, edited
        self.uploader = on_behalf_of(document.project, document.uploader, document.uploader_name)
        self._statements = read_policy(document.text).statements
        self._lines = document.text.split("\n")

    def take(self, topic: Topic) -> None:
        """Propose what has changed, and store the passage for the next edition. The caller holds the project's lock."""
        passage = Passage()
        if topic.before:
            Passage.objects.filter(pk=topic.before.pk).update(superseded=True)
            passage = Passage.objects.select_related("proposal__rule", "rule").get(pk=topic.before.pk)
            # Its own edition keeps the old row, unless that is this one, in an earlier attempt.
            self.document.passages.filter(pk=passage.pk).delete()
            passage.pk, passage.superseded = None, False
            passage.catch_up()
        removed, added = _missing(topic.old_lines, topic.lines), _missing(topic.lines, topic.old_lines)
        moved = topic.before is not None and topic.tool != passage.tool
        # A sentence may hold several clauses, and a model may find that this one is as it was.
        is_confirmed = topic.spec is not None and not topic.warnings and topic.draft() == passage.drafted
        passage.pending = [*passage.pending, *added.values()] if passage.pending or not is_confirmed else []
        if (removed or added or moved) and not is_confirmed:
            quoted = {excerpt(line, TOPIC_TITLE_CHARACTERS) for line in removed.values()}
            if topic.lines and not topic.spec and (passage.by_model or topic.title in quoted):
                # The old title may have the old figure.
                topic.title = excerpt(next(iter(topic.lines.values())), TOPIC_TITLE_CHARACTERS)
            change = f"From {self.document}."
            if topic.before and (moved or not self.edited.isdisjoint(removed | added)):
                change = self._change(topic, removed.values(), added.values(), moved=moved)
                if passage.rule:
                    flag_rule(passage.rule, Flag.Kind.PASSAGE_CHANGED, change)
                    self.summary.flagged += 1
            self._renew(passage, topic, change)
        elif topic.lines and passage.document_id != self.document.pk:
            self.summary.unchanged += 1
        if topic.lines or passage.rule or passage.undecided:
            passage.document, passage.sentences = self.document, topic.lines
            passage.save()

    def _renew(self, passage: Passage, topic: Topic, change: str) -> None:
        earlier, proposal = passage.undecided, None
        was_edited = earlier is not None and earlier.edition > 1
        if topic.lines:
            if earlier and was_edited:
                proposal = self._edit(earlier, passage, topic, change)
            try:
                proposal = proposal or self._propose(passage, topic, change)
            except RefusedError as error:
                self.summary.notes.append(f"Nothing was proposed for “{topic.title}”: {error.message}")
            passage.tool, passage.heading, passage.drafted = topic.tool, topic.title, topic.draft()
            passage.by_model = topic.spec is not None
        if proposal:
            for quote, source in quotes(self.document, self._lines, map(self._statements.__getitem__, topic.lines)):
                add_evidence(proposal, quote=quote, source=source)
            self.summary.proposals += 1
            self.summary.proposal_ids.append(proposal.pk)
        if earlier and earlier != proposal:
            self._set_aside(earlier, proposal, change, was_edited=was_edited)
        passage.proposal = earlier if was_edited and not topic.lines else proposal

    def _propose(self, passage: Passage, topic: Topic, change: str) -> Proposal | None:
        wording, remarks = topic.draft(), list[str]()
        if passage.rule:
            current = passage.rule.latest_version()
            wording, remarks = _revised(current, passage, passage.approved, topic)
            if wording == wording_of(current):
                passage.approved, passage.pending = topic.draft(), []
                return None
        return propose(
            actor=self.uploader,
            kind=Proposal.Kind.REVISE if passage.rule else Proposal.Kind.ADD,
            draft=draft_of(wording),
            rule=passage.rule,
            reason=_reason(change if passage.rule else f"From {self.document}.", topic, remarks),
            origin=Proposal.Origin.POLICY,
        )

    def _edit(self, proposal: Proposal, passage: Passage, topic: Topic, change: str) -> Proposal | None:
        """Bring the change into a proposal that people have worked on. None where it cannot be."""
        # An uploader has no say over others' proposals, but the edition has. It still bars them from the review.
        editor = replace(self.uploader, role=Role.REVIEWER)
        try:
            if proposal.state == Proposal.State.OUTDATED:
                rebase_proposal(actor=editor, proposal=proposal)
            wording, remarks = _revised(proposal, passage, passage.drafted, topic)
            # A revision that someone began by placing a sentence now carries the edition's change.
            Proposal.objects.filter(pk=proposal.pk).update(origin=Proposal.Origin.POLICY)
            edit_proposal(actor=editor, proposal=proposal, draft=draft_of(wording))
        except RefusedError:
            return None
        add_comment(actor=self.uploader, proposal=proposal, comment=_reason(change, topic, remarks))
        proposal.evidence.filter(episode=None).exclude(source="").delete()
        return proposal

    def _set_aside(self, earlier: Proposal, successor: Proposal | None, change: str, *, was_edited: bool) -> None:
        if successor:
            successor.related.add(earlier)
        if was_edited:
            add_comment(actor=self.uploader, proposal=earlier, comment=f"{change}\nThis proposal does not follow that.")
            self.summary.notes.append(f"Proposal {earlier.pk} quotes an earlier edition. It stays, as it was edited.")
            return
        # Another person may have uploaded the last edition, and an uploader has no say over their proposals.
        importer = Actor(self.document.project, Role.ADMIN, "the policy import")
        reason = f"{self.document}, from {self.uploader.name}, has changed or placed anew what it quotes."
        withdraw_proposal(actor=importer, proposal=earlier, reason=reason)
        self.summary.withdrawn += 1
        if successor:
            earlier.evidence.exclude(episode=None).update(proposal=successor)

    def _change(self, topic: Topic, removed: Iterable[str], added: Iterable[str], *, moved: bool) -> str:
        if not topic.lines:
            return f"Its passage is gone from {self.document}, or now stands under another rule."
        about = f" It is about {topic.tool or 'the conversation'}." if moved else ""
        lines = [f"Its passage changed in {self.document}.{about}"]
        for label, sentences in (("Was", list(removed)), ("Now", list(added))):
            lines += [f"{label}: {excerpt(sentence, 600)}" for sentence in sentences[:CHANGES_SHOWN]]
            if len(sentences) > CHANGES_SHOWN:
                lines.append(f"And {len(sentences) - CHANGES_SHOWN} more.")
        return "\n".join(lines)


def wording_of(content: RuleContent) -> dict[str, str]:
    return {"tool": content.tool, "title": content.title, **content.spec}


def draft_of(wording: Wording) -> Draft:
    return Draft(tool=wording["tool"], title=wording["title"], spec={name: wording[name] for name in SPEC_FIELDS})


def quotes(document: PolicyDocument, lines: list[str], statements: Iterable[Statement]) -> Iterator[tuple[str, str]]:
    """The document's own lines, and their place. Paragraphs that touch make one quote."""
    spans: list[tuple[int, int, list[str]]] = []
    for each in sorted(statements, key=lambda statement: statement.lines):
        start, end, texts = *each.lines, [each.text]
        if spans and not any(lines[number].strip() for number in range(spans[-1][1], start)):
            start, last, earlier = spans.pop()
            end, texts = max(end, last), earlier + texts
        spans.append((start, end, texts))
    for start, end, texts in spans:
        quote = "\n".join(lines[start:end]).strip()
        last = start + 1 + quote.count("\n")
        place = f"lines {start + 1}-{last}" if "\n" in quote else f"line {last}"
        yield quote if len(quote) <= TEXT_CHARACTERS else "\n".join(texts), f"{document}, {place}"


def _missing(lines: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    """The lines that `others` have neither under the same key nor in the same words."""
    wordings = {key_of(line) for key, line in others.items() if key not in lines}
    return {key: line for key, line in lines.items() if key not in others and key_of(line) not in wordings}


def _revised(content: RuleContent, passage: Passage, old: Wording, topic: Topic) -> tuple[dict[str, str], list[str]]:
    """The content with the change from the `old` draft to the topic's, and what a reviewer should know of that."""
    current, old, new = wording_of(content), {"tool": passage.tool, "title": passage.heading, **old}, topic.draft()
    remarks = ["Its constraint is as it was. Check it against the new words."] if content.constraint else []
    if spec_lines(old).keys() - spec_lines(new).keys() - spec_lines(current).keys():
        remarks.append("Someone had reworded a line that this edition changes. Their wording stays: check it.")
    return new if topic.spec and current == old else merged(current=current, old=old, new=new), remarks


def _reason(change: str, topic: Topic, remarks: list[str]) -> str:
    provenance = "A model drafted it from the quoted text." if topic.spec else "The words are the policy's own."
    return "\n".join([change, provenance, *(excerpt(each, 300) for each in topic.warnings), *remarks])
