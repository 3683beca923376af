"""How well do mined constraints carry over to tasks that the miner never saw? Run `python -m benchmarks.mining`."""

import argparse
import os
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from governance.constraints.compiler import compile_require
from governance.constraints.replay import replay
from memory.episodes.records import Call, Rejected
from memory.episodes.transcripts import index_calls
from memory.readers import read_path
from mpr_client._engine import Condition
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.miner import acting_tools, mine

FOLDS = 4
FILES = {
    "airline": "tau-bench-results/gpt-4o_airline.json",
    "retail": "tau-bench-results/agentrx_retail_full.json",
    "tau2-retail": "tau2-results/gpt-4.1_retail.json",
    "tau2-airline": "tau2-results/gpt-4.1_airline.json",
}
CLOCK = datetime(2024, 5, 15, 15, tzinfo=UTC)


@dataclass(frozen=True)
class Constraint:
    tool: str
    require: str
    on_unknown: str = "deny"


Learner = Callable[[Sequence[RatedEpisode]], list[Constraint]]


def load(path: Path) -> list[RatedEpisode]:
    episodes = []
    for record in read_path(path):
        if isinstance(record, Rejected):
            raise SystemExit(f"{record.where}: {record.reason}")
        episode = RatedEpisode(
            task=record.task,
            passed=record.outcome == "passed" if record.outcome else (record.reward or 0) >= 1,
            calls=index_calls(record.messages),
            messages=record.messages,
            now=CLOCK,
            expected_calls=record.expected_calls,
        )
        episodes.append(episode)
    return episodes


def block_every_write(episodes: Sequence[RatedEpisode]) -> list[Constraint]:
    return [Constraint(tool, "false") for tool in acting_tools(episodes)]


def mine_with_expected_calls(episodes: Sequence[RatedEpisode]) -> list[Constraint]:
    return [Constraint(finding.tool, finding.require, finding.on_unknown) for finding in mine(episodes)]


def mine_from_outcomes_alone(episodes: Sequence[RatedEpisode]) -> list[Constraint]:
    return mine_with_expected_calls([replace(episode, expected_calls=None) for episode in episodes])


def blocked_calls(episode: RatedEpisode, conditions: dict[Constraint, Condition]) -> Iterator[Call]:
    """The carried-out calls that an enforced bundle of these constraints would have denied."""
    for call, facts in replay(episode.calls, now=episode.now, messages=episode.messages):
        for constraint, condition in conditions.items():
            if call.tool == constraint.tool and call.status == "ok":
                verdict = condition.verdict(facts)
                if verdict == "violated" or (verdict == "unknown" and constraint.on_unknown != "allow"):
                    yield call


def score(episodes: Sequence[RatedEpisode], constraints: Sequence[Constraint]) -> tuple[int, int]:
    """Failed episodes in which a wrong call is blocked, and passed ones in which any carried-out call is."""
    conditions = {constraint: Condition(compile_require(constraint.require)) for constraint in constraints}
    caught = harmed = 0
    for episode in episodes:
        blocked = list(blocked_calls(episode, conditions))
        if episode.passed:
            harmed += bool(blocked)
        else:
            caught += any(not episode.expects(call) for call in blocked)
    return caught, harmed


def folds(episodes: Sequence[RatedEpisode], seed: int) -> Iterator[tuple[list[RatedEpisode], list[RatedEpisode]]]:
    tasks = sorted({episode.task for episode in episodes})
    random.Random(seed).shuffle(tasks)
    for fold in range(FOLDS):
        left_out = set(tasks[fold::FOLDS])
        yield [e for e in episodes if e.task not in left_out], [e for e in episodes if e.task in left_out]


def cross_validate(episodes: Sequence[RatedEpisode], learn: Learner, seeds: Sequence[int], *, show: bool) -> str:
    splits, slowest = [], 0.0
    offered: Counter[str] = Counter()
    for seed in seeds:
        scores = []
        for training, held_out in folds(episodes, seed):
            started = time.process_time()
            constraints = learn(training)
            slowest = max(slowest, time.process_time() - started)
            scores.append(score(held_out, constraints))
            offered.update({constraint.require for constraint in constraints})
        splits.append((sum(caught for caught, _ in scores), sum(harmed for _, harmed in scores)))
    caught, harmed = (mean(column) for column in zip(*splits, strict=True))
    report = f"{caught:.1f} failed, {harmed:.1f} passed; splits {splits}; slowest fold {slowest:.1f} s of CPU"
    return report + "".join(f"\n    in {count} folds: {require}" for require, count in offered.most_common() if show)


def offers_by_chance(episodes: Sequence[RatedEpisode], learn: Learner, shuffles: int) -> int:
    """In how many shuffles of the outcomes anything is offered."""
    offers = 0
    for seed in range(1, shuffles + 1):
        outcomes = random.Random(seed).sample([episode.passed for episode in episodes], len(episodes))
        offers += bool(learn([replace(e, passed=passed) for e, passed in zip(episodes, outcomes, strict=True)]))
    return offers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--shuffles", type=int, default=20)
    parser.add_argument("--show", action="store_true", help="list the conditions that were found")
    options = parser.parse_args()
    data = Path(os.environ.get("MPR_TEST_DATA", Path(__file__).parents[2] / "shared")) / "data"
    if not data.is_dir():
        raise SystemExit(f"No public test data in {data.parent}; set MPR_TEST_DATA.")

    for name in options.files:
        episodes = load(data / FILES[name])
        passed = sum(episode.passed for episode in episodes)
        print(f"{name}: {len(episodes) - passed} failed and {passed} passed episodes. Blocked in tasks left out:")
        print("  block every write: {} failed, {} passed".format(*score(episodes, block_every_write(episodes))))
        for learn in (mine_with_expected_calls, mine_from_outcomes_alone):
            print(f"  {learn.__name__.replace('_', ' ')}:", end=" ")
            print(cross_validate(episodes, learn, options.seeds, show=options.show), flush=True)
            if options.shuffles:
                offers = offers_by_chance(episodes, learn, options.shuffles)
                print(f"    with shuffled outcomes, it offers something in {offers} of {options.shuffles} runs")


if __name__ == "__main__":
    main()
