from memory.episodes.transcripts import index_calls
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.guidance import Guidance
from reflection.mining.labels import Labeller
from reflection.mining.truth_table import Table
from tests.sample import messages, refund


def episode(passed, *calls, task="one", **fields):
    return RatedEpisode(task=task, passed=passed, calls=index_calls(messages(*calls)), **fields)


def expected(*amounts):
    return [{"tool": "refund", "args": refund(amount)[1]} for amount in amounts]


def labelled(*episodes):
    """The amounts of the calls under each label."""
    table = Table(episodes, {"refund"}, Guidance([]), min_tasks=1)
    labels = Labeller(table).label([each.passed for each in episodes])
    rows = [row for rows in table.rows.values() for row in rows]
    return {
        name: sorted(call.args["amount"] for bit, call in rows if bit & getattr(labels, name))
        for name in ("suspect", "right", "excused")
    }


def test_outcomes_alone_make_every_call_of_a_failure_suspect():
    labels = labelled(episode(False, refund(1), refund(2)), episode(True, refund(3)))

    assert labels == {"suspect": [1, 2], "right": [3], "excused": []}


def test_an_expected_call_in_a_failure_is_excused():
    labels = labelled(episode(False, refund(1), refund(2), expected_calls=expected(1)))

    assert labels == {"suspect": [2], "right": [], "excused": [1]}


def test_a_passed_trial_excuses_the_same_call_in_its_own_task_only():
    failures = [episode(False, refund(1), refund(2)), episode(False, refund(1), task="other")]

    assert labelled(episode(True, refund(1)), *failures) == {"suspect": [1, 2], "right": [1], "excused": [1]}


def test_a_pinned_step_takes_the_blame_alone():
    assert labelled(episode(False, refund(1), refund(2), pinned_steps=frozenset({5})))["suspect"] == [2]


def test_a_refused_call_is_neither_right_nor_suspect():
    labels = labelled(episode(False, refund(1, "Error: no.")), episode(True, refund(2, "Error: no.")))

    assert labels == {"suspect": [], "right": [], "excused": []}


def test_an_expected_call_that_was_never_made_counts_as_an_allowed_example():
    episodes = [episode(False, refund(900), expected_calls=expected(20))]
    table = Table(episodes, {"refund"}, Guidance([]), min_tasks=1)
    labels = Labeller(table).label([False])

    assert any((atom.holds, atom.fails) == (labels.excused, labels.suspect) for atom in table.atoms)
