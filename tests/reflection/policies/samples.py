"""One hotel's policy in the shapes that people write, and the hotel's tools."""

from memory.jobs import runner
from memory.tools.catalogue import learn_tools
from reflection.policies.imports import start_policy_import

TOOLS = {
    "get_booking": "Look a booking up.",
    "book_room": "",
    "cancel_booking": "",
    "update_booking_dates": "",
    "update_booking_guests": "",
    "issue_voucher": "Give credit after a complaint.",
}

MARKDOWN = """\
# Harbour Hotel policy

Harbour Hotel has 80 rooms on four floors.

Never share one guest's details with another.

## Cancellations

Before you cancel, ask for the booking number. A stay can be cancelled free of charge up to 48 hours
before arrival.

Note: the system does not check the deadline.

## Changing a booking

Look up the booking first.

### Dates

Dates can be moved only once.

### Guests

A room holds at most 4 guests.

## Vouchers

A voucher may be given if any of these holds:

- the room was not ready by 16:00
- the heating failed

## History

The hotel opened in 1962. It was a customs house.
"""

CLAUSES = """\
HARBOUR HOTEL: TERMS FOR AGENTS

1. General
1.1 Agents shall never share one guest's details with another.
1.2 The hotel has 80 rooms.

2. Cancellations
2.1 A stay can be cancelled free of charge up to 48 hours
    before arrival.
2.2 The agent shall obtain the booking number.

3. Changes to dates
3.1 Dates can be moved only once.

4. Vouchers
4.1 A voucher may be given if:
    (a) the room was not ready by 16:00; or
    (b) the heating failed.
"""

NO_HEADINGS = """\
The hotel has 80 rooms. Never share one guest's details with another.

You may cancel a booking free of charge up to 48 hours before arrival. After that, one night is charged.

Change the dates of a booking only once.

Give a voucher only if the heating failed. It must not be worth more than 50 euros.
"""

TABLE = """\
# What agents may do

Never share one guest's details with another.

| Action | Allowed when | Limit |
|---|---|---|
| Cancel a booking | up to 48 hours before arrival | |
| Change dates | the stay has not begun | only once |
| Voucher | the heating failed | 50 euros |
"""

TAGGED = """\
You work at the front desk.

<conduct>
* Never share one guest's details with another.
</conduct>

<cancellations>
* A stay can be cancelled free of charge up to 48 hours before arrival.
</cancellations>

**Changing dates**
• Dates can be moved only once.

**Vouchers**
• Give one only if the heating failed.
"""


def declare_tools(project, tools=TOOLS):
    declared = [{"name": name, "description": description} for name, description in tools.items()]
    learn_tools(project=project, calls=[], declared=declared)


def imported(actor, text, name="policy.md"):
    """The finished document."""
    data = text.encode() if isinstance(text, str) else text
    document = runner.finish(start_policy_import(actor=actor, name=name, data=data))
    assert document.state == "done", document.error
    return document


def open_proposals(project):
    """By tool, which is empty for the conversation."""
    proposals = list(project.proposals.filter(state="open"))
    assert len({each.tool for each in proposals}) == len(proposals)
    return {each.tool: each for each in proposals}
