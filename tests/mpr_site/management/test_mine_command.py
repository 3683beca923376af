import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from governance.models import Proposal
from tests.reflection.mining.stored import store


def mine(*flags):
    output = StringIO()
    call_command("mine", "--project", "desk", *flags, stdout=output, stderr=StringIO())
    return output.getvalue()


def test_mine_lists_each_constraint_with_its_backtest_and_proposes_nothing(project):
    stored = store(project, lambda visit: visit.inspected)

    [constraint] = json.loads(mine("--json"))["constraints"]

    assert (constraint["tool"], constraint["require"]) == ("grant_credit", 'size(calls("inspect_loan")) > 0')
    assert constraint["failed_episodes_blocked"] == sum(not visit.inspected for visit in stored)
    assert len(constraint["blocked"]) == constraint["violated"]
    assert not Proposal.objects.exists()


def test_mine_with_propose_opens_each_proposal_once_in_the_users_name(project):
    store(project, lambda visit: visit.inspected)

    first, second = mine("--propose", "--user", "quinn"), mine("--propose")

    proposal = Proposal.objects.get()
    assert proposal.author_name == "quinn"
    assert f"Opened proposal {proposal.pk}." in first
    assert f"Not new: proposal {proposal.pk} is open." in second


def test_mine_in_an_empty_project_says_what_it_needs(project):
    assert "needs failed episodes" in mine()


def test_mine_refuses_an_unknown_run(project):
    with pytest.raises(CommandError, match="nowhere"):
        mine("--run", "nowhere")
