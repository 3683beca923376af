"""The active rules and the proposals that say what a lesson says, or the opposite."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from django.db.models import Exists, Min, OuterRef, Q

from governance.models import Proposal
from memory.models import Project, RuleContent, RuleVersion
from memory.models.rules import CORRECTION
from reflection.lessons.comparison import Comparison, Likeness, compare, parse_lesson
from reflection.lessons.words import topics_in
from reflection.models import Reflection
from reflection.reflectors.drafts import QUOTED

# What the built-in reflector writes around a lesson is no part of it.
FRAMING = re.compile(f"{re.escape(CORRECTION)} |{re.escape(QUOTED)} “|”$", re.MULTILINE)
# Rules and proposals that the first release drafted are stored with these.
FIRST_RELEASE_FRAMING = re.compile(
    r"(?:Check this before calling|Where this applies, call|This (?:replaces|adds to|allows|rules out)"
    r"|In the episode behind this rule|The written policy (?:does not make|lacks this|ties this))\b.*"
    r"|\b(?:What went wrong|Do not repeat this mistake): "
)
LOOKUPS_FIRST = re.compile(r"^Call [^ ]+(?:(?:,| and) [^ ]+)* first\.$")
LESSON_KINDS = (Proposal.Kind.ADD, Proposal.Kind.REVISE)
SHORTLIST = 12
WORDINGS = 4
# A shorter title names a subject, and states no rule.
TITLE_WORDS = 5

Subject = Proposal | RuleVersion


@dataclass(frozen=True)
class Neighbour:
    subject: Subject
    comparison: Comparison

    @property
    def proposal(self) -> Proposal | None:
        return self.subject if isinstance(self.subject, Proposal) else None

    @property
    def version(self) -> RuleVersion | None:
        return self.subject if isinstance(self.subject, RuleVersion) else None

    @property
    def name(self) -> str:
        return str(self.proposal or self.subject.rule)

    @property
    def label(self) -> str:
        if self.comparison.is_conflict:
            return "Conflicts with"
        return "Says the same as" if self.comparison.likeness == Likeness.SAME else "May say the same as"

    def __str__(self) -> str:
        return f"{self.label} {self.name}. {self.comparison.why}"


def lesson_of(content: RuleContent) -> str:
    """The text by which a rule is compared. Triggers and preconditions are left out, as a tool's rules share them."""
    core = "\n".join(content.spec[name] for name in ("eligibility", "action", "key_insight"))
    return (
        FRAMING.sub("", FIRST_RELEASE_FRAMING.sub("", core)).strip() or content.spec["preconditions"] or content.title
    )


def live_subjects(project: Project) -> list[Subject]:
    """The active rules and the open add or revise proposals: all that a new lesson could repeat or contradict."""
    proposals = project.proposals.filter(state=Proposal.State.OPEN, kind__in=LESSON_KINDS).order_by("pk")
    return [*RuleVersion.objects.active().filter(project=project).order_by("rule_id"), *proposals]


def drafted_without_feedback(project: Project) -> set[Proposal]:
    """The open proposals that a reflection drew from an episode alone."""
    openers = Reflection.objects.filter(proposal=OuterRef("pk"), feedback=None, merged=False)
    return set(project.proposals.filter(Exists(openers), state=Proposal.State.OPEN))


def neighbours_among(
    subjects: Iterable[Subject], lesson: str, *, tool: str, is_comment: bool = False
) -> list[Neighbour]:
    """The subjects that resemble the lesson: the same first, then conflicts, then the unsure.

    A comment may tell of a breach as well as of a new limit, so it is never said to conflict.
    """
    shortlist = _shortlist(subjects, lesson, tool)
    wordings = _feedback_behind(shortlist)
    found = [Neighbour(each, _compare(lesson, each, wordings[each], tool)) for each in shortlist]
    near = [
        _as_unsure(each) if is_comment or (each.proposal and each.proposal.needs_wording) else each
        for each in found
        if each.comparison.likeness != Likeness.DIFFERENT
    ]
    return sorted(near, key=lambda each: _rank(each.comparison))


def neighbours_of(proposal: Proposal) -> list[Neighbour]:
    """A proposal's conflicts and likely duplicates, as things stand now."""
    if proposal.kind not in LESSON_KINDS:
        return []
    linked = {each.pk: each for each in proposal.related.filter(state=Proposal.State.OPEN)}
    own = (proposal, proposal.base, proposal.version)
    subjects = [
        each
        for each in live_subjects(proposal.project)
        if each not in own and (each.tool == proposal.tool or not each.tool or each in linked.values())
    ]
    found = neighbours_among(subjects, _added_text(proposal), tool=proposal.tool, is_comment=proposal.needs_wording)
    for each in found:
        if each.proposal:
            linked.pop(each.proposal.pk, None)
    unsure = Comparison(Likeness.UNSURE, 0, "They were linked when the later one was opened.")
    return found + [Neighbour(each, unsure) for each in linked.values()]


def _as_unsure(neighbour: Neighbour) -> Neighbour:
    """The neighbour, with a conflict toned down to unsure."""
    unsure = replace(neighbour.comparison, likeness=Likeness.UNSURE)
    return replace(neighbour, comparison=unsure) if neighbour.comparison.is_conflict else neighbour


def _added_text(proposal: Proposal) -> str:
    """A proposal's lesson. For a revision, only the sentences that its rule lacks."""
    lesson = lesson_of(proposal)
    known = {claim.text for claim in parse_lesson(lesson_of(proposal.base)).claims} if proposal.base else set()
    return "\n".join(claim.text for claim in parse_lesson(lesson).claims if claim.text not in known) or lesson


def _shortlist(subjects: Iterable[Subject], lesson: str, tool: str) -> list[Subject]:
    """The subjects that share most words with the lesson. A full comparison needs vectors, and is too slow for all."""
    topics = parse_lesson(lesson).topics.keys()
    distinctive = topics - topics_in(tool).keys()

    def nearness(subject: Subject) -> tuple[float, bool]:
        theirs = topics_in(f"{subject.title}\n{_with_preconditions(subject)}").keys()
        return len(topics & theirs) / max(len(topics | theirs), 1) + len(distinctive & theirs), subject.tool == tool

    scored = sorted(((nearness(each), each) for each in subjects), key=lambda pair: pair[0], reverse=True)
    own = [each for _, each in scored if each.tool == tool]
    others = [each for (near, _), each in scored if each.tool != tool and (near >= 1 or not topics)]
    return own[:SHORTLIST] + others[: SHORTLIST // 2]


def _feedback_behind(subjects: Sequence[Subject]) -> defaultdict[Subject, list[str]]:
    """The feedback behind each subject, as other wordings of it. There is none once it has been reworded."""
    proposals = {each.pk: each for each in subjects if isinstance(each, Proposal)}
    versions = {each.pk: each for each in subjects if isinstance(each, RuleVersion)}
    behind = Proposal.objects.filter(Q(pk__in=proposals) | Q(version__in=versions), edition=1)
    behind = behind.filter(origin=Proposal.Origin.BUILT_IN)
    reflections = Reflection.objects.filter(proposal__in=behind, feedback__isnull=False)
    rows = reflections.values_list("proposal", "proposal__version", "feedback__text", "feedback__next_time")
    wordings: defaultdict[Subject, list[str]] = defaultdict(list)
    for proposal, version, text, next_time, _ in rows.annotate(first=Min("pk")).order_by("first"):
        texts = wordings[proposals.get(proposal) or versions[version]]
        if len(texts) < WORDINGS:
            texts.append(next_time or text)
    return wordings


def _with_preconditions(content: RuleContent) -> str:
    """A rule's lesson with its preconditions, where a person may have put its main point."""
    return f"{lesson_of(content)}\n{LOOKUPS_FIRST.sub('', content.spec['preconditions'])}"


def _compare(lesson: str, subject: Subject, feedback: Sequence[str], tool: str) -> Comparison:
    """The best comparison with any wording of the subject. A conflict outranks all but a verbatim match."""
    tool = f"{tool} {subject.tool}"
    comparisons = [compare(lesson, each, tool=tool) for each in (_with_preconditions(subject), *feedback)]
    if len(subject.title.split()) >= TITLE_WORDS:
        by_title = compare(lesson, subject.title, tool=tool)
        if by_title.likeness in (Likeness.SAME, Likeness.NUMBER):
            comparisons.append(replace(by_title, is_verbatim=False))
    best = min(comparisons, key=_rank)
    conflict = next((each for each in comparisons if each.is_conflict), None)
    return best if best.is_verbatim or conflict is None else conflict


def _rank(comparison: Comparison) -> tuple[int, float]:
    return list(Likeness).index(comparison.likeness), -comparison.score - comparison.is_verbatim
