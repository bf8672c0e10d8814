"""Labels from distances to dusts, and their check, in plaintext."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from benchmarks.encrypted_data import gaussians
from vericlust_common.meanshift.params import LabelClaim
from vericlust_common.meanshift.profile import Profile
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Payload
from vericlust_owner.meanshift import fitting, preview
from vericlust_owner.meanshift.labelling import Combination
from vericlust_verifier.meanshift.labels import check_labels

BANDWIDTH = 0.1
CLAIM = LabelClaim(profile=Profile(16384, 32, 6), stretch=1.0)


def scene(seed, columns, dusts):
    """Points, three modes, and the modes as combinations of dusts that are a step short of them."""
    rng = np.random.default_rng(seed)
    points, modes = (rng.uniform(-0.5, 0.5, (count, columns)) / columns**0.5 for count in (500, 3))
    steps = rng.normal(scale=0.3 * BANDWIDTH / columns**0.5, size=(dusts, columns))
    return points, modes, Combination.of(modes, np.resize(modes, steps.shape) + steps, BANDWIDTH)


def checked(points, modes, combination, labels):
    blobs = {"dusts": combination.dusts, "coefficients": combination.coefficients}
    return check_labels(
        Payload.of(CLAIM, points=points, modes=modes, labels=labels, **blobs), CLAIM
    )


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(3, 32))
def test_labels_are_accepted_and_within_the_stated_tolerance_of_the_modes(seed, columns, dusts):
    points, modes, combination = scene(seed, columns, dusts)
    labels = combination.labels(cdist(points, combination.dusts, "sqeuclidean"))
    finding = checked(points, modes, combination, labels)
    squared = cdist(points, modes, "sqeuclidean")
    excess = squared[np.arange(len(points)), labels] - squared.min(axis=1)
    assert finding.accepted
    assert excess.max() <= finding.figures["label_tolerance"]


@pytest.mark.parametrize("seed", range(4))
def test_enough_dusts_give_the_nearest_mode_where_the_nearest_dust_does_not(seed):
    points, modes, combination = scene(seed, columns=3, dusts=16)
    squared, nearest = cdist(points, combination.dusts) ** 2, cdist(points, modes).argmin(axis=1)
    assert (combination.labels(squared) == nearest).all()
    assert (squared.argmin(axis=1) % len(modes) != nearest).any()


def test_too_few_dusts_widen_the_stated_tolerance_but_give_the_pool_no_room():
    points, modes, combination = scene(0, columns=40, dusts=3)
    squared = cdist(points, combination.coefficients @ combination.dusts, "sqeuclidean")
    labels = squared.argmin(axis=1).astype(np.int32)
    tolerance = checked(points, modes, combination, labels).figures["label_tolerance"]
    row = np.abs(np.diff(np.sort(squared))[:, 0] - tolerance / 4).argmin()
    labels[row] = squared[row].argsort()[1]
    assert not checked(points, modes, combination, labels).accepted


def test_labels_take_a_second_exchange_only_if_their_distances_pass_the_limit(monkeypatch):
    rows = gaussians("", np.array([[0, 0], [10, 10]]), 20_000).rows
    spec = MeanShiftSpec(bandwidth=4, labelling="worker")
    one = preview(rows, spec)
    monkeypatch.setattr(fitting, "UPLOAD_LIMIT", one.upload_bytes + one.download_bytes - 1)
    two = preview(rows, spec)
    assert (one.exchanges, two.exchanges) == (1, 2)
    assert two.download_bytes < one.download_bytes
