import gzip
import json

import pytest

from evaluation.environments import Task
from evaluation.environments.hotpotqa import HotpotQA
from memory.errors import RefusedError
from tests.evaluation.helpers import scripted_grade

PAGES = {
    "Mill Bridge": ["Mill Bridge crosses the Ose.", " It opened in 1902.", " The Ose floods each spring."],
    "Ose": ["The Ose is a river that ends at Port Café."],
    "Error correction": ["Error correction finds and mends faults."],
}
FACTS = [["Mill Bridge", 0], ["Mill Bridge", 1], ["Ose", 0]]
AUTHORS = {
    "_id": "q1",
    "question": "Where does the river under Mill Bridge end?",
    "answer": "the Port Café",
    "supporting_facts": FACTS,
    "context": list(PAGES.items()),
}
COLUMNS = {
    "id": "q1",
    "question": AUTHORS["question"],
    "answer": AUTHORS["answer"],
    "supporting_facts": {"title": [title for title, _ in FACTS], "sent_id": [number for _, number in FACTS]},
    "context": {"title": list(PAGES), "sentences": list(PAGES.values())},
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "questions.json").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        return HotpotQA(str(tmp_path / "questions.json"), **options)

    return load


@pytest.fixture
def attempt(load):
    return load([AUTHORS]).start(Task("q1"))


@pytest.mark.parametrize(
    "content",
    [
        [COLUMNS],
        f"{json.dumps(COLUMNS)}\r\n\r\n".encode("utf-8-sig"),
        json.dumps([AUTHORS], ensure_ascii=False, indent=2).encode("utf-16"),
        gzip.compress(json.dumps([AUTHORS]).encode()),
    ],
    ids=["columns", "lines", "utf-16", "gzip"],
)
def test_both_layouts_give_the_same_question_however_they_are_saved(load, content):
    assert load(content).questions == load([AUTHORS]).questions


@pytest.mark.parametrize(
    ("answer", "passed"),
    [("Port Café", True), ("  The PORT café. ", True), ("Port", False), ("It ends at Port Café", False), ("", False)],
)
def test_an_answer_passes_by_normalised_exact_match(attempt, answer, passed):
    attempt.call("finish", {"answer": answer})

    assert (attempt.over, attempt.grade().passed) == (True, passed)


def test_a_failure_is_explained_without_the_answer(attempt):
    assert attempt.grade().explanation == "The agent never gave an answer with finish."
    attempt.call("finish", {"answer": "1902"})
    assert "1902" in attempt.grade().explanation
    assert "Café" not in attempt.grade().explanation


def test_search_opens_a_page_and_lookup_goes_through_its_sentences(attempt):
    assert attempt.call("lookup", {"keyword": "Ose"}) == "Error: search for a page first"
    assert attempt.call("search", {"entity": "Mill"}).startswith(
        "No page has that title. The nearest are: Mill Bridge;"
    )
    assert attempt.call("search", {"entity": "error correction"}).startswith("Page Error correction:")
    assert attempt.call("search", {"entity": " mill bridge"}).endswith("opened in 1902. The Ose floods each spring.")
    assert [attempt.call("lookup", {"keyword": "ose"}) for _ in range(3)] == [
        "Found: Mill Bridge crosses the Ose.",
        "Found: The Ose floods each spring.",
        "No more sentences hold that keyword.",
    ]
    assert attempt.call("finish", {"answer": 1902}) == "Error: answer must be a string"


def test_the_ground_truth_is_the_supporting_pages(attempt):
    assert [page.partition(":")[0] for page in attempt.ground_truth.split("\n\n")] == ["Mill Bridge", "Ose"]


@pytest.mark.parametrize(
    ("options", "splits"),
    [({}, (2, 8)), ({"train": "0"}, (0, 10)), ({"limit": "2"}, (1, 1)), ({"limit": "1"}, (0, 1))],
)
def test_a_fifth_of_the_tasks_is_for_training_unless_told_otherwise(load, options, splits):
    tasks = load([AUTHORS | {"_id": f"q{number}"} for number in range(10)], **options).tasks

    assert tuple(sum(task.split == split for task in tasks) for split in ("train", "test")) == splits


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ([AUTHORS, {"question": "Why?", "context": []}], {}, "record 2 has no answer"),
        ([AUTHORS | {"answer": None}], {}, "answer must be text"),
        ([AUTHORS | {"context": [["Ose", "A river."]]}], {}, "a list of sentences"),
        ([COLUMNS | {"context": {"title": ["Ose"], "sentences": []}}], {}, "not laid out as published"),
        ([7], {}, "is not a JSON object"),
        ([], {}, "holds no tasks"),
        (b"PAR1\x15\x04", {}, "not valid JSON"),
        (gzip.compress(json.dumps([AUTHORS]).encode())[:-20], {}, "gzip data is damaged"),
        ([AUTHORS], {"train": "1"}, "train must be a whole number below 1"),
        ([AUTHORS], {"limit": "0"}, "limit must be a whole number above 0"),
    ],
)
def test_a_bad_file_or_option_is_refused_with_its_cause(load, content, options, message):
    with pytest.raises(RefusedError, match=message):
        load(content, **options)


def test_a_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(RefusedError, match=r"none\.json cannot be read: No such file"):
        HotpotQA(str(tmp_path / "none.json"))


def test_the_published_answers_pass_and_another_questions_answer_fails(shared):
    environment = HotpotQA(str(shared / "data/hotpotqa/dev_distractor_first50.json"))
    answers = [question.answer for question in environment.questions.values()]

    assert [scripted_grade(environment, task).passed for task in environment.tasks] == [True] * 50
    for task, right, other in zip(environment.tasks, answers, answers[1:], strict=False):
        attempt = environment.start(task)
        attempt.call("finish", {"answer": other})
        assert attempt.grade().passed is (other == right)
