"""Feedback on small made-up episodes, taken as far as a finished reflection."""

from memory.jobs import runner
from reflection.ingest.feedback import give_feedback, start_reflection
from tests import sample

LOOK_UP = ("get_order", {"order_id": "A1"}, {"order_id": "A1", "price": 40})
WINDOW = {
    "trigger": "The customer asks for a refund.",
    "preconditions": "",
    "eligibility": "Refund an order only within 30 days of delivery. Never refund a clearance order.",
    "action": "",
    "key_insight": "",
}
GIFT = {
    "trigger": "The user wants money back.",
    "preconditions": "Look the order up.",
    "eligibility": "A gift order cannot be refunded.",
    "action": "",
    "key_insight": "",
}


def refunded(project, **fields):
    """A failed episode that looks an order up at step 3 and refunds it at step 5."""
    return sample.episode(project, LOOK_UP, sample.refund(40), **fields)


def waiting(actor, text="", *, episode=None, **choices):
    feedback, _ = give_feedback(actor=actor, episode=episode or refunded(actor.project), text=text, **choices)
    return feedback.reflections.first()


def told(actor, text="", *, episode=None, **choices):
    return runner.finish(waiting(actor, text, episode=episode, **choices))


def taught(actor, next_time, **choices):
    return told(actor, next_time=next_time, **choices)


def lesson(**changes):
    """One lesson of a model's answer. A revision or a repeat has only the words that are given."""
    words = {"title": "No gift refunds", **GIFT} if changes.get("relation", "new") == "new" else {}
    return {"relation": "new", "target": "none", "gap": "none", "tool": "refund", "step": None, **words} | changes


def answer(*lessons, **changes):
    """A model's answer, by default with one new lesson."""
    return {
        "reason": "It was a gift.",
        "diagnosis": "execution_error",
        "lessons": list(lessons or [lesson()]),
    } | changes


def figures(rule):
    rule.refresh_from_db()
    return rule.confidence, rule.ignored_count


def studied(actor, episode):
    return runner.finish(start_reflection(actor=actor, episode=episode))


def window_rule(author, reviewer, **content):
    return sample.rule(author, reviewer, title="Refund within 30 days", spec=WINDOW, **content)


def words_of(content):
    return "\n".join([content.title, *content.spec.values()])
