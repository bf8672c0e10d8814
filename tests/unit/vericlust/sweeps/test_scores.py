import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, silhouette_score

from vericlust.sweeps.choice import separation
from vericlust.sweeps.scores import Sample, adjusted_rand_index

quick = settings(max_examples=40, deadline=None, derandomize=True)


@quick
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(12, 150),
    metric=st.sampled_from(["euclidean", "cityblock", "cosine"]),
)
def test_silhouettes_are_those_of_scikit_learn(seed, count, metric):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 3))
    # Some clusters are empty, and some have one row.
    labellings = [np.append(random.integers(k, size=count - 1), k + 1) for k in (1, 3, 9)]
    expected = [silhouette_score(rows, labels, metric=metric) for labels in labellings]
    assert Sample(rows, None, metric).silhouettes(labellings) == pytest.approx(expected, abs=1e-5)


@quick
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 300)), min_size=1, max_size=60))
def test_the_adjusted_rand_index_is_that_of_scikit_learn(pairs):
    first, second = np.array(pairs, np.int32).T
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e10)])
def test_no_score_depends_on_scale_or_offset(scale, offset):
    labels = np.arange(200) % 2
    rows = np.random.default_rng(0).normal(size=(200, 2)) + 3 * labels[:, None]
    plain, moved = (Sample(each, None, "euclidean") for each in (rows, rows * scale + offset))
    assert moved.silhouettes([labels]) == pytest.approx(plain.silhouettes([labels]), abs=1e-5)
    assert moved.gap(labels) == pytest.approx(plain.gap(labels))


def test_rows_without_much_weight_hardly_count():
    rows = np.random.default_rng(0).uniform(-1, 1, size=(2000, 1))
    labels, heavy = (rows[:, 0] > 0).astype(int), abs(rows[:, 0]) > 0.5
    weighted = Sample(rows, np.where(heavy, 1, 1e-9), "euclidean")
    expected = silhouette_score(rows[heavy], labels[heavy])
    assert weighted.silhouettes([labels]) == pytest.approx([expected], abs=1e-5)
    assert separation(*weighted.gap(labels)) == (True, True)
    assert separation(*Sample(rows, None, "euclidean").gap(labels)) == (False, False)


def test_one_cluster_has_neither_silhouette_nor_gap():
    sample, labels = Sample(np.eye(5), None, "euclidean"), np.zeros(5, int)
    assert (sample.silhouettes([labels]), sample.gap(labels).depth) == ([None], 0)
