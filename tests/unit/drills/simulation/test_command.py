import csv
import json

import pytest
import tomli_w

from tests.unit.drills.simulation.support import document, jobs
from vericlust.cli import main
from vericlust_drills.simulation import shipped
from vericlust_drills.simulation.sweeping import points


@pytest.fixture
def run(tmp_path, capsys):
    def run(tables, *options, command="simulate"):
        (file := tmp_path / "paper.toml").write_text(tomli_w.dumps(tables))
        status = main([command, str(file), "--out", str(tmp_path), *options])
        return status, *capsys.readouterr()

    return run


def test_a_large_fleet_gets_a_small_report(run, tmp_path):
    fleet = {"name": "spot", "copies": 100, "workers": 5, "preempt_every": 60, "notice": 1}
    fleet |= {"cheaters": 0.3, "cheats": ["collapse"]}
    batch = jobs(2500, options={"max_attempts": 100})
    status, out, _ = run(document(pools=[fleet], jobs=batch, owner={"max_running": 500}), "--json")
    figures = json.loads(out)["simulation"]["figures"]
    assert (status, figures["accepted"], len(figures["pools"])) == (0, 2500, 2)
    page = (tmp_path / "paper.html").read_text()
    assert "Passed in simulation: paper" in page
    assert "the scenario states that 100% are caught" in page
    assert max(len(page), (tmp_path / "paper.json").stat().st_size) < 100_000


def test_a_failed_expectation_gives_the_status_1(run):
    status, out, _ = run(document(time_limit=1, jobs=jobs(compute=5)))
    assert (status, "FAILED  no job lost: the time limit of 1.0 s passed" in out) == (1, True)


def test_a_sweep_writes_a_row_for_each_point_with_intervals_and_a_plot(run, tmp_path):
    vary = {"pools.a.workers, jobs.count": [[1, 8], [4, 32]], "jobs.costs.variation": [0, 0.5]}
    status, out, _ = run(document(jobs=jobs(32), sweep={"vary": vary, "repeats": 3}))
    with (tmp_path / "paper.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert (status, [row["jobs.count"] for row in rows]) == (0, ["8", "8", "32", "32"])
    even, uneven = (
        [float(row[f"completion{end}"]) for end in ("_low", "", "_high")] for row in rows[2:]
    )
    assert even == pytest.approx([8, 8, 8], abs=0.01)
    assert uneven[0] < uneven[1] < uneven[2]
    assert "pools.a.workers" in out
    assert (tmp_path / "paper.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"faults": [{"do": "flood-keys", "target": "a"}]}, "'flood-keys' cannot be simulated"),
        ({"separate_hosts": True}, "`separate_hosts` cannot be simulated"),
        ({"store": True}, "`store` cannot be simulated"),
        ({"expect": {"memory_growth": 5}}, "`memory_growth` cannot be simulated"),
        ({"jobs": [{"spec": {"kind": "meanshift"}}]}, "only k-means jobs can be simulated"),
        ({"jobs": [{"rows": 10**8}]}, "too large to measure"),
        ({"pools": [{"name": "a", "sped": 2}]}, "did you mean `speed`?"),
        ({"pools": [{"name": "a", "workers": 500, "copies": 41}]}, "at most 20,000"),
        (
            {"pools": [{"name": "a", "copies": 2}], "faults": [{"do": "kill", "target": "a-1"}]},
            "can name 'a', which has `copies`",
        ),
        ({"sweep": {"vary": {"pools.a.prise": [1]}}}, "did you mean `price`?"),
        ({"sweep": {"vary": {"verifiers": [1, 0]}}}, "cannot set verifiers = 0"),
        ({"sweep": {"vary": {"seed.x": [1]}}}, "is not a table"),
        ({"sweep": {"vary": {"seed, verifiers": [1]}}}, "must be a list of 2"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(run, keys, words):
    status, _, error = run(document(**keys))
    assert (status, words in error) == (2, True), error


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"pools": [{"name": "a", "price": 1}]}, "price"),
        ({"jobs": [{"poisson": True}]}, "poisson"),
        ({"sweep": {}}, "sweep"),
    ],
)
def test_a_real_drill_refuses_by_name_what_only_a_simulation_can_honour(run, keys, key):
    status, _, error = run({"pools": [{"name": "a"}], "jobs": [{}]} | keys, command="drill")
    assert (status, f"{key!r}, which only `vericlust simulate` can honour" in error) == (2, True)


def test_one_random_scenario_gets_a_report(tmp_path, capsys):
    assert main(["simulate", "--random", "1", "--seed", "7", "--out", str(tmp_path)]) == 0
    assert "1 of 1 random scenario kept every invariant" in capsys.readouterr().out
    assert (tmp_path / "random-7.html").exists()


def test_every_point_of_every_shipped_question_is_a_valid_scenario():
    questions = [each for each in shipped() if each.sweep]
    assert len(questions) == 4
    assert all(len(points(each)) > 4 for each in questions)
