import numpy as np
import psutil
import pytest

from tests.integration.support import eventually
from tests.packages import install
from tests.paths import ROOT
from tests.unit.owner.support import NUMBERS, request
from vericlust_common.errors import MalformedError, UnfinishedError
from vericlust_common.kinds import PlanContext
from vericlust_common.plans import TaskOutput
from vericlust_common.protocol.payloads import Payload
from vericlust_common.storage import DiskStore
from vericlust_owner.execution.planners import IsolatedPlanner


@pytest.fixture
def planner(tmp_path, monkeypatch):
    """An isolated plan that has asked for its task. It must leave no process and no file."""
    for path in (str(ROOT), install(tmp_path, "sort", "tests.integration.toy_kind:KIND")):
        monkeypatch.setenv("PYTHONPATH", path, prepend=":")
    earlier = set(psutil.Process().children())
    planner = IsolatedPlanner(DiskStore(scratch := tmp_path / "scratch", durable=False))
    (planner.process,) = set(psutil.Process().children()) - earlier
    send = planner.start("sort", request(), PlanContext(b""))
    assert np.array_equal(send.tasks[0].array("numbers"), NUMBERS)
    yield planner
    planner.close()
    eventually(lambda: not scratch.exists() and not planner.process.is_running())


def test_large_arrays_cross_to_an_isolated_plan_and_back(planner):
    check = planner.advance([TaskOutput(0, Payload.of({}, ordered=np.sort(NUMBERS)))])
    assert check.claims[0].blobs.keys() == {"numbers", "ordered"}
    assert np.array_equal(planner.advance([]).result.array("ordered"), np.sort(NUMBERS))


def test_an_isolated_plans_error_keeps_its_type(planner):
    with pytest.raises(MalformedError, match="'ordered' is missing"):
        planner.advance([TaskOutput(0, Payload.of({}))])


def test_an_isolated_plan_that_dies_is_no_pools_fault(planner):
    planner.process.kill()
    with pytest.raises(UnfinishedError, match="died with status -9"):
        planner.advance([])
