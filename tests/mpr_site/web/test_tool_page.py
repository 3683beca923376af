from tests import sample


def page_of(project, name, **fields):
    sample.episode(project, (name, {}, "Done."), **fields)
    return f"tools/{project.tools.get(name=name).pk}"


def test_page_says_whether_a_tool_changes_anything_and_why(project, qa, visit):
    annotated = [{"name": "git_status", "annotations": {"readOnlyHint": True}}]
    visitor = visit(qa)

    assert "It only reads This is a guess from the verb" in visitor.get(page_of(project, "get_order")).text
    assert "It changes something This is a guess" in visitor.get(page_of(project, "check_in_guest")).text
    assert "It only reads Its MCP annotations" in visitor.get(page_of(project, "git_status", tools=annotated)).text


def test_reviewer_corrects_a_tool_and_clears_the_correction(project, reviewer, visit):
    path, visitor = page_of(project, "git_status", expected_calls=[]), visit(reviewer)
    episode = f"episodes/{project.episodes.get().pk}"
    assert visitor.get(path).find("button", name="read_only", value="true")
    assert "Unexpected call" in visitor.get(episode).text

    corrected = visitor.post(path, "correct", read_only="true")
    sample.finish_jobs()
    assert "It only reads A reviewer has said so." in corrected.text
    assert "Unexpected call" not in visitor.get(episode).text
    assert [each["value"] for each in corrected.find("button", name="read_only")] == ["false", "unknown"]

    assert "It changes something This is a guess" in visitor.post(path, "correct", read_only="unknown").text


def test_qa_engineer_or_a_bad_value_corrects_nothing(project, qa, reviewer, visit):
    path = page_of(project, "git_status")

    assert not visit(qa).get(path).find("button", name="read_only")
    assert visit(qa).post(path, "correct", read_only="true").status == 403
    assert "maybe is not one of the available choices" in visit(reviewer).post(path, "correct", read_only="maybe").text
    assert project.tools.get().corrected_read_only is None
