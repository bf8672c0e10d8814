import numpy as np
import pytest

from tests.unit.verifier.helpers import Attempt, cloud
from vericlust_common.errors import InputError

BUDGET = {"check": "traps", "budget": 1.0, "hourly_price": 1.0, "iterations_per_hour": 50.0}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 101}, "only 100 rows"),
        ({"seed": -1}, "seed"),
        ({"n_init": 0}, "n_init"),
        ({"n_init": 101}, "n_init"),
        ({"check": "traps", "n_init": 2}, "cannot tell one start"),
        ({"max_iter": 0}, "max_iter"),
        ({"start": cloud(8), "n_init": 2}, "n_init must be 1"),
        ({"start": cloud(7)}, "shape"),
        ({"start": cloud(8) * np.nan}, "NaN"),
        ({"weights": -np.ones(100)}, "weight"),
        ({"check": "replay", "alpha": 0.9}, "alpha means nothing to the replay check"),
        ({"check": "sample", "theta": 5}, "theta means nothing"),
        ({"check": "replay", "budget": 5.0}, "budget means nothing"),
        ({"check": "sample", "alpha": 1.0}, "alpha must lie"),
        ({"check": "sample", "beta": 0.0}, "beta must lie"),
        ({"check": "sample", "beta": np.nan}, "beta must lie"),
        ({"check": "sample", "shards": 2}, "into shards"),
        ({"shards": 513}, "shards must be"),
        ({"check": "traps", "theta": 0}, "theta must be"),
        ({"check": "traps", "theta": 10_001}, "theta must be"),
        ({"check": "traps", "theta": 9, "max_iter": 8}, "below theta"),
        ({"check": "traps", "method": "brute"}, "takes no method"),
        ({"check": "traps", "beta": 1 - 1e-12}, "lower beta"),
        ({"check": "traps", "budget": 1.0}, "hourly_price is missing"),
        (BUDGET | {"theta": 5}, "not both"),
        (BUDGET | {"hourly_price": 0.0}, "positive"),
        (BUDGET | {"budget": np.inf}, "positive"),
        (BUDGET | {"budget": 0.001}, "buys 0 iterations"),
        ({"algorithm": "kmedians", "check": "sample"}, "only for means"),
        ({"algorithm": "kmedoids", "check": "traps"}, "only for means"),
        ({"algorithm": "kmedians", "check": "steps", "max_iter": 5}, "only for means"),
        ({"algorithm": "kmedians", "method": "voronoi"}, "is for means"),
    ],
)
def test_a_job_without_a_sound_meaning_is_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        Attempt(cloud(100), **parameters)


def test_medoids_have_a_row_limit():
    with pytest.raises(InputError, match="limited to 50,000"):
        Attempt(cloud(50_001), algorithm="kmedoids")


def test_the_default_theta_fits_under_max_iter():
    assert Attempt(cloud(), check="traps", max_iter=5).run().finding.figures["theta"] == 5


def test_more_starts_begin_with_the_single_one():
    single, several = (Attempt(cloud(), n_init=count).job.array("start") for count in (1, 3))
    assert np.array_equal(several[0], single)
    assert not np.array_equal(several[1], single)
