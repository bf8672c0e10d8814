import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.encrypted_data import Labelled, gaussians
from benchmarks.study_data import SHAPES, blobs, into_ball, score, shaped_blobs, without_clusters
from vericlust.studies.search import (
    ImpossibleAnswer,
    RangesTooWide,
    Search,
    TooFewRows,
    TooManyClusters,
)
from vericlust.studies.search.mixture import Mixture, Response
from vericlust.studies.search.readings import Readings
from vericlust.studies.search.refusals import check_answer
from vericlust.studies.twin import Twin, exact_sums, rehearse
from vericlust_common.study.privacy import Budget
from vericlust_common.study.questions import BANDWIDTHS, GRID, SHARES, Question, half_side

CORNERS = 9 * np.array([[0, 0], [1, 0], [0, 1]])
THREE = into_ball(gaussians("three", CORNERS, 3000).rows, -5, 14)


def run(rows, seed=0, stored=()):
    """A search of one site's rows, resumed after `stored`, and all its questions and answers."""
    twin = Twin([rows], Budget(), 0)
    search, told = Search(rows.shape[1], Budget(), twin.blocks, seed), list(stored)
    for question, answer in stored:
        search.ask()
        search.tell(question, answer)
    while question := search.ask():
        told.append((question, twin.answer(question)))
        search.tell(*told[-1])
    return search, told


@pytest.mark.parametrize(("seed", "columns"), [(1, 1), (2, 2), (3, 5), (4, 12), (11, 16)])
def test_crowded_blobs_are_all_found_with_few_dusts(seed, columns):
    data = blobs(seed, crowded=columns > 1, smallest=1000, columns=columns)
    result = score(data, seed)
    assert result.found == data.clusters
    assert result.right > 0.99
    assert result.dusts <= 640


@pytest.mark.parametrize("seed", range(len(SHAPES)), ids=SHAPES)
def test_clusters_need_not_be_gaussian(seed):
    data = shaped_blobs(seed)
    assert score(data, seed).found == data.clusters


def test_plain_gaps_are_probed_before_the_ripples_of_flat_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=9000)
    rows = 12 * np.eye(4)[truth] + rng.uniform(-1.7, 1.7, (9000, 4))
    assert [score(Labelled("boxes", rows, truth), seed).found for seed in range(3)] == [3] * 3


def test_a_tight_pair_is_parted_beside_wide_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=12_000)
    centers = np.array([[0, 0, 0, 0], [9, 0, 0, 0], [0, 9, 0, 0], [2, 9, 0, 0]])
    rows = rng.normal(centers[truth], np.array([1, 1, 0.2, 0.2])[truth, None])
    assert score(Labelled("two scales", rows, truth), 0).found == 4


@pytest.mark.parametrize("kind", ["Gaussian", "uniform", "correlated", "skewed"])
def test_rows_without_clusters_give_one(kind):
    modes = score(without_clusters(1, kind), 0).modes
    assert len(modes.sizes) == 1
    assert "may have been missed" in modes.caveats[0]


def test_the_result_is_close_and_coarse():
    modes = rehearse([THREE], Budget())
    centers = sorted(modes.centers.round(1).tolist())
    assert centers == sorted(into_ball(CORNERS, -5, 14).round(1).tolist())
    assert modes.sizes == pytest.approx([1000] * 3, abs=80)
    assert modes.rows == pytest.approx(3000, abs=50)
    assert not (modes.centers * GRID % 1).any()
    assert all(size % 10 == 0 for size in (*modes.sizes, modes.rows))
    assert not modes.caveats


def test_a_large_study_is_searched_on_a_sample_but_sized_on_all_rows():
    rng = np.random.default_rng(0)
    sizes = 200_000, 55_000, 7000
    sites = [
        rng.normal(at, 0.02, (size, 4)) for at, size in zip((-0.1, 0, 0.1), sizes, strict=True)
    ]
    twin = Twin(sites, Budget(), 0)
    search = Search(4, Budget(), twin.blocks, 0)
    expected = search.expected_work()
    while question := search.ask():
        search.tell(question, twin.answer(question))
    assert search.finish().sizes == pytest.approx(sizes, rel=0.03)
    assert twin.work / 8192 < 4000
    assert expected == pytest.approx(twin.work, rel=0.3)
    assert search.expected_work() == 0


def test_too_few_rows_are_refused_after_a_cheap_count():
    twin = Twin([THREE[:200]], Budget(), 0)
    search = Search(2, Budget(), twin.blocks, 0)
    count = search.ask()
    with pytest.raises(TooFewRows, match="needs about 600") as refusal:
        search.tell(count, twin.answer(count))
    assert refusal.value.rows == pytest.approx(200, abs=50)
    assert count.share < SHARES / 50


@pytest.mark.parametrize("seed", [201, 205, 217])
def test_many_clusters_too_small_to_part_are_refused(seed):
    result = score(blobs(seed, crowded=True, smallest=50), seed)
    assert result.dusts > 16
    assert result.modes is None


def test_clusters_closer_than_any_kernel_sees_are_refused():
    with pytest.raises(RangesTooWide):
        rehearse([THREE / 15], Budget())


def test_clusters_narrower_than_any_kernel_come_with_a_caveat():
    rng = np.random.default_rng(0)
    modes = rehearse([rng.normal(rng.choice([-0.3, 0.2, 0.21], (6000, 1)), 0.001)], Budget())
    assert "Narrower ranges" in modes.caveats[-1]


def test_more_clusters_than_the_search_has_room_for_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(TooManyClusters, match="more than 32"):
        rehearse([rng.normal(0.075 * rng.integers(-4, 5, (30_000, 2)), 0.008)], Budget())


def test_rows_at_every_corner_of_the_ranges_are_not_one_cluster():
    rows = np.random.default_rng(0).choice([-1, 1], (8000, 6)) * half_side(6)
    with pytest.raises((TooManyClusters, TooFewRows)):
        rehearse([rows], Budget())


def test_a_resumed_search_asks_what_the_first_did():
    first, told = run(THREE)
    again = Search(2, Budget(), [[4096]], 0)
    for question, answer in told:
        assert again.ask() == question
        again.tell(question, answer)
    assert again.ask() is None
    assert sum(question.share for question, _ in told) <= SHARES
    assert (again.finish().centers == first.finish().centers).all()


@pytest.mark.parametrize("stored", [4, 8, 11])
def test_a_search_resumes_from_questions_that_it_would_not_have_asked(stored):
    search, told = run(THREE, seed=1, stored=run(THREE)[1][:stored])
    assert len(search.finish().sizes) == 3
    assert sum(question.share for question, _ in told) <= SHARES


@pytest.mark.parametrize(
    ("column", "value"), [(-1, 3876.5), (-1, -876.5), (0, 2876.5), (0, np.nan), (-1, np.inf)]
)
def test_an_impossible_answer_stops_the_search_without_showing_it(column, value):
    (count, counted), (question, answer) = run(THREE)[1][:2]
    search = Search(2, Budget(), [[4096]], 0)
    search.tell(count, counted)
    answer[3, column] = value
    with pytest.raises(ImpossibleAnswer) as refusal:
        search.tell(question, answer)
    assert not re.search(r"\d", str(refusal.value))


@settings(max_examples=60)
@given(st.integers(1, 16), st.integers(BANDWIDTHS[0], 300) | st.just(BANDWIDTHS[-1]), st.randoms())
def test_no_pile_of_rows_gives_an_impossible_answer(columns, bandwidth, random):
    rng = np.random.default_rng(random.getrandbits(32))
    side = half_side(columns)
    row = rng.choice([-side, 0, side], (1, columns))
    dusts = row + rng.normal(size=(128, columns)) * np.geomspace(1e-4, 1, 128)[:, None]
    steps = np.trunc(dusts.clip(-side, side) * GRID).astype(int)
    question = Question(tuple(map(tuple, steps.tolist())), bandwidth, 1)
    check_answer(question, 1.019e6 * exact_sums(question, row), noise=0, rows=1e6)


@pytest.mark.parametrize(("columns", "bandwidth"), [(2, 23), (2, 60), (12, 50), (12, 300)])
def test_a_component_responds_as_its_rows_do(columns, bandwidth):
    rng = np.random.default_rng(0)
    deviations = rng.uniform(0.007, 0.014, (1, columns))
    steps = rng.normal(0, bandwidth / np.sqrt(columns), (16, columns)).astype(int)
    question = Question(tuple(map(tuple, steps.tolist())), bandwidth, 1)
    sums = exact_sums(question, rng.normal(0, deviations, (100_000, columns)))
    readings = Readings.of(question, sums, noise=1)
    mixture = Mixture.of(np.array([100_000]), 0 * deviations, deviations**2)
    wrong = Response(mixture, readings).residuals * readings.errors
    assert np.abs(wrong).max() < 0.02 * sums.max()
