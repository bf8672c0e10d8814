import pytest

from tests.integration.s3 import running_s3_server
from tests.integration.support import eventually, running_stack


@pytest.fixture(scope="module")
def honest_deployment(tmp_path_factory):
    """(stack, client) with two honest pools, `a` and `b`, shared by a module's tests."""
    with running_stack(tmp_path_factory.mktemp("deployment"), {"a": [], "b": []}) as running:
        yield running


@pytest.fixture
def start_worker(deployment):
    """Starts workers w0, w1 and so on, for one test, on its module's `(stack, ..., client)`."""
    (stack, *_, client), started = deployment, []

    def start(*options, pool="a", name=None, wait=True):
        name = name or f"w{len(started)}"
        (stack.layout.logs / f"{name}.log").unlink(missing_ok=True)  # An earlier test's.
        started.append(stack.start_worker(pool, "--slots", "1", *options, name=name))
        if wait:
            stack.wait_until_ready(60)
        return started[-1]

    yield start
    for job in client.jobs():
        client.cancel(job.job)
    for worker in started:
        worker.terminate()
    for worker in started:
        worker.wait(30)
        worker.kill()
    eventually(lambda: not any(pool.workers for pool in client.pools()))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """An S3Server. `s3_server.use(monkeypatch)` sets the AWS_* variables that lead to it."""
    with running_s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server
