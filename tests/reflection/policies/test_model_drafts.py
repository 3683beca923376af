import pytest

from reflection.policies.placement import unplaced
from tests import sample
from tests.reflection.policies.samples import declare_tools, imported
from tests.scripted_model import ScriptedModel, refusal, status, text

SENTENCE = "A stay can be cancelled up to 48 hours before arrival, and never by a child."
POLICY = f"# Terms\n\n## Cancellations\n\n{SENTENCE}\n\n## Goodwill\n\nA cold room earns credit. We opened long ago.\n"


def rule(sentences, title, eligibility, tools=("cancel_booking",), replaces=()):
    numbers = {"sentences": sentences, "replaces": list(replaces)}
    return {"tools": list(tools), "title": title, "eligibility": eligibility, **numbers}


NOTICE = rule([1], "Cancel 48 hours ahead", "Arrival is 48 hours away or more.")
ADULT = rule([1], "Only adults cancel", "The guest is no child.")
CREDIT = rule([2], "Make up for cold", "The room was cold.", ["issue_voucher"])


def answer(*rules):
    return text({"rules": list(rules)})


def titles(project):
    return sorted(project.proposals.filter(state="open").values_list("tool", "title"))


@pytest.fixture
def import_with(settings, project, qa):
    declare_tools(project, {"cancel_booking": "", "issue_voucher": "Give credit."})
    project.tools.filter(name="issue_voucher").update(argument_fields={"euros": "number"})

    def run(replies, policy=POLICY):
        with ScriptedModel(replies) as model:
            settings.MPR_MODEL, settings.OPENAI_BASE_URL = "scripted", model.url
            return imported(qa, policy), [str(request) for request in model.requests]

    return run


def test_one_request_gives_a_rule_for_each_clause_and_leaves_the_rest_unplaced(import_with, project):
    document, (request,) = import_with([answer(NOTICE, ADULT, CREDIT, rule([99], "Invented", "Anything."))])

    assert all(words in request for words in ("Give credit.", "euros", "[2] A cold room"))
    assert [title for _, title in titles(project)] == [NOTICE["title"], ADULT["title"], CREDIT["title"]]
    proposal = project.proposals.get(title=NOTICE["title"])
    assert {name: words for name, words in proposal.spec.items() if words} == {"eligibility": NOTICE["eligibility"]}
    assert (proposal.evidence.get().quote, "figure" in proposal.reason) == (SENTENCE, False)
    assert [each.text for each in unplaced(document)] == ["We opened long ago."]


def test_a_clause_on_several_tools_gives_each_a_rule(import_with, project):
    import_with([answer(ADULT | {"tools": ["cancel_booking", "issue_voucher", "(conversation)"]})])

    assert [tool for tool, _ in titles(project)] == ["", "cancel_booking", "issue_voucher"]


def test_a_figure_that_comes_or_goes_is_flagged_and_the_draft_stands(import_with, project):
    import_with([answer(rule([1], "Notice", "Arrival is 72 hours away."))])

    proposal = project.proposals.get()
    assert proposal.spec["eligibility"] == "Arrival is 72 hours away."
    assert "Check the figure 72" in proposal.reason
    assert "have the figure 48" in proposal.reason


@pytest.mark.parametrize(
    ("reply", "cause"), [(text("Certainly!"), "asked twice"), (refusal(), "refused"), (status(401), "401")]
)
def test_a_failed_request_falls_back_on_structure_until_the_next_import(import_with, project, reply, cause):
    document, _ = import_with(lambda request: reply)

    assert project.proposals.get().spec["action"] == SENTENCE
    assert cause in document.summary["notes"][0]

    import_with([answer(NOTICE)])
    assert titles(project) == [("cancel_booking", NOTICE["title"])]


def test_a_long_policy_goes_in_parts_that_have_every_sentence_once(import_with, settings):
    settings.MPR_PROMPT_TOKENS = 2000
    sentences = [f"Wing {number} closes at night." for number in range(120)]

    document, requests = import_with(lambda request: answer(rule([1], "Close", "At night.")), "\n\n".join(sentences))

    assert len(requests) == document.summary["proposals"] == 2
    assert all("".join(requests).count(each) == 1 for each in sentences)
    assert len(unplaced(document)) == 118


def test_a_new_edition_revises_only_the_rule_whose_words_change(import_with, project, reviewer):
    import_with([answer(NOTICE, ADULT, CREDIT)])
    rules = [sample.approve(reviewer, each).rule for each in project.proposals.order_by("pk")]
    assert import_with([])[1] == []
    assert import_with([], POLICY.replace("cold", "*cold*"))[1] == []

    shorter = rule([1], "Cancel 24 hours ahead", "Arrival is 24 hours away or more.", replaces=[1])
    reworded = CREDIT | {"title": "Give credit for cold", "replaces": [3]}
    document, (request,) = import_with(
        [answer(shorter, ADULT | {"replaces": [2]}, reworded)], POLICY.replace("48", "24")
    )

    assert "[1] (new) A stay" in request
    proposal = project.proposals.get(state="open")
    assert (proposal.rule, proposal.title) == (rules[0], shorter["title"])
    assert proposal.spec["eligibility"] == shorter["eligibility"]
    assert [each.flags.count() for each in rules] == [1, 0, 0]
    assert len(unplaced(document)) == 1


def test_a_models_rule_is_revised_in_the_policys_words_once_the_model_is_gone(
    import_with, project, settings, qa, reviewer
):
    import_with([answer(NOTICE, CREDIT)])
    rules = [sample.approve(reviewer, each).rule for each in project.proposals.order_by("pk")]
    settings.MPR_MODEL = ""

    imported(qa, POLICY.replace("48", "24"))

    proposal = project.proposals.get(state="open")
    assert (proposal.rule, proposal.spec["action"]) == (rules[0], SENTENCE.replace("48", "24"))
    assert "48" not in proposal.text


@pytest.mark.parametrize("first_release", [False, True])
def test_a_model_that_is_connected_later_places_the_unplaced(import_with, project, qa, reviewer, first_release):
    document = imported(qa, POLICY)
    sample.approve(reviewer, project.proposals.get())
    assert len(unplaced(document)) == 2
    if first_release:
        document.editions.update(basis={})

    document, (request,) = import_with([answer(CREDIT)])

    assert "(new) A cold room" in request
    assert (titles(project), len(unplaced(document))) == ([("issue_voucher", CREDIT["title"])], 1)
    assert import_with([])[1] == []
