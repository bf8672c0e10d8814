import csv
import json

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.paths import ROOT
from tests.unit.verifier.helpers import cloud
from vericlust.cli import main
from vericlust_drills.experiments import read_grid, sweep
from vericlust_drills.experiments.records import rate
from vericlust_worker.kmeans import Task

DATA = 'data = [{ name = "blobs", k = 6, rows = 600 }]\n'
DETECTION = f"""
trials = 6
cheats = ["honest", "find-traps", "replay", "oversized:megabytes=0", "flip-labels:share=0.01"]
{DATA}
checks = {{ exact = {{}}, short = {{ check = "traps", theta = 5 }} }}
"""


def swap_first_label(task, rng):
    """A researcher's own cheat."""
    opened = Task.open(task)
    run = opened.run()
    run.labels[0] = (run.labels[0] + 1) % len(run.centers)
    return opened.answer(run)


def start_elsewhere(task, rng):
    """Reaches a true local optimum, but not the job's."""
    opened = Task.open(task)
    return opened.answer(opened.objective.fit(opened.start[::-1]))


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *options):
        (tmp_path / "grid.toml").write_text(text)
        arguments = [str(tmp_path / "grid.toml"), "--out", str(tmp_path / "out"), "--json"]
        status = main(["experiment", *arguments, *options])
        printed = capsys.readouterr()
        return json.loads(printed.out)["records"] if status == 0 else (status, printed.err)

    return run


def test_a_sweep_writes_its_table_and_plot_with_the_cells_where_a_check_misses(run, tmp_path):
    records = run(DETECTION)
    cells = {(each["check"], each["cheat"]): each for each in records}
    assert [each["rejected"] for each in records if each["check"] == "exact"] == [0, 6, 6, 6, 6]
    assert cells["short", "find-traps"]["released_wrong"] == 6
    with (tmp_path / "out/grid.csv").open() as stream:
        table = list(csv.DictReader(stream))
    assert [float(line["rate_low"]) for line in table] == [each["rate_low"] for each in records]
    assert (tmp_path / "out/grid.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_decides_the_outcome(tmp_path):
    def caught(seed):
        grid = f'kind = "robustness"\nseed = {seed}\ntrials = 200\n{DATA}'
        grid += 'checks = ["sample", "traps"]\nalphas = [0.5]\nbetas = [0.9]'
        (tmp_path / "grid.toml").write_text(grid)
        return [each["rejected"] for each in sweep(read_grid(tmp_path / "grid.toml"), tmp_path)]

    assert caught(1) == caught(1) != caught(2)


def test_detection_is_not_significantly_below_alpha(run):
    records = run(
        f'kind = "robustness"\ntrials = 300\n{DATA}'
        'checks = ["sample", "traps"]\nalphas = [0.5, 0.9]\nbetas = [0.5, 0.95]'
    )
    assert len(records) == 8
    assert all(each["rate_high"] >= each["alpha"] and each["rate"] < 1 for each in records)


def test_traps_are_measured_on_files_from_the_data_folder(run, tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/half.npy", cloud(300))
    (record,) = run(
        'kind = "traps"\ntrials = 1\nthetas = [30]\n'
        'data = [{ name = "joined", k = 4, files = ["half.npy", "half.npy"] }]',
        "--data",
        str(tmp_path / "data"),
    )
    assert (record["rows"], record["trials"], record["rejected"]) == (600, 29, 29)
    assert record["result_unchanged"]


def test_a_researchers_own_cheat_is_loaded_by_name(run):
    cheat = "tests.unit.drills.test_experiments:swap_first_label"
    (record,) = run(f'trials = 3\ncheats = ["{cheat}"]\n{DATA}checks = {{ exact = {{}} }}')
    assert record["rejected"] == 3


def test_another_local_optimum_counts_as_altered_and_not_as_wrong(run):
    cheat = "tests.unit.drills.test_experiments:start_elsewhere"
    sample, exact = run(
        f'trials = 3\ncheats = ["{cheat}"]\n{DATA}checks = {{ sample = {{}}, exact = {{}} }}'
    )
    assert (sample["released_altered"], sample["released_wrong"]) == (3, 0)
    assert sample["worst_inertia"] == 1
    assert (exact["rejected"], exact["worst_inertia"]) == (3, None)


def test_a_grid_may_set_shards_and_starts(run):
    checks = "checks = { exact = { shards = 3, n_init = 2, max_iter = 4 } }"
    records = run(f'trials = 2\ncheats = ["honest", "fake-starts"]\n{DATA}{checks}')
    assert [each["rejected"] for each in records] == [0, 2]


def test_samples_and_traps_repeat_from_run_to_run(run):
    grid = f'trials = 30\ncheats = ["flip-labels:share=0.003"]\n{DATA}'
    grid += "checks = { traps = { theta = 2 }, steps = { alpha = 0.5, beta = 0.5, max_iter = 1 } }"
    first, second = ([each["rejected"] for each in run(grid)] for _ in range(2))
    assert first == second
    assert 0 < first[0] < 30


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials = 6", "trials = ", "grid.toml"),
        ("trials = 6", "trails = 6", "did you mean `trials`?"),
        ("trials = 6", "format = 2", "format"),
        ('"replay"', '"dawdle"', "no cheat 'dawdle'"),
        ("theta = 5", "theta = 0", "theta must be"),
        ('check = "traps"', 'check = "glance"', "'short' cannot be used"),
        ("rows = 600", 'files = ["gone.csv"]', "--data"),
        ("rows = 600", 'files = ["out/grid.csv"]', "would overwrite the input"),
        ('"blobs"', '"=1+1"', "name"),
        ("rows = 600", "rows = 3", "only 3 rows"),
    ],
)
def test_a_bad_grid_is_refused_and_nothing_is_written(run, tmp_path, old, new, message):
    status, error = run(DETECTION.replace(old, new))
    assert status == 2
    assert message in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("caught", "trials"), [(0, 10), (7, 20), (40, 40)])
def test_the_interval_is_wilsons(caught, trials):
    expected = binomtest(caught, trials).proportion_ci(method="wilson")
    record = rate(caught, trials)
    assert (record["rate_low"], record["rate_high"]) == pytest.approx(tuple(expected), abs=1e-5)


def test_the_shipped_grids_can_be_read():
    paths = list((ROOT / "experiments").glob("*.toml"))
    assert paths
    assert all(read_grid(path).data for path in paths)
