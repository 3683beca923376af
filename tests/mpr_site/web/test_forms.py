"""What every form does with its input and with a refusal."""

import pytest
from django.db import transaction

from memory.models import User
from mpr_site.web import fields
from reflection.models import PolicyDocument, Upload
from tests import sample
from tests.mpr_site.web.sample_project import SampleProject
from tests.mpr_site.web.visitors import file


@pytest.mark.parametrize("nonsense", ["9" * 30, "-1 \x00%²"])
def test_no_form_crashes_on_nonsense_in_its_fields(nonsense, qa, reviewer, admin, visit):
    visitor = visit(admin)
    for address in SampleProject(qa, reviewer, admin).addresses().values():
        page = visitor.get(address)
        target = address if address.startswith(f"{page.path}?") else page.path
        names = {each.get("name") for _, each in page.elements} - {None, "do", "nonce"}
        for action, hidden in {form["do"]: form for form in page.forms if "do" in form}.items():
            for kept in ({"do": action}, hidden):
                with transaction.atomic():
                    response = visitor.client.post(target, dict.fromkeys(names, nonsense) | kept)
                    assert response.status_code in (200, 302, 404), (address, action)
                    transaction.set_rollback(True)


def test_a_refusal_is_the_error_of_its_field_in_its_form_alone(qa, reviewer, admin, visit):
    rule = sample.rule(qa, reviewer)

    page = visit(admin).post(f"rules/{rule.pk}", "date", expires_at="2099-01-01", reason="x" * 10_001)

    (invalid,) = [each for _, each in page.elements if each.get("aria-invalid")]
    assert invalid["id"] == "date-reason"
    assert [each["id"] for each in page.find("div", role="alert", autofocus=None)] == [invalid["aria-describedby"]]
    assert page.text.count("Reason has 10,001 characters") == page.text.count("x" * 10_001) == 1
    assert page.find("input", name="expires_at", value="2099-01-01")


def test_a_form_is_empty_again_on_the_page_that_its_action_draws(admin, visit):
    page = visit(admin).post("members", "invite", role="reviewer", note="For Rae")

    assert page.secret
    assert "value" not in page.find("input", name="note")[0]


def test_a_password_keeps_its_spaces(qa, visit):
    visit(qa).post("/account", "password", password="  correct horse  ")

    assert User.objects.get(pk=qa.user.pk).check_password("  correct horse  ")


def test_an_upload_needs_a_file_within_the_limit(qa, visit, monkeypatch):
    monkeypatch.setattr(fields, "DOCUMENT_BYTES", 5)

    assert "Choose a file" in visit(qa).post("uploads", "traces").text
    assert "over the limit" in visit(qa).post("policies", "upload", file=file("policy.md", "Never refund.")).text
    assert not Upload.objects.exists()
    assert not PolicyDocument.objects.exists()


def test_a_long_reason_is_not_cut_by_the_browser(qa, reviewer, admin, visit):
    rule = sample.rule(qa, reviewer)

    boxes = visit(admin).get(f"rules/{rule.pk}").find("textarea", name="reason")

    assert {box.get("maxlength") for box in boxes} == {None}
