import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.environments.desk import SupportDesk
from governance.review.reviews import review
from memory.errors import ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import Tool
from memory.readers import read_path
from memory.tools.effects import effect_of
from reflection.ingest.intake import import_episodes
from reflection.models import PolicyDocument
from reflection.policies.imports import start_policy_import
from reflection.policies.placement import unplaced
from reflection.policies.statements import read_policy
from reflection.policies.tool_mentions import ToolMatcher
from reflection.policies.topics import find_topics
from tests.reflection.policies import samples
from tests.reflection.policies.samples import MARKDOWN, declare_tools, imported, open_proposals


@pytest.fixture
def hotel(project):
    declare_tools(project)
    return project


def test_a_sections_sentences_stand_in_order_and_the_other_fields_stay_empty(hotel, qa):
    imported(qa, MARKDOWN)

    assert open_proposals(hotel)["cancel_booking"].spec == {
        "trigger": "",
        "preconditions": "",
        "eligibility": "",
        "action": "Before you cancel, ask for the booking number.\n"
        "A stay can be cancelled free of charge up to 48 hours before arrival.\n"
        "Note: the system does not check the deadline.",
        "key_insight": "",
    }


def test_a_proposal_quotes_the_documents_own_lines_and_their_place(hotel, qa):
    imported(qa, MARKDOWN)

    evidence = open_proposals(hotel)["cancel_booking"].evidence.get()
    assert evidence.source == "policy.md, edition 1, lines 9-12"
    assert evidence.quote == "\n".join(MARKDOWN.split("\n")[8:12])


def test_what_a_section_says_before_its_parts_holds_for_each_parts_tool(hotel, qa):
    imported(qa, MARKDOWN)

    proposals = open_proposals(hotel)
    for tool, limit in (("update_booking_dates", "only once"), ("update_booking_guests", "at most 4")):
        assert proposals[tool].spec["action"].startswith("Look up the booking first.\n")
        assert limit in proposals[tool].spec["action"]
    assert "only once" not in proposals["update_booking_guests"].text


def test_description_is_unplaced_and_a_tool_without_a_passage_is_named(hotel, qa):
    document = imported(qa, MARKDOWN)

    assert [each.text for each in unplaced(document)] == [
        "Harbour Hotel has 80 rooms on four floors.",
        "The hotel opened in 1962.",
        "It was a customs house.",
    ]
    assert "No passage was matched to book_room." in document.summary["notes"][0]


@pytest.mark.parametrize("shape", ["MARKDOWN", "CLAUSES", "NO_HEADINGS", "TABLE", "TAGGED"])
def test_a_policy_in_any_shape_gives_each_tool_its_own_terms(hotel, qa, shape):
    text = getattr(samples, shape)
    imported(qa, text)

    proposals = open_proposals(hotel)
    terms = {"cancel_booking": "48 hours", "update_booking_dates": "only once", "issue_voucher": "heating", "": "share"}
    for tool, term in terms.items():
        assert [each for each in proposals if term in proposals[each].text] == [tool]
    assert all(each.quote in text for proposal in proposals.values() for each in proposal.evidence.all())


def test_a_sentence_keeps_the_subheading_that_limits_it(hotel, qa):
    imported(qa, "# Terms\n\n## Cancellations\n\n### Gold members\n\nThe fee is 0.\n\n### Others\n\nThe fee is 20.")

    assert (
        open_proposals(hotel)["cancel_booking"].spec["action"] == "Gold members: The fee is 0.\nOthers: The fee is 20."
    )


def test_a_label_on_its_own_line_heads_the_paragraphs_up_to_the_next(hotel, qa):
    imported(qa, "Cancellations:\n\nThe fee is 20.\n\nIt is waived in a storm.\n\nVouchers:\n\nThe cap is 50.")

    actions = {tool: each.spec["action"] for tool, each in open_proposals(hotel).items()}
    assert actions == {"cancel_booking": "The fee is 20.\nIt is waived in a storm.", "issue_voucher": "The cap is 50."}


PIECES = [
    "# ",
    "## ",
    "- ",
    "1. ",
    "2.1 ",
    "(a) ",
    "> ",
    "|",
    "|---|",
    "```",
    "---",
    "<a>",
    "</a>",
    "**",
    ":",
    ". ",
    "  ",
]


@given(st.lists(st.sampled_from([*PIECES, "\n", "\n", "\n\n", "Cancel", "Vouchers", "Never do it", "_"]), max_size=25))
@settings(derandomize=True, max_examples=150, deadline=None)
def test_any_jumble_of_marks_gives_topics_that_lie_within_the_text(pieces):
    text = "".join(pieces)
    matcher = ToolMatcher([Tool(name=name) for name in [*samples.TOOLS, "_"]])

    policy = read_policy(text)

    assert all(topic.title and topic.draft()["action"] for topic in find_topics(policy, matcher))
    assert all(0 <= each.lines[0] < each.lines[1] <= text.count("\n") + 1 for each in policy.statements.values())


def test_a_document_that_would_flood_the_queue_fails_with_the_limit(hotel, qa):
    data = "".join(f"## Wing {number}\n\nNever run.\n\n" for number in range(501)).encode()

    assert "the limit is 500" in runner.finish(start_policy_import(actor=qa, name="policy.md", data=data)).error
    assert not hotel.proposals.exists()


def test_a_title_that_names_a_tool_covers_the_whole_document(hotel, qa):
    imported(qa, "# Cancellation policy\n\n## Deadline\n\nIt is 48 hours.\n\n## Fee\n\nIt is 20 euros.")

    assert list(open_proposals(hotel)) == ["cancel_booking"]


def test_a_section_that_keeps_naming_one_tool_goes_to_it_whatever_its_heading(hotel, qa):
    imported(qa, "# Terms\n\n## Goodwill\n\nOffer a voucher if we erred. Never give two vouchers. The cap is 50.")

    assert "The cap is 50." in open_proposals(hotel)["issue_voucher"].text


def test_struck_and_commented_text_says_nothing_and_code_is_read_by_the_line():
    text = "Refund within ~~60~~ 30 days.\n\n<!-- Never refund.\n\nOr exchange. -->\n\n```\nAlways refund.\n```"

    assert [each.text for each in read_policy(text).statements.values()] == ["Refund within 30 days.", "Always refund."]


def test_abbreviations_and_quoted_messages_do_not_end_a_sentence():
    sentences = ["Ask for proof, e.g. A receipt.", "Say 'One moment. Please hold.' to the guest.", "Charge 2.50."]
    sentences += ["Es braucht einen Beleg, z. B. Quittungen."]

    assert [each.text for each in read_policy(" ".join(sentences)).statements.values()] == sentences


def test_a_long_section_is_cut_into_rules_that_lose_no_sentence(hotel, qa):
    sentences = [f"A stay in wing {number} can be cancelled up to {number} hours ahead." for number in range(200)]
    imported(qa, "# Terms\n\n## Cancellations\n\n" + "\n\n".join(sentences))

    proposals = list(hotel.proposals.order_by("pk"))
    assert [each.title for each in proposals[:2]] == ["Cancellations", "Cancellations, part 2"]
    assert [line for each in proposals for line in each.spec["action"].splitlines()] == sentences


def test_a_project_without_tools_gets_conversation_rules_and_is_told_what_would_help(project, qa):
    document = imported(qa, MARKDOWN + "\n## Complaints\n\nIf the guest insists, call `page_manager`.")

    assert set(project.proposals.values_list("tool", flat=True)) == {"", "page_manager"}
    assert "48 hours" in project.proposals.get(title="Cancellations").text
    assert "Import some episodes" in document.summary["notes"][0]


def test_a_text_without_instructions_proposes_nothing_and_is_unplaced(hotel, qa):
    document = imported(qa, "The hotel opened in 1962.")

    assert (document.summary["proposals"], len(unplaced(document))) == (0, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "1. Returns\n\n1.1 Inspection\nWork out the late fee. See that it is under 90.\n\n"
            "1.2 End\nThe sum must not pass 200.",
            {"calculate_late_fee": "under 90", "": "pass 200"},
        ),
        (
            "Stage A: Greet the reader\n- Tool: check_card\n- Expired ones are refused.\n\n"
            "Stage B: Hand it over\n- Tool: lend_book\n- Six at a time.",
            {"check_card": "Expired", "lend_book": "Six"},
        ),
        (
            "# Desk\n\n## Steps\n\nStep 1: Greet\n- Tool: check_card\n- Expired ones are refused.\n\n"
            "Step 2: Hand over\n- Tool: `lend_book`\n- Six at a time.",
            {"check_card": "Expired", "lend_book": "Six"},
        ),
        (
            "3.1 Lending Books\n3.1.1 At the desk\n- Stamp it\n\n3.1.2 Lending Tablets to Our Visitors\n- Charge it",
            {"lend_book": "Stamp", "lend_tablet": "Charge"},
        ),
        (
            "# Desk\n\n## Books\n\n<ul><li>Never lend a <a href='x'>book</a> twice.</li></ul>\n\n## Other\n\nNone.",
            {"lend_book": "Never lend a book twice."},
        ),
    ],
    ids=["object named", "tool lines", "tool lines in Markdown", "long subheading", "HTML within"],
)
def test_the_steps_of_a_procedure_go_to_their_own_tools(project, qa, text, expected):
    declare_tools(project, dict.fromkeys(["calculate_late_fee", "check_card", "lend_book", "lend_tablet"], ""))
    imported(qa, text)

    proposals = open_proposals(project)
    for tool, words in expected.items():
        assert [each for each in proposals if words in proposals[each].text] == [tool]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "steps-dropped",
            {"calculate_damage_fee": "0 and 400", "calculate_cleaning_fee": "0 and 80", "": "exceed 500"},
        ),
        ("step-labels", {"check_room": "not clean", "verify_guest": "18 or older", "issue_key": "two keys"}),
        ("sibling-subheading", {"validateCard": "Main Card Checks", "validateVoucher": "unused"}),
    ],
)
def test_the_shared_procedures_go_to_their_tools(shared, project, qa, name, expected):
    declare_tools(project, dict.fromkeys(filter(None, expected), ""))
    imported(qa, (shared / f"cases/policies/policy-{name}.txt").read_bytes())

    proposals = open_proposals(project)
    for tool, words in expected.items():
        assert [each for each in proposals if words in proposals[each].text] == [tool]


def test_the_uploader_is_the_author_and_cannot_approve(hotel, reviewer):
    imported(reviewer, MARKDOWN)

    proposal = open_proposals(hotel)["cancel_booking"]
    assert (proposal.origin, proposal.author) == ("policy", reviewer.user)
    with pytest.raises(ForbiddenError):
        review(actor=reviewer, proposal=proposal, action="approve", digest=proposal.digest)


def test_an_agent_may_not_upload(agent):
    with pytest.raises(ForbiddenError):
        start_policy_import(actor=agent, name="policy.md", data=b"Never refund.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_is_the_same_edition(hotel, qa, encoding):
    text = MARKDOWN + "\nDon’t charge more than €5.\n"
    first = imported(qa, text)

    assert imported(qa, text.replace("\n", "\r\n").encode(encoding)) == first


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (codecs.BOM_UTF8 + b" \n", "is empty"),
        (b"%PDF-1.7", "is a PDF"),
        (b"PK\x03\x04", "Word file"),
        (b"<!DOCTYPE html><p>Never refund.", "a web page"),
        (b'<section>\n <h3 id="a">Fees</h3>\n <p>Never refund.</p>\n</section>', "a web page"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "not text"),
        (b"word " * 300_000, "limit of 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_policy_is_refused_with_its_cause(qa, data, cause):
    with pytest.raises(RefusedError, match=cause):
        start_policy_import(actor=qa, name="policy", data=data)
    assert not PolicyDocument.objects.exists()


def test_the_support_desks_policy_gives_a_rule_for_each_tool_that_acts(project, qa):
    declare_tools(project, {tool["name"]: tool["description"] for tool in SupportDesk.tools})
    imported(qa, SupportDesk.policy)

    assert set(open_proposals(project)) >= {"refund_order", "exchange_item", "send_voucher"}


@pytest.mark.parametrize(
    ("domain", "tool", "words"),
    [("airline", "send_certificate", "$100"), ("retail", "modify_pending_order_payment", "balance")],
)
def test_a_public_policy_gives_each_tool_that_acts_one_quoted_rule(shared, project, qa, domain, tool, words):
    import_episodes(actor=qa, items=read_path(shared / f"data/tau2-results/gpt-4.1_{domain}.json"))
    text = (shared / f"data/tau2-domains/{domain}/policy.md").read_text()
    imported(qa, text)

    ruled = project.proposals.exclude(tool="")
    assert sorted(each.tool for each in ruled) == sorted(
        t.name for t in project.tools.all() if not effect_of(t).read_only
    )
    assert all(each.evidence.exists() and all(e.quote in text for e in each.evidence.all()) for each in ruled)
    assert words in ruled.get(tool=tool).text
    assert project.proposals.filter(tool="").count() <= 4


def test_a_tool_that_changes_something_is_named_by_its_reading_verb_only_with_its_object():
    tools = [Tool(name="check_in_guest"), Tool(name="get_lock", declared_read_only=False), Tool(name="get_room")]
    sentences = ["Check a guest in after noon.", "Check the rate.", "Get a lock first.", "Get the room first."]

    assert list(map(ToolMatcher(tools).named_by_sentence, sentences)) == [["check_in_guest"], [], ["get_lock"], []]
