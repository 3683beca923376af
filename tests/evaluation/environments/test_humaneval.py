import json
import sys

import pytest

from evaluation.environments import Task, humaneval
from evaluation.environments.humaneval import HumanEval, run_program
from memory.errors import RefusedError
from tests.evaluation.helpers import scripted_grade

PROBLEM = {
    "task_id": "Own/0",
    "prompt": 'import math\n\n\ndef side(area):\n    """The side of a square, rounded down."""\n',
    "entry_point": "side",
    "canonical_solution": "    return math.isqrt(area)\n",
    "test": "def check(candidate):\n    assert candidate(10) == 3\n",
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "problems.jsonl").write_text(json.dumps(PROBLEM))
    return str(tmp_path / "problems.jsonl")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        (PROBLEM["canonical_solution"], ""),
        ("def side(area):\n    print('é' * 10**7)\n    return int(math.sqrt(area))", ""),
        ("def side(area):\n    return 3\nif __name__ == '__main__':\n    input()", ""),
        ("def side(area):\n    return area", "AssertionError"),
        ("def side(area) return 3", "SyntaxError"),
        ("import sys\nsys.exit(0)", "it exited early, with status 0"),
        ("def side(area):\n    import os\n    os._exit(0)", "it exited early, with status 0"),
    ],
)
def test_a_function_passes_only_if_its_tests_ran_to_their_end(file, code, fault):
    attempt = HumanEval(file, run_code="yes").start(Task("Own/0"))
    assert attempt.grade().explanation == "The agent never submitted a function."

    attempt.call("submit", {"code": code})

    grade = attempt.grade()
    assert (attempt.over, grade.passed) == (True, not fault)
    assert fault in grade.explanation


@pytest.mark.parametrize("options", [{}, {"run_code": "no"}])
def test_nothing_runs_without_consent(file, options):
    with pytest.raises(RefusedError, match=r"no sandbox.*--option run_code=yes"):
        HumanEval(file, **options)


def test_the_child_starts_in_an_empty_folder_without_the_parents_variables(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    program = "import os\nassert not os.listdir() and 'OPENAI_API_KEY' not in os.environ\nopen('left', 'w')"

    assert [run_program(program), run_program(program)] == ["", ""]


def test_a_program_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(humaneval, "SECONDS", 1)

    assert run_program("import time\ntime.sleep(60)") == "it ran for more than 1 seconds"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit on memory.")
def test_memory_and_files_are_limited():
    assert run_program(f"bytearray({humaneval.MEMORY_BYTES})") == "MemoryError"
    assert "File too large" in run_program(f"open('big', 'w').write('x' * {2 * humaneval.FILE_BYTES})")


def test_published_solutions_pass_and_empty_functions_fail(shared):
    environment = HumanEval(str(shared / "data/humaneval/HumanEval.jsonl.gz"), run_code="yes")

    assert len(environment.tasks) == 164
    for task in environment.tasks[::16]:
        attempt = environment.start(task)
        attempt.call("submit", {"code": "    pass"})
        assert (scripted_grade(environment, task).passed, attempt.grade().passed) == (True, False)
