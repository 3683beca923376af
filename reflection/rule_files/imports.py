"""Opens a proposal for each rule that a file adds or edits. A rule that the file lacks stays."""

from dataclasses import dataclass, field

from governance.access.actors import Actor
from governance.constraints.examples import load_examples
from governance.models import Proposal, Role
from governance.review.drafts import Draft, apply_draft, content_of, set_content
from governance.review.proposals import propose
from memory import limits
from memory.database.locks import locked_batch
from memory.episodes.records import Rejected
from memory.errors import RefusedError
from memory.models import Mode, RuleVersion
from memory.text import excerpt
from reflection.rule_files.differences import draft_from, edited_parts, parts_in, parts_of
from reflection.rule_files.entries import Entry
from reflection.rule_files.matches import Matcher, respell_tools
from reflection.rule_files.reader import read_entries

EXPORT_HINT = "The file holds only the digests of examples that came from episodes. Export with --recorded-examples."


@dataclass
class RuleImport:
    rules: int = 0
    proposals: int = 0
    proposal_ids: list[int] = field(default_factory=list)
    unchanged: int = 0
    already_open: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def import_rules(*, actor: Actor, name: str, data: bytes) -> RuleImport:
    """A bad entry is rejected and the others are imported. A file that cannot be read at all is refused."""
    actor.require(Role.QA)
    name = excerpt(name, limits.NAME_CHARACTERS)
    items = read_entries(data, name)
    entries = [item for item in items if isinstance(item, Entry)]
    respell_tools(actor.project, entries)
    matcher = Matcher(actor.project, entries)
    result = RuleImport(rules=len(items))
    for item in items:
        try:
            if isinstance(item, Rejected):
                result.rejected.append(item)
            else:
                _import_entry(actor, name, item, matcher, result)
        except RefusedError as error:
            result.rejected.append(Rejected(item.where, error.message))
    result.proposals = len(result.proposal_ids)
    return result


def _import_entry(actor: Actor, file_name: str, entry: Entry, matcher: Matcher, result: RuleImport) -> None:
    current = matcher.rule_for(entry)
    if current is None:
        names = set(parts_in(entry))
    else:
        exported = _exported_version(entry, current) if matcher.trusts_id(entry) else current
        names = edited_parts(entry, exported=exported, current=current)
        if not names:
            result.unchanged += 1
            return
    draft = draft_from(entry, names, current)

    with locked_batch(actor.project):
        preview = _preview(actor, draft, current)
        if current and parts_of(preview) == parts_of(current):
            result.unchanged += 1
        elif _is_open(actor, preview, current):
            result.already_open += 1
        else:
            result.proposal_ids.append(_propose(actor, file_name, entry, draft, current).pk)


def _exported_version(entry: Entry, current: RuleVersion) -> RuleVersion:
    if entry.version in (None, current.number):
        return current
    # A version that does not exist yet means that the author raised the number for their own edit.
    return current.rule.versions.filter(number=entry.version).first() or current


def _preview(actor: Actor, draft: Draft, current: RuleVersion | None) -> Proposal:
    """The rule as the draft would leave it. It is not saved."""
    preview = Proposal()
    if current:
        set_content(preview, content_of(current))
    apply_draft(preview, draft, actor.project)
    return preview


def _is_open(actor: Actor, preview: Proposal, current: RuleVersion | None) -> bool:
    others = actor.project.proposals.filter(state=Proposal.State.OPEN, base=current, title=preview.title)
    return any(parts_of(other) == parts_of(preview) for other in others.exclude(kind=Proposal.Kind.EXPIRE))


def _propose(actor: Actor, file_name: str, entry: Entry, draft: Draft, current: RuleVersion | None) -> Proposal:
    try:
        return propose(
            actor=actor,
            kind=_kind(draft, current),
            draft=draft,
            rule=current.rule if current else None,
            base=current.number if current else None,
            reason=f"From {entry.where}.",
            origin=Proposal.Origin.FILE,
            file_name=file_name,
        )
    except RefusedError as error:
        digests = {each for each in entry.constraint.get("examples", ()) if isinstance(each, str)}
        if error.field == "constraint.examples" and digests - load_examples(actor.project.pk, digests).keys():
            raise RefusedError(f"{error.message} {EXPORT_HINT}") from None
        raise


def _kind(draft: Draft, current: RuleVersion | None) -> str:
    if current is None:
        return Proposal.Kind.ADD
    rise = Mode.values.index(draft.mode or current.mode) - Mode.values.index(current.mode)
    return Proposal.Kind.PROMOTE if rise > 0 else Proposal.Kind.DEMOTE if rise < 0 else Proposal.Kind.REVISE
