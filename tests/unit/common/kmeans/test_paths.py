import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.paths import PassCounter, Path, moves_between
from vericlust_common.protocol.payloads import Payload


@given(st.lists(st.lists(st.integers(0, 3), min_size=5, max_size=5), min_size=1, max_size=6))
def test_a_path_leads_through_each_labelling_that_made_it(labellings):
    labellings = [np.array(each, np.int32) for each in labellings]
    made = Path.of(list(map(moves_between, [None, *labellings], labellings)))
    path = Path.read(Payload.of(None, **made.blobs), rows=5, k=4)
    for passes, labels in enumerate(labellings, 1):
        assert np.array_equal(path.applied_to(None, 5, passes), labels)


@pytest.mark.parametrize(
    ("moves", "ends", "message"),
    [
        ([[5, 0]], [1], "does not exist"),
        ([[0, 4]], [1], "does not exist"),
        ([[0, 0]], [2], "do not divide"),
        ([[0, 0]], [-1, 1], "do not divide"),
        ([[0, 0]], [], "wrong shape"),
        ([[0, 0, 0]], [1], "wrong shape"),
    ],
)
def test_a_path_that_no_kernel_could_follow_is_malformed(moves, ends, message):
    payload = Payload.of(None, moves=np.uint32(moves), pass_ends=np.int64(ends))
    with pytest.raises(MalformedError, match=message):
        Path.read(payload, rows=5, k=4)


@pytest.mark.parametrize("period", [2, 3, 100])
def test_centers_that_go_round_in_a_cycle_cap_the_run(period):
    counter = PassCounter()
    while not counter.ended:
        step = counter.passes
        counter.count(1, np.array([step if step < 90 else -(step % period) - 1.0]), lambda: None)
    assert 90 + period <= counter.iterations == counter.passes - 1 < 400
    assert not counter.converged
