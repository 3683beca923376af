"""Which rule or proposal holds each sentence of an edition, and placing a sentence by hand."""

from collections import defaultdict
from dataclasses import dataclass

from governance.access.actors import Actor
from governance.models import Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import edit_proposal, has_say, propose, withdraw_proposal
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.models import JobState, RuleVersion
from memory.text import excerpt
from reflection.models import Passage, PolicyDocument
from reflection.policies.edition_changes import draft_of, quotes
from reflection.policies.sentence_matches import edited_out, lines_of
from reflection.policies.statements import Statement, read_policy
from reflection.policies.topics import TOPIC_TITLE_CHARACTERS, Topic


@dataclass(frozen=True)
class Placement:
    """Where one passage put a sentence."""

    passage: Passage
    source: RuleVersion | Proposal | None
    """The active rule that the sentence reached, or else its proposal, whatever became of that."""
    is_edited_out: bool

    @property
    def version(self) -> RuleVersion | None:
        return self.source if isinstance(self.source, RuleVersion) else None

    @property
    def holds(self) -> bool:
        """Whether the sentence is still in an active rule or an undecided proposal."""
        return not self.is_edited_out and bool(self.version or self.passage.undecided)


@dataclass(frozen=True)
class Sentence:
    statement: Statement
    marks: list[Placement]

    @property
    def is_placed(self) -> bool:
        return any(mark.holds for mark in self.marks)

    @property
    def is_on_tool(self) -> bool:
        return any(mark.holds and mark.source and mark.source.tool for mark in self.marks)


def sentences_of(document: PolicyDocument) -> list[Sentence]:
    policy, marks = read_policy(document.text), defaultdict(list)
    passages = lines_of(document.passages.select_related("proposal__rule", "rule").order_by("pk"), policy)
    for passage in passages:
        passage.catch_up()
    versions = RuleVersion.objects.active().filter(rule__in=[each.rule for each in passages if each.rule])
    current = {version.rule_id: version for version in versions}
    for passage, lines in passages.items():
        version, proposal = current.get(passage.rule_id or 0), passage.undecided
        cut_from_rule = edited_out(lines, passage.approved, version.spec) if version else set()
        cut_from_proposal = edited_out(lines, passage.drafted, proposal.spec) if proposal else set()
        for key, line in lines.items():
            if version and line not in passage.pending:
                marks[key].append(Placement(passage, version, key in cut_from_rule))
            else:
                marks[key].append(Placement(passage, passage.proposal, key in cut_from_proposal))
    return [Sentence(statement, marks[key]) for key, statement in policy.statements.items()]


def unplaced(document: PolicyDocument) -> list[Statement]:
    return [each.statement for each in sentences_of(document) if not each.is_placed]


def place_sentence(
    *, actor: Actor, document: PolicyDocument, key: str, passage: Passage | None = None, tool: str = ""
) -> Proposal:
    """Propose a sentence, word for word, for a passage's rule, or else as a new rule on `tool`.

    It is an unplaced sentence, or one that moves from the conversation to a tool, where it can get a constraint.
    """
    actor.require(Role.QA)
    policy = read_policy(document.text)
    with locked(actor.project):
        if document.state != JobState.DONE or document.is_overtaken():
            raise ConflictError("Sentences are placed in a policy's latest edition, once it has been imported.")
        sentence = next((each for each in sentences_of(document) if each.statement.key == key), None)
        if not sentence or sentence.is_on_tool or (sentence.is_placed and not (passage.tool if passage else tool)):
            raise ConflictError("That sentence is placed already, or is not in this edition.")
        statement = sentence.statement
        for mark in sentence.marks:
            if mark.holds:
                _take_from(mark.passage, key, actor)
        if passage:
            passage = document.passages.get(pk=passage.pk)
            passage.catch_up()
            proposal = _add_to(passage, lines_of([passage], policy)[passage], statement, actor)
        else:
            title = excerpt(statement.line(), TOPIC_TITLE_CHARACTERS)
            topic = Topic(tool, title, {key: statement.line()}, list(statement.headings[-1:]))
            passage = Passage(document=document, tool=tool, heading=title, sentences=topic.lines, drafted=topic.draft())
            draft, reason = draft_of(passage.drafted), f"From {document}, placed by {actor.name}."
            proposal = propose(
                actor=actor, kind=Proposal.Kind.ADD, draft=draft, reason=reason, origin=Proposal.Origin.POLICY
            )
        passage.proposal, passage.by_person = proposal, True
        passage.save()
        for quote, source in quotes(document, document.text.split("\n"), [statement]):
            add_evidence(proposal, quote=quote, source=source)
    return proposal


def _take_from(passage: Passage, key: str, actor: Actor) -> None:
    """Cut the sentence from an open proposal that quotes it and that the actor may change. Elsewhere a copy stays."""
    proposal, line = passage.proposal, passage.sentences.get(key)
    if passage.rule or not proposal or proposal.state != Proposal.State.OPEN:
        return

    def without(wording: dict[str, str]) -> str:
        return "\n".join(each for each in wording["action"].splitlines() if each != line)

    action = without(proposal.spec)
    is_last = not action
    if action == proposal.spec["action"] or not has_say(actor, proposal, Role.ADMIN if is_last else Role.REVIEWER):
        return
    if is_last:
        withdraw_proposal(actor=actor, proposal=proposal, reason="Its last sentence moved to a tool.")
    else:
        edit_proposal(actor=actor, proposal=proposal, draft=Draft(spec={"action": action}))
    del passage.sentences[key]
    passage.pending = [each for each in passage.pending if each != line]
    passage.drafted = {**passage.drafted, "action": without(passage.drafted)}
    passage.save()


def _add_to(passage: Passage, lines: dict[str, str], statement: Statement, actor: Actor) -> Proposal:
    # Away from its own section, a sentence needs the heading that it stood under.
    is_in_own_section = any(key.partition(":")[0] == statement.key.partition(":")[0] for key in lines)
    line = statement.line(None if is_in_own_section else max(len(statement.headings) - 1, 0))

    def extended(wording: dict[str, str]) -> str:
        return f"{wording.get('action', '')}\n{line}".strip()

    if proposal := passage.undecided:
        edit_proposal(actor=actor, proposal=proposal, draft=Draft(spec={"action": extended(proposal.spec)}))
    elif passage.rule:
        current = passage.rule.latest_version()
        draft, reason = Draft(spec={"action": extended(current.spec)}), f"A sentence from {passage.document}."
        proposal = propose(actor=actor, kind=Proposal.Kind.REVISE, rule=passage.rule, draft=draft, reason=reason)
        # What a rejected revision would have brought is no part of this one.
        lines = {key: each for key, each in lines.items() if each not in passage.pending}
        passage.drafted, passage.pending = passage.approved, []
    else:
        raise ConflictError("That rule has expired, or its proposal is closed. Choose another.")
    passage.sentences, passage.pending = {**lines, statement.key: line}, [*passage.pending, line]
    if line not in passage.drafted.get("action", "").splitlines():
        passage.drafted = {**passage.drafted, "action": extended(passage.drafted)}
    return proposal
