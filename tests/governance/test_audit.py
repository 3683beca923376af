import pytest

from governance import audit
from memory.models import RuleVersion
from tests import sample


@pytest.fixture
def events(project, qa, reviewer):
    sample.rule(qa, reviewer)
    assert list(audit.verify(project)) == []
    return project.audit_events.order_by("sequence")


def test_changed_event_is_found(project, events):
    events.filter(sequence=2).update(actor="someone else")

    assert list(audit.verify(project)) == ["Event 2 was changed."]


def test_changed_event_with_a_recomputed_hash_breaks_the_next_link(project, events):
    event = events.get(sequence=2)
    event.actor = "someone else"
    event.hash = audit.hash_of(event)
    event.save()

    assert list(audit.verify(project)) == ["Event 3 does not follow from event 2: one of them was changed."]


def test_missing_events_are_found_in_the_middle_and_at_the_end(project, admin, events):
    last = audit.record(admin, "project.changed", "project desk")
    events.filter(sequence__in=[2, 3, last.sequence]).delete()

    assert list(audit.verify(project)) == ["Events 2 to 3 are missing.", f"Event {last.sequence} is missing."]


def test_rule_that_was_changed_behind_the_logs_back_is_found(project, events):
    RuleVersion.objects.update(title="Refund anything")

    [fault] = audit.verify(project)
    assert fault.startswith("Version 1 of rule")
