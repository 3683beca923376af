import json
import re
import sys
import tarfile
from collections import Counter

import pytest

from evaluation.environments import Action, Task
from evaluation.environments.alfworld import GAME_FILE, readable_names
from evaluation.environments.registry import load_environment
from memory.errors import RefusedError

GAME = json.dumps({"pddl_domain": "", "pddl_problem": "", "grammar": ""})


def test_things_of_one_kind_are_numbered_from_the_last_and_a_basin_is_a_kind_of_its_own():
    names = readable_names(["mug_bar_1", "mug_bar_2", "sink_bar_1", "sink_bar_1_bar_sinkbasin", "agent1"])

    assert names == {
        "mug_bar_1": "mug 2",
        "mug_bar_2": "mug 1",
        "sink_bar_1": "sink 1",
        "sink_bar_1_bar_sinkbasin": "sinkbasin 1",
    }


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, {}, "no solvable game.tw-pddl"),
        ("[]", {}, "not a game that can be read"),
        (GAME, {"train": "1"}, "whole number below 1"),
        (GAME, {}, "needs its extra"),
    ],
)
def test_games_that_cannot_be_played_are_refused_with_the_cause(tmp_path, monkeypatch, content, options, cause):
    monkeypatch.setitem(sys.modules, "textworld.envs.pddl", None)
    if content:
        (tmp_path / GAME_FILE).write_text(content)

    with pytest.raises(RefusedError, match=cause):
        load_environment("alfworld", {"games": str(tmp_path), **options})


def recorded_steps(trace):
    """Each command and its answer. The first command of a segment has no prompt before it."""
    lines = iter([text for line in trace.splitlines() if (text := line.lstrip("> ").strip())])
    return [(command, answer) for command, answer in zip(lines, lines, strict=False) if not command.startswith("think")]


@pytest.mark.alfworld
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("stride", [5, 1], ids=["sample", "complete"])
def test_recorded_episodes_replay_to_their_outcomes_and_only_idle_commands_are_blocked(shared, tmp_path, stride):
    with tarfile.open(shared / "data/alfworld/games_valid_unseen.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    environment = load_environment("alfworld", {"games": str(tmp_path / "valid_unseen")})
    groups = json.loads((shared / "data/alfworld/adapt_davinci003_traces.json").read_text())
    episodes = [game for group, games in groups.items() if group != "overall" for game in games.items()][::stride]
    counts = Counter()

    for name, episode in episodes:
        attempt = environment.start(Task(name))
        assert attempt.request.split() == episode["problem"].split()
        for command, recorded in recorded_steps(episode["trace"]):
            kind = "nothing happens" if recorded == "Nothing happens." else "other"
            counts.update({kind: 1, f"{kind}, blocked": bool(attempt.objection(Action("act", {"command": command})))})
            answer = attempt.call("act", {"command": command})
            assert re.sub(r"loc \d+", "the location", answer) == recorded  # The recording leaves places unnumbered.
        assert attempt.grade().passed == episode["reward"], name
        counts["passed" if episode["reward"] else "failed"] += 1

    print(f"\n{len(episodes)} episodes: {dict(counts)}")
    assert len(episodes) >= 25
    assert counts["nothing happens, blocked"] == counts["nothing happens"] > 0
    assert counts["other, blocked"] == 0
