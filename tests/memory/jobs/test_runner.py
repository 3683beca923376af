import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.module_loading import import_string

from governance.models import Backtest
from memory.errors import RefusedError
from memory.jobs import runner
from tests.site_process import wait_for


@pytest.fixture
def job(project):
    return runner.enqueue(Backtest(project=project, tool="refund", require="true", program={}))


@pytest.fixture
def handler(monkeypatch):
    return lambda function: monkeypatch.setattr("governance.backtests.run_backtest", function)


def attempt(job):
    """One attempt, without waiting for the job to be due."""
    Backtest.objects.filter(state="waiting").update(due_at=timezone.now())
    runner.run_next(Backtest.objects.all())
    job.refresh_from_db()
    return job


def lose_lease():
    Backtest.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    runner.sweep()


def raising(error):
    def run(job):
        raise error

    return run


def test_refusal_fails_the_job_at_once_and_a_person_can_retry_it(job, handler):
    handler(raising(RefusedError("No such thing.")))
    assert (attempt(job).state, job.error, job.attempts) == ("failed", "No such thing.", 1)

    handler(lambda job: None)
    runner.retry(job)

    assert (attempt(job).state, job.error) == ("done", "")


def test_job_that_always_crashes_ends_as_failed_without_its_secrets(job, handler):
    handler(raising(KeyError("a customer's card")))

    states = [attempt(job).state for _ in range(Backtest.max_attempts)]

    assert states == ["waiting"] * (Backtest.max_attempts - 1) + ["failed"]
    assert "KeyError" in job.error
    assert "card" not in job.error


def test_job_that_asks_to_wait_is_not_claimed_before_its_time(job, handler):
    handler(raising(runner.RetryLaterError("Busy.", seconds=30)))

    assert (attempt(job).state, job.error) == ("waiting", "Busy.")
    assert runner.run_next(Backtest.objects.all()) is None


def test_attempt_that_lost_its_lease_writes_nothing(job, handler):
    def run(held):
        if held.attempts == 1:
            lose_lease()
            attempt(job)
        with runner.finishing(held):
            held.calls = held.attempts

    handler(run)

    assert (attempt(job).state, job.calls) == ("done", 2)


def test_job_whose_worker_dies_every_time_ends_as_failed(job):
    Backtest.objects.update(state="running", attempts=Backtest.max_attempts)

    lose_lease()

    job.refresh_from_db()
    assert (job.state, job.error) == ("failed", "Its worker stopped or hung in each of 4 attempts.")


@pytest.mark.django_db(transaction=True)
def test_lease_is_renewed_while_a_job_works_and_lapses_when_it_hangs(job, handler, monkeypatch):
    monkeypatch.setattr(runner, "LEASE", timedelta(seconds=0.2))
    monkeypatch.setattr(Backtest, "deadline_seconds", 0.5)

    def hang(held):
        wait_for(lambda: Backtest.objects.filter(due_at__gt=held.due_at).exists())
        wait_for(lambda: Backtest.objects.filter(due_at__lt=timezone.now() - timedelta(seconds=0.5)).exists())
        runner.sweep()

    handler(hang)

    assert (attempt(job).state, job.error) == ("waiting", "")


@pytest.mark.django_db(transaction=True)
def test_racing_workers_do_each_job_once(project, handler):
    ids = [runner.enqueue(Backtest(project=project, program={})).pk for _ in range(30)]
    done = []
    handler(lambda job: done.append(job.pk))

    def work():
        while runner.run_next(Backtest.objects.all()):
            pass
        connection.close()

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()

    assert sorted(done) == ids


def test_each_kind_of_job_is_run_by_its_own_layer():
    """import-linter cannot see a handler, which is named in a string."""
    for kind in runner.job_kinds():
        assert import_string(kind.handler).__module__.startswith(f"{kind._meta.app_label}.")
