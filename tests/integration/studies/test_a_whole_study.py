"""One study from its terms to the sites' labels, by the commands. Each test builds on the last."""

import json
import os
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import vericlust
from tests.integration.studies.support import add_logins, ages
from tests.integration.support import eventually, running_stack
from vericlust.cli import main
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.keyspace import LIVE_SCOPES, SCOPES_COMPLETE


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    pools = {"crooked": ["--cheat", "flip-bit"], "honest": []}
    with running_stack(folder / "cluster", pools) as (stack, client), chdir(folder):
        add_logins(client, folder, "analyst", "north", "south", "stranger")
        for site, means in ("north", (30, 55)), ("south", (55, 80)):
            lines = [f"p{at};{age:.2f}".replace(".", ",") for at, (age,) in enumerate(ages(*means))]
            Path(f"{site}.csv").write_text("\n".join(["Patient;AGE", *lines, "old;117"]))
        yield stack, client


@pytest.fixture
def cli(deployment, capsys):
    def run(command, by=None, status=0):
        login = {None: "", "operator": "--deployment cluster"}.get(by, f"--deployment {by}.toml")
        returned, (out, err) = main(shlex.split(f"{command} {login}")), capsys.readouterr()
        assert returned == status, err
        return (
            json.loads(out) if "--json" in command and not status else " ".join((out + err).split())
        )

    return run


def test_an_analyst_creates_it_and_the_operator_cannot(cli):
    create = "study create ages --columns age=18:100 --site north,south --out study"
    assert "operator's login cannot be" in cli(create, "operator", status=2)
    assert not list(Path("study").glob("*"))
    assert "a cluster needs about" in cli(create, "analyst")
    assert Path("study/secret.key").stat().st_mode & 0o077 == 0
    assert "already holds" in cli(create, "analyst", status=2)
    assert "no site has contributed" in cli("study run study --out result", "analyst", status=2)


def test_a_site_is_told_what_stands_in_its_way(cli):
    Path("other.csv").write_text("weight,height\n70,180\n80,170\n")
    Path("altered.json").write_text(Path("study/terms.json").read_text().replace("100.0", "90.0"))
    for arguments, by, cause in [
        ("study/terms.json other.csv", "north", "'age'"),
        ("altered.json north.csv", "north", "were altered"),
        ("study/terms.json north.csv", "stranger", "do not name the login stranger"),
        ("study/terms.json north.csv --max-epsilon 1", "north", "--max-epsilon 3"),
        ("study/terms.json north.csv --missing median", "north", "cannot fill in"),
    ]:
        assert cause in cli(f"study contribute {arguments}", by, status=2)
    assert "Nothing was sent" in cli("study contribute study north.csv --dry-run", "north")
    assert cli("study status ages --json", "analyst")["awaited"] == ["north", "south"]


def test_a_site_contributes_once_and_can_take_it_back(cli):
    contribute = "study contribute study/terms.json north.csv"
    said = cli(contribute, "north")
    for words in "Who could learn what", "1 in age", "1,801 rows, encrypted and hidden among 2,048":
        assert words in said
    assert "already contributed" in cli(contribute, "north", status=2)
    cli("study withdraw study/terms.json", "north")
    eventually(lambda: len(list(Path("cluster/state/studies").iterdir())) == 1)
    cli(contribute, "north")
    assert "still awaits south" in cli("study run study --out result", "analyst", status=2)
    cli("study contribute study/terms.json south.csv", "south")
    assert cli("study status ages --json", "south")["blocks"] == {"south": [2048]}
    assert cli("study status --json", "stranger") == {"studies": []}


def test_a_lost_or_damaged_key_is_named_before_any_budget_is_spent(cli):
    Path(shutil.copytree("study", "copy"), "secret.key").unlink()
    assert "Nobody else has the key" in cli("study run copy --out result", "analyst", status=2)
    key = bytearray(Path("study/secret.key").read_bytes())
    key[len(key) // 4] ^= 1
    Path("copy/secret.key").write_bytes(key)
    assert "is damaged" in cli("study run copy --out result", "analyst", status=2)
    assert "only its analyst" in cli("study run study --out result", "north", status=2)
    assert cli("study status study --json", "analyst")["state"] == "open"


def test_a_run_goes_on_after_the_analyst_and_the_owner_were_killed(cli, deployment):
    (stack, client), progress = deployment, []

    def stop_in_the_third_question(event):
        if progress[-1].question == 3 and event.action is Action.TASK_STARTED:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vericlust.studies.run(
            "study",
            deployment="analyst.toml",
            on_progress=progress.append,
            on_event=stop_in_the_third_question,
        )
    assert progress[-1].seconds_left > 0
    stack.start_owner()
    stack.wait_until_ready()
    found = cli("study run study --out result --json", "analyst")
    assert sorted(np.ravel(found["centers"])) == pytest.approx([30, 55, 80], abs=1.5)
    assert found["epsilon_spent"] <= 3
    assert len(list(client.jobs())) == found["questions"]
    assert [pool.state for pool in client.pools()] == ["quarantined", "active"]
    assert (
        "The pool <b>crooked</b> returned a wrong result" in Path("result/report.html").read_text()
    )


def test_a_second_run_costs_nothing_and_gives_the_same_even_after_a_prune(cli, deployment):
    assert deployment[1].prune(0) == 0
    before = cli("study status study --json", "analyst")
    cli("study run study --out again", "analyst")
    assert Path("again/receipt.json").read_bytes() == Path("result/receipt.json").read_bytes()
    assert cli("study status study --json", "analyst") == before
    assert "answer is encrypted" in cli(
        f"result {next(deployment[1].jobs()).job}", "analyst", status=2
    )
    assert "has started" in cli("study withdraw ages", "north", status=2)


def test_each_site_checks_the_receipt_and_labels_its_rows(cli):
    assert "Valid: the study ages" in cli("receipt result --keys cluster")
    cli("predict result north.csv --out labels")
    labels = np.loadtxt("labels/labels.csv", delimiter=",", skiprows=1, dtype=int)[:1800, 1]
    assert [len(set(half)) for half in np.split(labels, 2)] == [1, 1]
    assert labels[0] != labels[-1]


def test_removing_it_leaves_no_ciphertext_at_the_owner_or_the_pools(cli, deployment):
    assert "only a study's analyst" in cli("study remove ages", "north", status=2)
    cli("study remove ages", "analyst")
    assert deployment[1].prune(0) > 0
    eventually(
        lambda: not any(len(name) == 64 for *_, names in os.walk("cluster/state") for name in names)
    )
    with deployment[0].credential.connect() as redis:
        eventually(lambda: redis.smembers(LIVE_SCOPES) == {SCOPES_COMPLETE.encode()})
    assert "no study with these terms" in cli("study run study --out result", "analyst", status=2)
