import re
from itertools import count
from random import Random

import pytest

from governance.models import Flag
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal
from governance.review.reviews import review
from memory.errors import ConflictError, ForbiddenError
from reflection.policies.placement import place_sentence, unplaced
from reflection.policies.statements import read_policy
from tests import sample
from tests.reflection.policies.samples import MARKDOWN, declare_tools, imported, open_proposals
from tests.scripted_model import ScriptedModel, text

# Each @ becomes a word that stands nowhere else. A % does too, in a heading or label, which need not be in a rule.
SENTENCES = [
    "Never cancel @.",
    "The @ needs sign-off.",
    "Give a voucher of 5 for @.",
    "Die @ gilt nicht!",
    "@ を確認。",
]
SHAPES = [
    *("## Cancellations", "### About %", "2.1 Vouchers", "RULES OF %", "<vouchers>", "</vouchers>", "**On %**"),
    *("## Do not touch @.", "$", "$ $", "Note %: $", "Topic %:", "- $\n- $", "1. $\n2. $", "4.2 $", "> $", "    $"),
    *("If any of these holds:\n- @\n- @", "Step %: Do it\n- Tool: book_room\n- $", "Fees:\n- $\n  - Gold %: $"),
    *(
        "| Act | Limit |\n|---|---|\n| @ | @ | @ |",
        "| @ | @ |\n|---|---|",
        "```\n$\n```",
        "``` $",
        "<p>$</p>",
        "![@](x)",
    ),
    *("Check:\n- @\n  ```\n  @\n  ```", "- " * 12 + "$", "[@]: $", "---"),
]
MARKER = re.compile(r"zq\d+x")


def blocks(chance, numbers):
    shapes = "\0".join(chance.choices(SHAPES, k=12))
    shapes = re.sub(r"\$", lambda _: chance.choice(SENTENCES), shapes)
    return re.sub("[@%]", lambda mark: f"z{'q' if mark[0] == '@' else 'h'}{next(numbers)}x", shapes).split("\0")


def assert_nothing_lost(document):
    """Judged by the words in the file, the proposals and the list, and not by the import's own bookkeeping."""
    live = [*document.project.proposals.filter(state="open"), *document.project.rule_versions.active()]
    found = " ".join([*(each.text for each in live), *(each.line() for each in unplaced(document))])
    assert set(MARKER.findall(document.text)) <= set(MARKER.findall(found)), document.text


@pytest.mark.parametrize("seed", range(3))
def test_reading_loses_no_word(seed):
    chance = Random(seed)
    for _ in range(100):
        document = "".join(each + chance.choice(["\n", "\n\n"]) for each in blocks(chance, count()))
        policy = read_policy(document)
        read = " ".join([policy.title, *(each.line(0) for each in policy.statements.values())])
        assert set(re.findall(r"z[qh]\d+x", document)) <= set(re.findall(r"z[qh]\d+x", read.lower())), document


@pytest.mark.parametrize("seed", range(8))
def test_no_sentence_is_lost_through_editions_reviews_and_a_careless_model(project, qa, reviewer, settings, seed):
    chance, numbers = Random(seed), count()
    declare_tools(project)

    def careless(request):
        sentences = re.findall(r"^\[(\d+)\] (.*)", request["messages"][-1]["content"], re.MULTILINE)
        rules = [
            {"sentences": [int(number), 999], "tools": ["book_room"], "title": "A rule", "action": words}
            | {"replaces": [chance.randrange(20)]}
            for number, words in chance.sample(sentences, len(sentences) // 3)
        ]
        return text({"rules": rules})

    edition = blocks(chance, numbers)
    with ScriptedModel(careless) as model:
        for _ in range(3):
            settings.MPR_MODEL, settings.OPENAI_BASE_URL = chance.choice(["", "", "scripted"]), model.url
            document = imported(qa, "\n\n".join(["# Terms", *edition]))
            assert_nothing_lost(document)
            for proposal in project.proposals.filter(state="open").order_by("pk"):
                if action := chance.choice(["approve", "reject", ""]):
                    review(actor=reviewer, proposal=proposal, action=action, digest=proposal.digest, comment="So.")
            for statement in unplaced(document)[:1]:
                place_sentence(actor=qa, document=document, key=statement.key)
            assert_nothing_lost(document)
            edition = chance.sample(edition, 9) if seed % 2 else edition[1:5] + edition[7:]
            edition += blocks(chance, numbers)[:3]


@pytest.fixture
def document(project, qa):
    declare_tools(project)
    return imported(qa, MARKDOWN)


def place(actor, document, words="1962", on=None, **target):
    key = next(each.key for each in read_policy(document.text).statements.values() if words in each.text)
    passage = on and document.passages.get(tool=on)
    return place_sentence(actor=actor, document=document, key=key, passage=passage, **target)


def test_a_placed_sentence_opens_a_proposal_that_its_author_cannot_approve(document, reviewer):
    proposal = place(reviewer, document, tool="book_room")

    assert (proposal.tool, proposal.spec["action"]) == ("book_room", "The hotel opened in 1962.")
    assert "1962" in proposal.evidence.get().quote
    assert len(unplaced(document)) == 2
    with pytest.raises(ForbiddenError):
        sample.approve(reviewer, proposal)
    with pytest.raises(ConflictError, match="placed already"):
        place(reviewer, document)


def test_placing_edits_an_open_proposal_for_those_who_may(document, project, qa):
    with pytest.raises(ForbiddenError):
        place(sample.member(project, "colleague", "qa"), document, on="cancel_booking")

    proposal = place(qa, document, on="cancel_booking")

    assert proposal == open_proposals(project)["cancel_booking"]
    assert proposal.spec["action"].endswith("deadline.\nHistory: The hotel opened in 1962.")


def test_a_sentence_is_unplaced_again_when_its_revision_is_rejected(document, project, qa, reviewer):
    rule = sample.approve(reviewer, open_proposals(project)["cancel_booking"]).rule
    proposal = place(qa, document, on="cancel_booking")
    assert (proposal.kind, proposal.rule, len(unplaced(document))) == ("revise", rule, 2)

    review(actor=reviewer, proposal=proposal, action="reject", digest=proposal.digest, comment="No.")
    sample.approve(reviewer, place(qa, document, "customs", on="cancel_booking"))

    assert [each.text[-7:] for each in unplaced(document)] == ["floors.", "n 1962."]


def test_a_placement_lasts_through_editions_and_follows_its_sentence(document, project, qa, reviewer):
    rule = sample.approve(reviewer, place(qa, document, tool="book_room")).rule
    assert len(unplaced(imported(qa, MARKDOWN.replace("48", "24")))) == 2

    imported(qa, MARKDOWN.replace("48", "24").replace("1962", "1963"))

    assert Flag.objects.get().rule == rule
    assert open_proposals(project)["book_room"].spec["action"] == "The hotel opened in 1963."
    assert "1962" not in open_proposals(project)["book_room"].text
    with pytest.raises(ConflictError, match="latest edition"):
        place(qa, document, "customs")


def texts(document):
    return [each.text for each in unplaced(document)]


@pytest.mark.parametrize("approved", [False, True])
def test_a_sentence_that_is_edited_out_is_unplaced_and_a_reworded_one_is_not(document, project, qa, reviewer, approved):
    proposal, before = open_proposals(project)["cancel_booking"], texts(document)
    first, _, note = proposal.spec["action"].splitlines()
    reworded = "Cancel a stay free of charge until 48 hours before the arrival."
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(spec={"action": f"{reworded}\n{note}"}))
    if approved:
        sample.approve(reviewer, proposal)

    assert set(texts(document)) == {*before, first}
    assert first in place(qa, document, "booking number", on="cancel_booking").spec["action"]
    assert texts(document) == before


CONDUCT = "# Terms\n\n## Conduct\n\n- Never promise a sea view.\n- Never waive the deposit.\n"


def test_a_sentence_moves_from_the_conversation_to_a_tool_and_stays_there(project, qa):
    declare_tools(project)
    document = imported(qa, CONDUCT)
    with pytest.raises(ConflictError, match="placed already"):
        place(qa, document, "sea view")

    place(qa, document, "sea view", tool="book_room")
    actions = {"": "Never waive the deposit.", "book_room": "Never promise a sea view."}
    assert {tool: each.spec["action"] for tool, each in open_proposals(project).items()} == actions
    place(qa, document, "deposit", on="book_room")
    assert (list(open_proposals(project)), unplaced(document)) == (["book_room"], [])

    imported(qa, CONDUCT + "- Never shout.\n")
    assert open_proposals(project)[""].spec["action"] == "Never shout."


def test_moving_a_sentence_leaves_an_approved_rule_as_it_is(project, qa, reviewer):
    declare_tools(project)
    document = imported(qa, CONDUCT)
    sample.approve(reviewer, open_proposals(project)[""])

    place(qa, document, "sea view", tool="book_room")

    assert list(open_proposals(project)) == ["book_room"]
    assert "sea view" in project.rule_versions.active().get().text
