import pytest

from tests.integration.support import running_stack


@pytest.fixture(scope="module")
def honest_deployment(tmp_path_factory):
    """(stack, client) with two honest pools, `a` and `b`, shared by a module's tests."""
    with running_stack(tmp_path_factory.mktemp("deployment"), {"a": [], "b": []}) as running:
        yield running
