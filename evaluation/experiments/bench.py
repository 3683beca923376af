"""The steps that strategies are made of. A step that was done before an interruption is not done again."""

from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from django.db import connections, transaction
from django.db.models import QuerySet

from evaluation.agents.react import ReactAgent, erase_orphaned_calls
from evaluation.agents.scripted import ScriptedAgent
from evaluation.environments import Attempt, Environment, Grade, Task
from evaluation.experiments.agent_loop import Agent, Briefing, Slot, play
from evaluation.experiments.connection import Connection
from evaluation.experiments.setups import Setup
from evaluation.models import Experiment
from governance.access.actors import Actor
from governance.models import Role
from memory.episodes.storage import find_by_external_id
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import Episode, JobState, Outcome
from memory.text import digest_of
from reflection import llm
from reflection.ingest.feedback import give_feedback, start_reflection
from reflection.models import ModelCall, Reflection

T = TypeVar("T")


class Bench:
    """A running experiment, with the steps that a strategy can take in it."""

    def __init__(self, experiment: Experiment, environment: Environment) -> None:
        self.experiment = experiment
        self.environment = environment
        self.setup = Setup(**experiment.setup)
        self.project = experiment.project
        self.actor = Actor(self.project, Role.ADMIN, str(experiment))
        self._slots_done = 0

    def training(self) -> Iterator[list[Slot]]:
        return self._batches(self.experiment.training_run_name, "train", self.setup.rounds)

    def testing(self) -> Iterator[list[Slot]]:
        return self._batches(self.experiment.run_name, "test", self.setup.trials)

    def training_episodes(self) -> QuerySet[Episode]:
        return self.project.episodes.filter(run__name=self.experiment.training_run_name)

    def attempt(self, slots: list[Slot], briefing: Briefing, *, contrast: bool | None = None) -> None:
        """Run the slots' episodes in parallel. Unless `contrast` is None, queue a reflection on each that fails."""
        due = [slot for slot in slots if not find_by_external_id(self.project, slot.external_id)]
        for connection, grade, calls in _side_by_side(partial(self._play, briefing), due):
            # The explanation exists only in memory, so it is stored with its episode or not at all.
            with transaction.atomic():
                runner.report_progress(self.experiment, self._slots_done)  # Raises if another attempt has taken over.
                [episode] = connection.commit(used_rules=briefing.has_memory)
                for call in calls:
                    call.episodes.add(episode)
                if contrast is not None and not grade.passed:
                    explanation = grade.explanation if self.setup.feedback == "explanation" else ""
                    self._start_reflection(episode, contrast=contrast, explanation=explanation)
        if due:
            erase_orphaned_calls(project=self.project)

    def attempt_and_reflect(
        self, slots: list[Slot], briefing: Briefing, *, contrast: bool = True
    ) -> Iterator[Reflection]:
        """Run the episodes, then study the failed ones in turn. With `contrast`, against similar episodes."""
        self.attempt(slots, briefing, contrast=contrast)
        for slot in slots:
            episode = find_by_external_id(self.project, slot.external_id)
            if episode and episode.outcome == Outcome.FAILED:
                yield self.reflect(episode, contrast=contrast)

    def reflect(self, episode: Episode, *, contrast: bool) -> Reflection:
        """Study the episode. A reply that is cut off stops the experiment, and is asked for again when it resumes."""
        reflection = episode.reflections.filter(author_name=self.actor.name, contrast=contrast, parent=None).first()
        if reflection and _was_cut_off(reflection):
            runner.retry(reflection)
        reflection = runner.finish(reflection or self._start_reflection(episode, contrast=contrast))
        if _was_cut_off(reflection):
            raise RefusedError(reflection.error)
        return reflection

    def _batches(self, run: str, split: str, trials: int) -> Iterator[list[Slot]]:
        """A batch holds one trial's slots only, since the next trial may be told what this one taught."""
        tasks, size = [task for task in self.environment.tasks if task.split == split], self.setup.parallel
        for trial in range(trials):
            slots = [Slot(run=run, task=task, trial=trial, external_id=self._id(task, trial)) for task in tasks]
            for batch in (slots[start : start + size] for start in range(0, len(slots), size)):
                yield batch
                self._slots_done += len(batch)
                runner.report_progress(self.experiment, self._slots_done)

    def _id(self, task: Task, trial: int) -> str:
        return f"experiment-{self.experiment.pk}-{digest_of(task.name)[:16]}-{trial}"

    def _play(self, briefing: Briefing, slot: Slot) -> tuple[Connection, Grade, list[ModelCall]]:
        connection, calls = Connection(self.actor), list[ModelCall]()
        agent_for = partial(self._agent, slot, briefing, calls)
        grade = play(
            connection=connection, environment=self.environment, slot=slot, briefing=briefing, agent_for=agent_for
        )
        return connection, grade, calls

    def _agent(self, slot: Slot, briefing: Briefing, calls: list[ModelCall], attempt: Attempt) -> Agent:
        seed, temperature = slot.seed(self.setup.seed), self.setup.temperature
        if self.setup.actor == "scripted":
            return ScriptedAgent(attempt, seed=seed, oracle=briefing.true_policy)
        return ReactAgent(self.project, self.environment, briefing, temperature=temperature, seed=seed, calls=calls)

    @transaction.atomic
    def _start_reflection(self, episode: Episode, *, contrast: bool, explanation: str = "") -> Reflection:
        if explanation:
            feedback, _ = give_feedback(actor=self.actor, episode=episode, text=explanation)
            reflection = feedback.reflections.get()
        else:
            reflection = start_reflection(actor=self.actor, episode=episode, feedback=episode.feedback.first())
        reflection.contrast = contrast
        reflection.save(update_fields=["contrast"])
        return reflection


def _was_cut_off(reflection: Reflection) -> bool:
    return reflection.state == JobState.FAILED and llm.CUT_OFF in reflection.error


def _side_by_side(run: Callable[[Slot], T], slots: list[Slot]) -> Iterator[T]:
    """Yield each slot's result, in order. An error is raised last, so that it costs no other slot its work."""
    if len(slots) < 2:
        yield from map(run, slots)
        return

    def run_in_thread(slot: Slot) -> T:
        try:
            return run(slot)
        finally:
            connections.close_all()

    errors = []
    # An executor's threads would keep an interrupted command alive until the model had answered them all.
    with ThreadPool(len(slots)) as pool:
        for pending in [pool.apply_async(run_in_thread, [slot]) for slot in slots]:
            try:
                result = pending.get()
            except Exception as error:
                errors.append(error)
            else:
                yield result
    if errors:
        raise errors[0]
