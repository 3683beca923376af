"""Deciding what follows from the built-in reflector's finding, given the rules and proposals. Nothing is written."""

from dataclasses import dataclass, field, replace

from governance.enforcement.decisions import decisions_of
from governance.models import Proposal, Verdict
from memory.models import RuleVersion
from reflection.lessons.comparison import Comparison, Likeness, parse_lesson
from reflection.lessons.neighbours import Neighbour, Subject, drafted_without_feedback, live_subjects, neighbours_among
from reflection.models import Diagnosis, Reflection, Vote
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.privacy import caution_for
from reflection.reflectors.recurrence import authored_subjects, earlier_occurrences, proposal_for, recurs

LINKS = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What follows from one lesson: it opens a proposal, joins one, or ends in omit."""

    finding: Finding
    note: str = ""
    """Why, for the reflection's reason."""
    opens: bool = False
    joins: Proposal | None = None
    rewords: Proposal | None = None
    """The open proposal whose words the draft starts from. Its authors may not review the draft either."""
    rule: RuleVersion | None = None
    """The rule that is revised, or that was ignored."""
    vote: str = ""
    links: list[Neighbour] = field(default_factory=list)
    earlier: list[Reflection] = field(default_factory=list)
    """The omits that showed the same symptom before it had recurred enough."""


def decide(case: Case, finding: Finding) -> Plan:
    if finding.diagnosis == Diagnosis.NOT_AGENTS_FAULT:
        return Plan(finding=finding)
    if finding.rule and finding.vote == Vote.AGREE:
        return ignored(finding, finding.rule)
    if case.feedback:
        return _for_feedback(case, finding)
    if violated := _rule_violated(case):
        return ignored(finding, violated)
    return _for_symptom(case, finding) if finding.pattern else Plan(finding=finding)


def repeated(finding: Finding, subject: Subject, why: str = "") -> Plan:
    """A plan for a lesson that an open proposal or a rule holds already."""
    return _joined(finding, subject, why) if isinstance(subject, Proposal) else ignored(finding, subject)


def _joined(finding: Finding, proposal: Proposal, why: str) -> Plan:
    """A plan to join an open proposal. Joining a revision casts the same vote as the reflection that opened it."""
    note = f"It joins {proposal}. {why}".strip()
    plan = Plan(finding=replace(finding, tool=proposal.tool), joins=proposal, note=note)
    if proposal.base is None:
        return plan
    opener = proposal.reflections.filter(merged=False).first()
    revised = replace(plan.finding, diagnosis=Diagnosis.POLICY_GAP, gap=(opener and opener.gap) or finding.gap)
    return replace(plan, finding=revised, rule=proposal.base, vote=(opener and opener.vote) or Vote.EDIT)


def ignored(finding: Finding, rule: RuleVersion) -> Plan:
    """A plan to count the episode as an execution error against a rule that holds the lesson already."""
    error = replace(finding, diagnosis=Diagnosis.EXECUTION_ERROR, gap="", tool=rule.tool)
    return Plan(finding=error, rule=rule, vote=Vote.AGREE, note=f"Rule {rule.rule_id} covers this already.")


def _for_feedback(case: Case, finding: Finding) -> Plan:
    subjects = [each for each in live_subjects(case.project) if each != finding.rule]
    near = neighbours_among(subjects, finding.lesson, tool=finding.tool, is_comment=finding.needs_wording)
    from_symptoms = drafted_without_feedback(case.project)
    for each in near:
        if each.subject not in from_symptoms and _repeats(case, finding, each):
            return repeated(finding, each.subject, each.comparison.why)

    violated = _rule_violated(case)
    if violated and violated.covers(finding.tool) and violated not in (finding.rule, *(each.subject for each in near)):
        near.insert(0, Neighbour(violated, Comparison(Likeness.UNSURE, 0, "This episode violated its constraint.")))
    note, links = caution_for(finding.lesson, case), _links(near, finding)
    return Plan(finding=finding, opens=True, note=note, rule=finding.rule, vote=finding.vote, links=links)


def _repeats(case: Case, finding: Finding, neighbour: Neighbour) -> bool:
    """Whether the feedback adds nothing to a rule or a proposal.

    A paraphrase joins only a proposal that came from feedback and awaits review. Against a rule the words must
    be verbatim, since only their author can say whether they report a breach or dispute the rule.
    """
    assert case.feedback
    proposal, comparison = neighbour.proposal, neighbour.comparison
    if comparison.likeness != Likeness.SAME:
        return False
    if neighbour.subject.tool != finding.tool:
        placed = case.feedback.tool or case.feedback.step or case.feedback.fault
        if placed or not comparison.is_verbatim:
            return False
    if proposal is None:
        return comparison.is_verbatim and finding.diagnosis == Diagnosis.EXECUTION_ERROR
    if proposal.base != finding.rule or (proposal.needs_wording and not finding.needs_wording):
        return False
    if comparison.is_verbatim:
        return True
    # The comparison skips narration, so an instruction that has any could lose a sentence by joining.
    claims = parse_lesson(finding.lesson).claims
    is_all_compared = finding.needs_wording or not any(claim.is_narration for claim in claims)
    return is_all_compared and proposal.base is None and proposal.reflections.exists()


def _links(near: list[Neighbour], finding: Finding) -> list[Neighbour]:
    """The neighbours to show a reviewer. Another tool's rule is shown only if it says the same or the opposite."""
    links = [each for each in near if each.subject.tool == finding.tool or each.comparison.likeness != Likeness.UNSURE]
    return links[:LINKS]


def _for_symptom(case: Case, finding: Finding) -> Plan:
    if proposal := proposal_for(case, finding):
        if proposal.state == Proposal.State.OPEN:
            return _joined(finding, proposal, "Their episodes show the same symptom.")
        if rule := RuleVersion.objects.active().filter(rule__proposals=proposal).first():
            return ignored(finding, rule)
        return Plan(finding=finding, note=f"It is not proposed again: see {proposal}, which is {proposal.state}.")

    subjects = authored_subjects(case, finding.tool)
    if finding.vague and subjects:
        return _for_covered_tool(case, finding, subjects)
    near = neighbours_among(subjects, finding.lesson, tool=finding.tool)
    if same := next((each for each in near if each.comparison.likeness == Likeness.SAME), None):
        return repeated(finding, same.subject, same.comparison.why)

    earlier = earlier_occurrences(case, finding)
    if recurs(case, finding, earlier):
        return Plan(finding=finding, opens=True, earlier=earlier, links=near[:LINKS])
    seen = f"{len(earlier) + 1} episodes so far" if earlier else "this episode only"
    return Plan(finding=finding, note=f"That has shown in {seen}; it is proposed once it recurs enough.")


def _for_covered_tool(case: Case, finding: Finding, subjects: list[Subject]) -> Plan:
    """The plan for a vague symptom on a tool with rules. Only a wrong call under a sole rule counts against it."""
    rules = [each for each in subjects if isinstance(each, RuleVersion)]
    if len(rules) == 1 and any(call.step == finding.step for call in case.calls):
        return ignored(finding, rules[0])
    note = f"{finding.tool} has {'rules' if rules else 'open proposals'} already, and the episode alone adds nothing."
    return Plan(finding=finding, note=note)


def _rule_violated(case: Case) -> RuleVersion | None:
    """The rule whose constraint the agent's own checks found violated in this episode."""
    if not case.episode.external_id:
        return None
    first = decisions_of(case.episode).filter(verdict=Verdict.VIOLATED).order_by("checked_at").first()
    return RuleVersion.objects.active().filter(rule=first.rule_id).first() if first else None
