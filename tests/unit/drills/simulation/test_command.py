import csv
import json

import pytest
import tomli_w

from tests.unit.drills.simulation.support import document, jobs
from vericlust.cli import main
from vericlust_drills.simulation import from_document, runner, shipped
from vericlust_drills.simulation.sweeping import points

FEW_CHEAT = {"cheaters": 0.05, "cheats": ["collapse"]}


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
    assert "`time_limit`" in out
    assert "nothing left in Redis" not in out


def test_long_jobs_end_by_default_and_idle_slots_are_explained(run):
    tables = document(pools=[{"name": "a", "workers": 5}], jobs=jobs(8, compute=100))
    del tables["time_limit"], tables["jobs"][0]["at_once"]
    status, out, _ = run(tables)
    assert (status, "only 4 jobs open at a time, for 5 slots" in out) == (0, True)


def test_a_sweep_takes_keys_without_quotes_and_shows_jobs_that_never_ended(run):
    sweep = {"vary": {"pools": {"a": {"speed": [1, 0.01]}}}, "plot": ["wasted"], "repeats": 2}
    _, out, _ = run(document(time_limit=5, sweep=sweep))
    header, fast, slow = (line.split() for line in out.splitlines()[:3])
    assert (header, fast[-1], slow[-1]) == (["pools.a.speed", "wasted", "unfinished"], "0", "1")


def test_a_plot_joins_numbers_in_their_order(run, tmp_path):
    pictures = set()
    for speeds in [1, 2, 4], [4, 1, 2]:
        run(document(sweep={"vary": {"pools.a.speed": speeds}, "plot": ["completion"]}))
        pictures.add((tmp_path / "paper.png").read_bytes())
    assert len(pictures) == 1


def test_an_interrupted_sweep_keeps_the_points_that_have_ended(run, tmp_path, monkeypatch):
    def interrupted(scenario, assumptions, real=runner.run):
        if scenario.verifiers == 3:
            raise KeyboardInterrupt
        return real(scenario, assumptions)

    monkeypatch.setattr(runner, "run", interrupted)
    status, _, _ = run(document(sweep={"vary": {"verifiers": [1, 2, 3]}, "repeats": 2}))
    with (tmp_path / "paper.partial.csv").open() as table:
        assert (status, [row["verifiers"] for row in csv.DictReader(table)]) == (130, ["1", "2"])


def test_a_sweep_over_files_takes_all_of_each(tmp_path):
    files = [tmp_path / f"{rows}.csv" for rows in (30, 50)]
    for file in files:
        file.write_text("x,y\n" + "".join(f"{n}.5,{n % 7}\n" for n in range(int(file.stem))))
    sweep = {"vary": {"jobs.data": list(map(str, files))}}
    scenario = from_document(document(jobs=jobs(data=str(files[0])), sweep=sweep))
    assert [point.jobs[0].rows for _, point in points(scenario)] == [30, 50]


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
        ({"pools": [{"name": "a", "workers": 200, **FEW_CHEAT}]}, "`copies` in place of `workers`"),
        ({"pools": [{"name": "a", "copies": 4, **FEW_CHEAT}]}, "0.05 of 4 is less than one pool"),
        ({"pools": [{"name": "a", "copies": 40, "cheaters": 0.05}]}, "needs `cheats`"),
        ({"pools": [{"name": "a", "preempt_every": "30m"}]}, "not '30m'; times are in seconds"),
        ({"pools": {"name": "a"}}, "write [[pools]]"),
        ({"sweep": {"vary": {"pools.b.price": [1]}}}, "no table 'b'; choose from a"),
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
