from contextlib import closing

import pytest

from tests.unit.owner.support import Parts


@pytest.fixture
def owner(tmp_path, monkeypatch):
    with closing(Parts(tmp_path, monkeypatch)) as parts:
        yield parts
