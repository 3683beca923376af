import pytest

from tests.sdk.fake_server import TOKEN
from tests.sdk.processes import agent_environment, run_agent, run_python


@pytest.fixture
def env(fake, tmp_path):
    return agent_environment(fake.url, TOKEN, tmp_path)


def test_import_loads_nothing_heavy(env):
    loaded = set(run_python("-c", "import sys, mpr_client; print(*sys.modules)", env=env).split())

    assert "mpr_client" in loaded
    assert not loaded & {
        "django",
        "asyncio",
        "ssl",
        "urllib.request",
        "re2",
        "tree_sitter",
        "openai",
        "pydantic",
        "mcp",
    }


def test_exit_without_close_uploads_everything(fake, env):
    run_agent("episode = mpr.episode(); episode.check('refund', {'amount': 900})", env)

    assert (len(fake.decisions), len(fake.episodes)) == (1, 1)


def test_forked_child_uploads_its_own_work_and_none_of_the_parents(fake, env):
    script = """
        import sys, threading
        episode = mpr.episode(task="parent")
        episode.check("refund", {"amount": 1})

        holding, release = threading.Event(), threading.Event()
        def hold_every_lock():
            cache, outbox = mpr._backend.cache, mpr._backend.outbox
            with episode._checker.lock, cache._lock, outbox._sending, outbox._packing:
                holding.set()
                release.wait()
        threading.Thread(target=hold_every_lock).start()
        holding.wait()

        if os.fork() == 0:
            episode.check("refund", {"amount": 2})
            with mpr.episode(task="child") as own:
                own.check("refund", {"amount": 3})
            sys.exit(0 if mpr.refresh() and mpr.flush() else 1)
        release.set()
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    run_agent(script, env)

    assert sorted(upload["task"] for upload in fake.episodes) == ["child", "parent"]
    assert len(fake.decisions) == len({decision["id"] for decision in fake.decisions}) == 3


@pytest.mark.parametrize("client", ["mpr", "mpr_client.Client(os.environ['MPR_URL'], os.environ['MPR_TOKEN'])"])
def test_multiprocessing_child_uploads_before_it_leaves(fake, env, client):
    script = f"""
        import multiprocessing
        def work():
            global episode
            episode = {client}.episode()
            episode.check("refund", {{"amount": 900}})
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
    """
    run_agent(script, env)

    assert (len(fake.decisions), len(fake.episodes)) == (1, 1)
