import json

import pytest

from tests.unit.drills.simulation.support import FREE, document
from vericlust_common.errors import InputError
from vericlust_drills.simulation import CostBook, from_document, simulate


def unmeasured(cheats=(), checked_by="exact", **costs):
    spec = {"kind": "kmeans", "k": 8, "check": checked_by, "max_iter": 30}
    return from_document(
        document(
            pools=[{"name": "a"}, {"name": "b", "cheats": list(cheats)}],
            jobs=[{"rows": 500, "spec": spec, "costs": {"trials": 4, **costs}}],
        )
    )


def test_a_job_is_measured_once_and_its_file_gives_the_same_history_again(tmp_path):
    measured, path = [], tmp_path / "costs.json"
    first, again = (simulate(unmeasured(), CostBook(path, measured.append)) for _ in range(2))
    assert measured == ["k-means on 500 x 3 with k=8, max_iter=30"]
    assert first.events == again.events
    (timings,) = json.loads(path.read_text())["timings"].values()
    assert 0 < timings["compute"] < 1
    assert 5 < timings["passes"] <= 31


def test_a_stated_figure_takes_the_place_of_a_measured_one():
    (batch,) = CostBook().assumptions(unmeasured(compute=7)).batches
    assert batch.timings.compute == 7
    assert 0 < batch.timings.check < 1


@pytest.mark.parametrize(
    ("check", "cheat", "caught", "wrong"),
    [("exact", "stop-early:iterations=2", 1, 0), ("traps", "find-traps", 0, 1)],
)
def test_how_often_a_cheat_is_caught_comes_from_the_real_check(check, cheat, caught, wrong):
    (batch,) = CostBook().assumptions(unmeasured([cheat], check, compute=1, check=1)).batches
    found = batch.cheats[cheat]
    assert (found.caught, found.wrong, found.trials) == (caught, wrong, 4)


@pytest.mark.parametrize(
    "contents",
    [
        {"format": 2},
        {"name": "another program's file"},
        {"overheads": FREE | {"bandwidth": 0}},
        {"timings": {"job": {"compute": -1, "check": 1}}},
        {"detection": {"cheat": {"caught": 95, "wrong": 5}}},
    ],
)
def test_a_damaged_file_of_costs_is_refused_and_kept(tmp_path, contents):
    (path := tmp_path / "costs.json").write_text(json.dumps(contents))
    with pytest.raises(InputError, match="not a file of measured costs"):
        CostBook(path)
    assert json.loads(path.read_text()) == contents
