"""The published ways to learn from failure, each built from the product's own reflection and retrieval."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from evaluation.experiments import prompt_notes, sandbox
from evaluation.experiments.agent_loop import Briefing, Slot
from evaluation.experiments.bench import Bench
from evaluation.experiments.setups import Setup
from memory.models import Outcome
from reflection.models import Reflection


def reflexion(bench: Bench, *, contrast: bool = False) -> None:
    """Each trial is given the task's last reflections. RAR's `contrast` writes them against similar episodes."""
    for slots in bench.testing():
        _try_with_reflections(bench, slots, contrast=contrast)


def train_expel(bench: Bench) -> None:
    """Gather experience by retrying, then extract insights that later reflections vote on."""
    gathered = bench.training_episodes()
    for slots in bench.training():
        solved = set(gathered.filter(outcome=Outcome.PASSED).values_list("task", flat=True))
        _try_with_reflections(bench, [slot for slot in slots if slot.task.name not in solved], contrast=False)
    for episode in gathered.filter(outcome=Outcome.FAILED).order_by("pk"):
        _approve(bench, bench.reflect(episode, contrast=True))


def expel(bench: Bench) -> None:
    """The insights, and the nearest successes."""
    experience = prompt_notes.Experience(bench.project, bench.training_episodes())
    _test(bench, Briefing(notes=lambda slot, request: experience.for_request(request)))


def train_policybank(bench: Bench) -> None:
    """Start from the environment's rules, or else its written policy, and add or revise rules after each task."""
    environment = bench.environment
    if environment.initial_rules:
        sandbox.adopt_rules(actor=bench.actor, rules=environment.initial_rules, tools=environment.tools)
    else:
        sandbox.adopt_policy(actor=bench.actor, policy=environment.policy, tools=environment.tools)
    _learn(bench, bench.training(), Briefing(rules_as_tool=True))


def policybank(bench: Bench) -> None:
    """Go on learning, except in a test of its own: a reflection would show that test's model the answers."""
    if bench.setup.phase == "test":
        _test(bench, Briefing(rules_as_tool=True))
    else:
        _learn(bench, bench.testing(), Briefing(rules_as_tool=True))


def train_mpr(bench: Bench) -> None:
    """Learn rules over the training rounds, on top of the environment's own."""
    if bench.setup.rounds and bench.environment.initial_rules:
        sandbox.adopt_rules(actor=bench.actor, rules=bench.environment.initial_rules, tools=bench.environment.tools)
    _learn(bench, bench.training(), Briefing(rules_in_prompt=True))


def train_mpr_hard(bench: Bench) -> None:
    """As `mpr`, and then enforce the environment's checks and whatever the miner finds."""
    train_mpr(bench)
    if bench.setup.rounds:
        sandbox.enforce_checks(actor=bench.actor, checks=bench.environment.checks)
        sandbox.enforce_mined(actor=bench.actor, run=bench.project.runs.get(name=bench.experiment.training_run_name))


def _test(bench: Bench, briefing: Briefing) -> None:
    for slots in bench.testing():
        bench.attempt(slots, briefing)


def _learn(bench: Bench, batches: Iterable[list[Slot]], briefing: Briefing) -> None:
    for slots in batches:
        for reflection in bench.attempt_and_reflect(slots, briefing):
            _approve(bench, reflection)


def _approve(bench: Bench, reflection: Reflection) -> None:
    for proposal in reflection.proposals:
        proposal.refresh_from_db()  # Approving an earlier one may have outdated it.
        sandbox.approve(actor=bench.actor, proposal=proposal)


def _try_with_reflections(bench: Bench, slots: list[Slot], *, contrast: bool) -> None:
    briefing = Briefing(notes=lambda slot, request: prompt_notes.last_reflections(bench.project, slot))
    for reflection in bench.attempt_and_reflect(slots, briefing, contrast=contrast):
        for proposal in reflection.proposals:
            sandbox.set_aside(actor=bench.actor, proposal=proposal)


@dataclass(frozen=True)
class Strategy:
    """How a strategy is tested and trained, and when it learns."""

    test: Briefing | Callable[[Bench], None]
    """A briefing stands for a test that gives it to every episode, and learns nothing."""
    train: Callable[[Bench], None] | None = None
    learns_in_test: bool = False
    one_attempt: bool = False
    """Whether it makes one trial of each task, however many are asked for."""

    def run(self, bench: Bench) -> None:
        if self.train and bench.setup.phase != "test":
            self.train(bench)
        if bench.setup.phase == "train":
            return
        if isinstance(self.test, Briefing):
            _test(bench, self.test)
        else:
            self.test(bench)

    def learns(self, setup: Setup) -> bool:
        """Whether it opens proposals, and so needs a sandbox."""
        return setup.phase != "test" and (self.learns_in_test or bool(self.train and setup.rounds))


STRATEGIES = {
    "react": Strategy(Briefing()),
    "simple": Strategy(Briefing(), one_attempt=True),
    "cot-gt": Strategy(Briefing(ground_truth=True)),
    "oracle": Strategy(Briefing(true_policy=True)),
    "reflexion": Strategy(reflexion, learns_in_test=True),
    "rar": Strategy(partial(reflexion, contrast=True), learns_in_test=True),
    "expel": Strategy(expel, train_expel),
    "policybank": Strategy(policybank, train_policybank, learns_in_test=True),
    "mpr": Strategy(Briefing(rules_in_prompt=True), train_mpr),
    "mpr-hard": Strategy(Briefing(rules_in_prompt=True, hard_check=True), train_mpr_hard),
}
