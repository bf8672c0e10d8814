import pytest

from tests.integration.s3 import running_s3_server
from tests.integration.support import running_stack


@pytest.fixture(scope="module")
def honest_deployment(tmp_path_factory):
    """(stack, client) with two honest pools, `a` and `b`, shared by a module's tests."""
    with running_stack(tmp_path_factory.mktemp("deployment"), {"a": [], "b": []}) as running:
        yield running


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """An S3Server. `s3_server.use(monkeypatch)` sets the AWS_* variables that lead to it."""
    with running_s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server
