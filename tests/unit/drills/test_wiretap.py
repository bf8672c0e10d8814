import base64

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.drills.helpers import Script
from vericlust_drills.drills.wiretap import values_seen

ROWS = dict(enumerate(np.random.default_rng(0).random((2, 20, 3)), 1))


@settings(max_examples=30)
@given(st.lists(st.tuples(st.binary(max_size=9), st.binary(max_size=9)), min_size=1, max_size=3))
def test_a_single_value_is_found_at_any_offset_and_depth_of_base64(layers):
    (before, after), *wrappings = layers
    data = before + ROWS[2][7, 1].tobytes() + after
    for before, after in wrappings:
        data = b'%b"%b"%b' % (before, base64.b64encode(data + b"padding"), after)
    assert values_seen([b"", data], ROWS) == {2: 1}


def test_the_judge_fails_rows_at_a_forbidden_pool_and_a_search_that_saw_nothing():
    script = Script(jobs=[{"forbidden": ["b"]}]).submit().finish()
    (job,) = script.record.jobs
    job.forbidden = ["b"]
    assert list(script.failures()) == ["rows were seen where they did go"]
    job.reached = {"a": 60}
    assert script.failures() == {}
    job.reached["b"] = 1
    assert script.failures() == {"no rows reached a forbidden pool": "b received 1 value of job 1"}
