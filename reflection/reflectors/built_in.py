"""The reflector that needs no model. It goes by what the person chose, and never by how they phrased it."""

from memory.models import Fault, Feedback, RuleVersion
from reflection.models import Diagnosis, Vote
from reflection.reflectors.blame import find_tool
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.drafts import quoted, worded
from reflection.reflectors.privacy import without_customer_data, without_personal_data
from reflection.reflectors.symptom_lessons import finding_from_symptoms

NAME = "built-in"


def reflect(case: Case) -> Finding:
    feedback = case.feedback
    if feedback is None:
        return finding_from_symptoms(case)
    blame = find_tool(case, feedback)
    rule = RuleVersion.objects.active().filter(rule=feedback.rule_id).first() if feedback.rule_id else None
    revised = rule if feedback.fault == Fault.WRONG_RULE else None
    if feedback.next_time:
        lesson = without_personal_data(feedback.next_time, case)
        title, spec = worded(lesson, revised)
    else:
        # With no words at all, it may name a rule that has expired since.
        lesson = without_customer_data(feedback.text or feedback.get_fault_display() or "A rule was ignored.", case)
        title, spec = quoted(lesson, revised)
    diagnosis, reason = _diagnosis(feedback, rule)
    return Finding(
        diagnosis=diagnosis,
        reason=reason or blame.why,
        tool=rule.tool if rule else blame.tool,
        step=blame.step,
        title=title,
        spec=spec,
        lesson=lesson,
        needs_wording=not feedback.next_time,
        rule=rule,
        vote=Vote.AGAINST if revised else Vote.AGREE if rule else "",
    )


def _diagnosis(feedback: Feedback, rule: RuleVersion | None) -> tuple[str, str]:
    """The diagnosis and its reason. It is an execution error unless the author blames a rule or clears the agent."""
    if feedback.fault == Fault.NONE:
        return Diagnosis.NOT_AGENTS_FAULT, "Its author says that the agent was not at fault."
    if feedback.fault == Fault.WRONG_RULE:
        return Diagnosis.POLICY_GAP, f"Its author says that {rule.rule if rule else 'the written policy'} is wrong."
    return Diagnosis.EXECUTION_ERROR, f"Its author says that the agent ignored {rule.rule}." if rule else ""
