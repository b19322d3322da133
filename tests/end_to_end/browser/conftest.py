import pytest

from agent_runtime.engine.runner import get_runner


@pytest.fixture(autouse=True)
def thread_runner(transactional_db, settings):
    """The default runner, as on a stock host. It stops before the database is emptied."""
    settings.AGENT_RUNNER = "agent_runtime.runners.Thread"
    runner = get_runner()
    yield runner
    runner.stop()
