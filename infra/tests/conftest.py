"""Fixtures for the kit's slow tests, which `make test-kit` runs."""

import pytest

from infra.tests.containers import Containers


@pytest.fixture
def containers(tmp_path):
    with Containers(tmp_path / "containers") as started:
        yield started
