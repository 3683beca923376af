"""Starting, resuming and running experiments."""

from dataclasses import asdict, replace
from itertools import chain, count

from django.conf import settings
from django.utils import timezone

from evaluation.environments import Attempt, Environment
from evaluation.environments.registry import load_environment
from evaluation.experiments import sandbox
from evaluation.experiments.bench import Bench
from evaluation.experiments.setups import Setup
from evaluation.experiments.strategies import STRATEGIES
from evaluation.models import Experiment
from governance import audit
from governance.access.actors import Actor
from governance.access.projects import create_project, find_project
from governance.models import Role
from memory.database.locks import locked
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.models import JobState, Project
from memory.text import check_choice, checked_text
from reflection.models import Operation, Reflection

RUN_NAME_CHARACTERS = 200


def start_experiment(*, project_name: str, setup: Setup, run_name: str = "") -> Experiment:
    """Queue an experiment, or resume the project's latest if it is this one and unfinished.

    A project that does not exist is made as a sandbox. One that does never becomes a sandbox.
    """
    run_name = checked_text(run_name, "run", longest=RUN_NAME_CHARACTERS)
    check_choice(setup.strategy, STRATEGIES, "strategy")
    if STRATEGIES[setup.strategy].one_attempt:
        setup = replace(setup, trials=1)
    environment = load_environment(setup.environment, setup.options)
    total = _count_episodes(setup, environment)
    _check_actor(setup, environment)
    project = find_project(project_name)
    if not project and setup.phase == "test":
        raise RefusedError(f"There is no project {project_name}. Run --phase train first.", field="phase")
    project = project or create_project(name=project_name, sandbox=True)
    learns = STRATEGIES[setup.strategy].learns(setup)
    if learns:
        sandbox.require_sandbox(project)

    with locked(project):
        latest = Experiment.objects.filter(project=project).order_by("pk").last()
        if latest and latest.state != JobState.DONE:
            same = (Setup(**latest.setup), latest.model) == (setup, settings.MPR_MODEL)
            if same and run_name in ("", latest.run_name):
                if latest.state == JobState.FAILED:
                    runner.retry(latest)
                return latest
            _supersede(latest)
        experiment = Experiment(project=project, setup=asdict(setup), model=settings.MPR_MODEL, total=total)
        if setup.phase == "test":
            experiment.run_name = _trained_run_name(project, run_name, setup)
        else:
            experiment.run_name = _free_run_name(project, run_name, setup.strategy)
        runner.enqueue(experiment)
        actor = Actor(project, Role.ADMIN, str(experiment))
        details = {**experiment.setup, "run": experiment.run_name, "model": experiment.model}
        audit.record(actor, "experiment.started", experiment, after=details)
        if learns:
            sandbox.clear_rules(actor=actor)
    return experiment


def stop_experiment(*, experiment: Experiment, reason: str) -> None:
    """Keep workers from going on with it. Asking for it again resumes it."""
    unfinished = Experiment.objects.filter(pk=experiment.pk, state__in=runner.UNFINISHED)
    unfinished.update(state=JobState.FAILED, error=reason, finished_at=timezone.now())


def run_experiment(experiment: Experiment) -> None:
    """Run the strategy from its start, skipping the steps that an earlier attempt finished."""
    if experiment.model != settings.MPR_MODEL:
        models = f"{experiment.model or 'no model'}, and this worker has {settings.MPR_MODEL or 'none'}"
        raise RefusedError(f"The experiment began with {models}. Run its command again to resume it.")
    setup = Setup(**experiment.setup)
    STRATEGIES[setup.strategy].run(Bench(experiment, load_environment(setup.environment, setup.options)))


def count_reflections(experiment: Experiment) -> dict[str, int]:
    """How its reflections ended. A run whose reflections failed says little about its strategy."""
    reflections = Reflection.objects.filter(project=experiment.project_id, author_name=str(experiment))
    counts = {operation: reflections.filter(operation=operation).count() for operation in Operation.values}
    return counts | {"failed": reflections.filter(state=JobState.FAILED).count()}


def _count_episodes(setup: Setup, environment: Environment) -> int:
    """The most that the strategy will run, or a refusal if the environment does not suit it."""
    if setup.strategy == "cot-gt" and not any(environment.start(task).ground_truth for task in environment.tasks):
        raise RefusedError(f"The tasks of {setup.environment} have no ground-truth context.", field="strategy")
    if setup.strategy == "oracle" and not environment.true_policy:
        raise RefusedError(f"{setup.environment} has no true policy for an oracle.", field="strategy")
    splits = [task.split for task in environment.tasks]
    if setup.parallel > 1 and not environment.concurrent:
        raise RefusedError(f"{setup.environment} runs one episode at a time. Leave out --parallel.", field="parallel")
    trains = STRATEGIES[setup.strategy].train is not None
    if setup.phase != "both" and not (trains and setup.rounds):
        raise RefusedError(f"{setup.strategy} has no training to set apart here. Leave out --phase.", field="phase")
    rounds = setup.rounds if trains and setup.phase != "test" else 0
    trials = setup.trials if setup.phase != "train" else 0
    if rounds and "train" not in splits:
        raise RefusedError(f"{setup.environment} has no training tasks. Add some, or use --rounds 0.", field="rounds")
    return rounds * splits.count("train") + trials * splits.count("test")


def _check_actor(setup: Setup, environment: Environment) -> None:
    if setup.actor == "model" and not settings.MPR_MODEL:
        raise RefusedError("No model is set. Set MPR_MODEL, or use --actor scripted.", field="actor")
    if setup.actor == "scripted" and type(environment.start(environment.tasks[0])).script is Attempt.script:
        raise RefusedError(f"{setup.environment} has no script. Use --actor model.", field="actor")


def _supersede(experiment: Experiment) -> None:
    """Refuse if another experiment is running, since they share the rules. Give up one whose process died."""
    alive = experiment.state == JobState.RUNNING and experiment.due_at > timezone.now()
    if alive or (experiment.state == JobState.WAITING and not experiment.attempts):
        raise ConflictError(
            f"The run {experiment.run_name} is not finished. Wait for it, or repeat its command to finish it here."
        )
    stop_experiment(experiment=experiment, reason="A later experiment took its place.")


def _trained_run_name(project: Project, wanted: str, setup: Setup) -> str:
    """The run of the training that a test goes on from. Only the latest will do, as each clears the last's rules."""
    experiments = [(each, Setup(**each.setup)) for each in Experiment.objects.filter(project=project).order_by("-pk")]
    learners = ((each, chosen) for each, chosen in experiments if STRATEGIES[chosen.strategy].learns(chosen))
    training, trained = next(learners, (None, setup))
    fits = (trained.phase, trained.strategy, trained.environment) == ("train", setup.strategy, setup.environment)
    if not training or not fits:
        raise RefusedError(
            f"The rules of {project.slug} do not come from --phase train with {setup.strategy} in "
            f"{setup.environment}. Run that first.",
            field="phase",
        )
    name = training.run_name
    if training.state != JobState.DONE:
        raise ConflictError(f"The training of {name} is not finished. Repeat its command first.")
    if wanted not in ("", name):
        raise RefusedError(f"The latest training is of the run {name}, not {wanted}.", field="run")
    if project.episodes.filter(run__name=name).exists():
        raise ConflictError(f"The run {name} has test episodes already. Train again for a new run.", field="run")
    return name


def _free_run_name(project: Project, wanted: str, strategy: str) -> str:
    taken = {*project.runs.values_list("name", flat=True)}
    for earlier in Experiment.objects.filter(project=project):
        taken |= {earlier.run_name, earlier.training_run_name}

    def is_free(name: str) -> bool:
        return taken.isdisjoint({name, Experiment(run_name=name).training_run_name})

    if wanted and not is_free(wanted):
        raise ConflictError(f"There is a run named {wanted} already.", field="run")
    return wanted or next(filter(is_free, chain([strategy], (f"{strategy}-{number}" for number in count(2)))))
