import re

import numpy as np
import pytest

from tests.paths import ROOT
from vericlust import embedded
from vericlust.jobs import Job
from vericlust.running import run
from vericlust.starts import auto_n_init
from vericlust.sweeps.candidates import parse_k
from vericlust.sweeps.choice import Score, choose
from vericlust.sweeps.sweep import choose_k
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.records import JobOptions


def around(centers, each=40):
    centers = np.repeat(np.array(centers, float), each, axis=0)
    return centers + np.random.default_rng(0).normal(size=centers.shape)


THREE = around(10 * np.eye(3))


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("8", 8),
        ("4-4", 4),
        (" Auto", None),
        ("2-4", [2, 3, 4]),
        ("4 \N{EN DASH} 2", [2, 3, 4]),
        ("2..3, 16,8,", [2, 3, 8, 16]),
        ("64,128", [64, 128]),
    ],
)
def test_k_is_read_as_people_type_it(text, meaning):
    assert parse_k(text) == meaning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "a whole number, or like 2-10") for text in ["", "2.5", "-3", "2-", "4 8", "x"]),
        *((text, "one number or a list") for text in ["1,024", "2,500", "65,000"]),
        ("0-3", "from 1"),
        ("2-999999999", "at most 200"),
    ],
)
def test_a_k_that_is_unclear_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_k(text)


def test_auto_finds_the_clusters_and_releases_what_that_k_alone_would():
    sweep = choose_k(THREE, n_init=4, seed=7)
    assert (sweep.choice.k, sweep.choice.stands_out) == (3, True)
    assert [each.k for each in sweep.choice.scores] == list(range(2, 21))
    for score in sweep.choice.scores[1], sweep.choice.scores[9]:
        alone = run(Job(KMeansSpec(k=score.k, n_init=4, seed=7), THREE))
        assert score.inertia == alone.summary["inertia"]
    assert sweep.outcome.summary["inertia"] == sweep.choice.scores[1].inertia
    assert sweep.choice.scores[1].stability == 1 > sweep.choice.scores[9].stability


def test_auto_goes_on_while_a_larger_k_is_promising():
    grid = [(12 * across, 12 * up) for across in range(6) for up in range(4)]
    choice = choose_k(around(grid, 20), n_init=3).choice
    assert (choice.k, choice.scores[-1].k) == (24, 30)


def test_separate_clusters_win_over_the_far_groups_that_they_form():
    choice = choose_k(around([[0, 0], [8, 0], [100, 0], [100, 8]], 60), "2-6", n_init=2).choice
    assert choice.k == 4
    assert "k = 2 has a higher silhouette" in choice.reason


@pytest.mark.parametrize("cloud", ["uniform", "normal", "lognormal"])
@pytest.mark.parametrize("shape", [(500, 1), (500, 2), (60, 300)])
def test_no_k_stands_out_in_one_cloud(cloud, shape):
    sweep = choose_k(getattr(np.random.default_rng(0), cloud)(size=shape), "2-8", n_init=2)
    assert not sweep.choice.stands_out
    assert sweep.choice.reason.startswith("No k stands out")
    assert sweep.outcome.accepted


def test_no_k_stands_out_in_coin_tosses_although_each_column_has_a_gap():
    choice = choose_k(np.random.default_rng(0).integers(2, size=(500, 20)), "2-4").choice
    assert (choice.scores[0].separated, choice.stands_out) == (True, False)


def test_only_a_deep_gap_makes_up_for_a_lower_silhouette():
    def choice(gap, silhouette):
        plain = Score(2, 9.0, 0.26, 1.0, 0.0, False, False, 10, 0)
        return choose([plain, Score(17, 4.0, silhouette, 0.65, gap, True, False, 10, 0)], 7000)

    assert choice(0.26, 0.2).k == 2
    assert choice(0.26, 0.2).reason.startswith("No k stands out: the rows thin out only a little")
    assert choice(0.6, 0.2).k == choice(0.26, 0.25).k == 17


def test_under_the_cosine_metric_lengths_do_not_count():
    rows = around(30 * np.eye(3)) * np.random.default_rng(0).lognormal(sigma=2, size=(120, 1))
    choice = choose_k(rows, "2-5", n_init=2, metric="cosine").choice
    assert (choice.k, choice.stands_out) == (3, True)


def test_a_choice_at_the_end_of_the_range_says_so():
    assert "a larger k may be better" in choose_k(THREE, [1, 2, 3], n_init=1).choice.reason


def test_auto_stops_at_the_number_of_distinct_rows():
    choice = choose_k(np.repeat([0.0, 1, 5], 40), n_init=1).choice
    assert ([each.k for each in choice.scores], choice.k) == ([2, 3], 3)


def test_rows_without_weight_are_not_scored():
    choice = choose_k(THREE, "2-4", weights=np.arange(120) < 80, n_init=2).choice
    assert (choice.k, choice.scored_rows) == (2, 80)


def test_many_rows_are_scored_on_a_sample(monkeypatch):
    monkeypatch.setattr("vericlust.sweeps.scores.SCORED_ROWS", 100)
    sweep = choose_k(around(10 * np.eye(3), 400), "2-4", n_init=2)
    assert (sweep.choice.k, sweep.choice.scored_rows, len(sweep.outcome.labels)) == (3, 100, 1200)


@pytest.mark.parametrize("parameters", [{"check": "traps"}, {"algorithm": "kmedians"}])
def test_a_sweep_takes_the_parameters_of_a_job(parameters):
    sweep = choose_k(THREE, range(2, 5), **parameters)
    assert sweep.choice.k == 3
    assert parameters.items() <= sweep.outcome.receipt.parameters.items()


def test_a_start_that_no_pool_gets_right_ends_the_sweep(use_pools):
    use_pools("forger")
    sweep = choose_k(THREE, "2-4")
    assert (sweep.choice, sweep.outcome.accepted) == (None, False)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (THREE, {"k": 3}, "at least two values"),
        (THREE, {"k": [2, 2.5]}, "whole number"),
        (THREE, {"k": "2,3,121"}, "only 120 rows"),
        (THREE, {"n_init": 0}, "n_init"),
        (THREE, {"seed": -1}, "negative"),
        (THREE, {"weights": [1, 2]}, "weight"),
        (THREE, {"options": JobOptions(idempotency_key="a")}, "many jobs"),
        ("@sales", {}, "needs its deployment"),
        (np.ones((9, 2)), {}, "all the same"),
        ([[1.0], [np.nan]], {}, "NaN"),
    ],
)
def test_bad_input_is_refused_before_any_work(rows, arguments, message, monkeypatch):
    monkeypatch.setattr(embedded, "run_task", lambda *_, **__: pytest.fail("a job ran"))
    with pytest.raises(InputError, match=message):
        choose_k(rows, **arguments)


def test_the_deadline_is_for_the_whole_sweep():
    with pytest.raises(UnfinishedError, match="deadline"):
        choose_k(THREE, "2-100", n_init=100, options=JobOptions(deadline=0.2))


def test_the_default_has_fewer_starts_the_more_each_costs():
    def starts(rows, columns, **fields):
        return auto_n_init(KMeansSpec(k=8, **fields), (rows, columns))

    assert starts(10_000, 20) == 10 > starts(300_000, 20) > starts(10**7, 20) == 1
    assert starts(10_000, 20, algorithm="kmedians") < 10
    assert starts(100, 2, check="traps") == starts(100, 2, shards=2) == 1


def test_the_example_in_the_manual_runs(capsys):
    page = (ROOT / "docs/choosing-k.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "k = 3 stands out" in capsys.readouterr().out


def test_half_precision_rows_are_scored_like_their_values():
    half, full = (100 * THREE).astype(np.float16), (100 * THREE).astype(np.float16).astype("f4")
    assert choose_k(half, "2-4", n_init=2).choice == choose_k(full, "2-4", n_init=2).choice
