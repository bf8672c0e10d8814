"""A dataset is uploaded once, and a job on it gives what a job on its file would."""

import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.integration.support import eventually
from vericlust import (
    Client,
    InputError,
    Job,
    JobOptions,
    KMeansSpec,
    MeanShiftSpec,
    UnfinishedError,
    backup,
    restore,
    run,
)
from vericlust_owner.ledger import Ledger

RANDOM = np.random.default_rng(0)
ROWS = (RANDOM.normal(size=(8000, 2)) + 6 * RANDOM.integers(2, size=(8000, 2))) * [1, 1000]
SPEC = KMeansSpec(k=4)
READING = "--id who --missing drop --scale standard"
pytestmark = pytest.mark.usefixtures("small_shards")


def write_parts():
    lines = ["gap,,1", *(f"C{number},{a},{b}" for number, (a, b) in enumerate(ROWS))]
    Path("parts").mkdir()
    for at in range(3):
        Path(f"parts/{at}.csv").write_text("\n".join(["who,a,b", *lines[3000 * at :][:3000]]))


@contextmanager
def no_worker(stack):
    stack.services["worker-a"].terminate()
    stack.services["worker-a"].wait(30)
    try:
        yield
    finally:
        stack.services["worker-a"].start()


def test_a_job_on_a_dataset_writes_what_a_job_on_its_files_does(cli, state):
    write_parts()
    Path("init.csv").write_text("b,a\n0,0\n6000,0\n0,6\n6000,6\n")
    np.savetxt("weights.csv", RANDOM.random(8001), header="weight", comments="")
    added = cli(f"dataset add sales parts {READING} --json").json
    assert (added["rows"], added["columns"], added["shards"]) == (8000, 2, 3)
    assert added in cli("dataset list --json").json["datasets"]
    assert "@sales" in cli("dataset list").out

    for options in ("", "--init init.csv --weights weights.csv"):
        assert cli(f"kmeans parts {READING} -k 4 {options} --out files").status == 0
        ran = cli(f"kmeans @sales -k 4 {options} --out dataset --json").json
        assert (ran["rows"], ran["columns"], ran["dropped_rows"]) == (8000, ["a", "b"], 1)
        for name in ("labels.csv", "centers.csv", "scaling.json"):
            assert Path("dataset", name).read_text() == Path("files", name).read_text()

    checked = cli("receipt dataset --data parts --weights weights.csv --json").json
    assert "all 8,000 rows" in checked["established"][-1]
    with Path("parts/2.csv").open("a") as file:
        file.write("\nlate,1,1")
    assert "other rows" in cli("receipt dataset --data parts").out

    assert cli("dataset remove @sales --json").json == {"removed": "sales"}
    eventually(lambda: not (state / "datasets" / added["id"]).exists())
    assert cli(f"result {ran['job']} --out later").status == 0
    assert Path("later/labels.csv").read_text() == Path("files/labels.csv").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("kmeans @x -k 2 --scale standard", "--scale cannot be used with @x"),
        ("kmeans @x -k 2 --id who", "--id cannot be used with @x"),
        ("meanshift @x --no-header", "--no-header cannot be used with @x"),
        ("meanshift @x --dry-run", "--dry-run needs the rows here"),
        ("kmeans @x @y -k 2", "@x cannot be joined with other data"),
        ("kmeans @x -k 2", "has no dataset @x"),
        ("dataset remove x", "has no dataset @x"),
        ("dataset add ../x data.csv", "cannot be a name"),
        ("audit @x --labels l.csv", "rows stay with its deployment"),
    ],
)
def test_what_cannot_be_done_with_a_dataset_is_refused_by_name(cli, command, message):
    ran = cli(command)
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_a_column_that_repeats_the_weights_is_not_clustered_in_silence(cli):
    np.savetxt("data.csv", np.abs(ROWS[:50]), delimiter=",", header="a,w", comments="")
    np.save("weights.npy", np.abs(ROWS[:50, 1]))
    assert cli("dataset add weighted data.csv").status == 0
    ran = cli("kmeans @weighted -k 2 --weights weights.npy")
    assert "the column 'w' of @weighted repeats the weights" in ran.err


def test_an_encrypted_job_on_a_dataset_plots_none_of_its_sample(cli):
    np.savetxt("data.csv", ROWS[:60] / [1, 1000], delimiter=",", header="a,b", comments="")
    assert cli("dataset add private data.csv").status == 0
    ran = cli("meanshift @private --assisted --out out --json").json
    assert (ran["clusters"], ran["columns"]) == (4, ["a", "b"])
    assert "row 17" not in Path("out/report.html").read_text()
    assert cli("kmeans @private -k 4 --out out").status == 0
    assert "row 17" in Path("out/report.html").read_text()


def test_python_adds_arrays_and_files_and_a_key_outlasts_the_dataset(client, stack, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    first = client.add_dataset("array", ROWS)
    assert client.add_dataset("file", tmp_path / "rows.npy", columns=["x1"]).columns == 1
    once = JobOptions(idempotency_key="on a dataset")
    outcome = run(Job(SPEC, "@array"), stack.layout.root, options=once)
    assert np.array_equal(outcome.labels, run(Job(SPEC, ROWS)).labels)
    assert list(outcome.receipt.inputs) == ["rows_0", "rows_1", "rows_2"]
    with pytest.raises(InputError, match="already is a dataset @array"):
        client.add_dataset("array", ROWS)
    with pytest.raises(InputError, match="one shard"):
        client.submit(Job(MeanShiftSpec(), "@array"))
    with pytest.raises(InputError, match="needs its deployment"):
        run(Job(SPEC, "@array"))

    client.remove_dataset("array")
    assert client.submit(Job(SPEC, "@array"), once) == outcome.receipt.job
    assert client.add_dataset("array", ROWS[::-1]).id != first.id
    with pytest.raises(InputError, match="other data"):
        client.submit(Job(SPEC, "@array"), once)
    with pytest.raises(InputError, match="removed and added again"):
        client.submit(Job(SPEC, first))


def test_rows_that_cannot_be_clustered_leave_nothing_behind(client, state):
    rows, before = ROWS.copy(), set(state.glob("datasets/*"))
    rows[7000, 1] = np.nan
    with pytest.raises(InputError, match="Row 7000, column 1"):
        client.add_dataset("gap", rows)
    assert set(state.glob("datasets/*")) <= before
    eventually(lambda: not any(state.glob("staging/*")))


def test_a_dataset_is_its_logins_but_an_operator_can_list_and_remove_it(client, tmp_path):
    for name in ("ann", "bob"):
        client.add_submitter(name, tmp_path / name)
    with Client(tmp_path / "ann") as ann, Client(tmp_path / "bob") as bob:
        added = ann.add_dataset("mine", ROWS)
        assert (bob.datasets(), added in client.datasets()) == ([], True)
        for other in (bob, client):
            with pytest.raises(InputError, match="no dataset @mine"):
                other.submit(Job(SPEC, added))
        with pytest.raises(InputError, match="only remove its own"):
            bob.remove_dataset("mine", client="ann")
        own = bob.add_dataset("mine", ROWS[:10])
        client.remove_dataset("mine", client="ann")
        assert (ann.datasets(), bob.datasets()) == ([], [own])


def test_a_dataset_in_use_is_kept_backed_up_once_and_outlasts_the_owner(client, stack, tmp_path):
    added = client.add_dataset("busy", ROWS + 1)
    with no_worker(stack):
        job = client.submit(Job(SPEC, "@busy"))
        with pytest.raises(InputError, match=f"@busy is in use by open jobs .{job}"):
            client.remove_dataset("busy")
        backup(stack.layout.root, tmp_path / "backup")
        stack.services["owner"].kill()
        stack.services["owner"].start()
    shards = [ref.sha256 for ref in client.result(job, timeout=120).receipt.inputs.values()]
    client.remove_dataset("busy")

    members = zipfile.ZipFile(tmp_path / "backup").namelist()
    assert [name for name in members if name.endswith(shards[0])] == [
        f"state/datasets/{added.id}/{shards[0]}"
    ]
    assert restore(tmp_path / "backup", tmp_path / "restored").lost_arrays == []
    ledger = Ledger(tmp_path / "restored/state/ledger.sqlite")
    assert (ledger.jobs_using(added.id), ledger.inputs(job).dataset) == ([job], added.id)
    ledger.close()


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_a_bad_shard_fails_the_job_by_its_name_and_blames_no_pool(
    client, stack, state, tmp_path, fault
):
    added = client.add_dataset(fault, ROWS + len(fault) + (fault == "missing"))
    shard = next((state / "datasets" / added.id).iterdir())
    if fault == "missing":
        shard.unlink()
    else:
        shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(UnfinishedError, match=str(shard)):
        client.result(client.submit(Job(SPEC, added)), timeout=120)
    assert [(each.state, each.rejected, each.lost) for each in client.pools()] == [("active", 0, 0)]
    with pytest.raises(UnfinishedError, match=f"datasets/{added.id}/{shard.name}"):
        backup(stack.layout.root, tmp_path / "backup")
    client.remove_dataset(fault)
