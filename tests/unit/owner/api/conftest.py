import pytest

from tests.unit.owner.api.support import Api


@pytest.fixture
def api(owner):
    return Api(owner)
