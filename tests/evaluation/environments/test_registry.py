import pytest

from evaluation.environments import Environment, Task
from evaluation.environments.desk import SupportDesk
from evaluation.environments.registry import load_environment
from memory.errors import RefusedError


class Named(SupportDesk):
    def __init__(self, name):
        self.name = name


class Unfinished(Environment):
    pass


class Empty(Environment):
    def start(self, task):
        raise NotImplementedError


class Twins(SupportDesk):
    tasks = (Task("same", "train"), Task("same"))


class AllTraining(SupportDesk):
    tasks = (Task("one", "train"),)


class BareTool(SupportDesk):
    tools = ({"name": "refund"},)


def test_a_users_class_is_built_with_its_options():
    assert load_environment(f"{__name__}:Named", {"name": "ours"}).name == "ours"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("desk", "Name support-desk, alfworld, hotpotqa, humaneval or package.module:Class"),
        ("no_such_package:Desk", "No module named 'no_such_package'"),
        (f"{__name__}:Absent", "has no attribute 'Absent'"),
        (f"{__name__}:Task", "not a subclass"),
        (f"{__name__}:Named", "missing a required argument: 'name'"),
        (f"{__name__}:Unfinished", "does not implement start"),
        (f"{__name__}:Empty", "has no policy or tools or tasks"),
        (f"{__name__}:Twins", "2 tasks named 'same'"),
        (f"{__name__}:AllTraining", "no task in its test split"),
        (f"{__name__}:BareTool", "has no description or parameters"),
    ],
)
def test_an_environment_that_cannot_be_run_is_refused_with_the_cause(name, cause):
    with pytest.raises(RefusedError, match=cause):
        load_environment(name)
