from pathlib import Path

import numpy as np
import polars as pl
import pytest

from vericlust import Client, InputError, choose_k

ROWS = np.repeat(10 * np.eye(3), 40, axis=0) + np.random.default_rng(0).normal(size=(120, 3))


def test_a_sweep_uploads_once_and_gives_what_it_does_on_a_dataset_or_embedded(cli, client):
    pl.from_numpy(ROWS, ["a", "b", "c"]).write_csv("data.csv")
    before = client.datasets()
    from_file = cli("kmeans data.csv -k 2-4 --n-init 2 --out file --json").json
    assert client.datasets() == before
    assert (from_file["choice"]["k"], from_file["isolated"]) == (3, True)
    assert cli("receipt file --data data.csv").status == 0
    assert cli(f"result {from_file['job']} --json").json["columns"] == ["a", "b", "c"]

    cli("dataset add swept data.csv")
    from_dataset = cli("kmeans @swept -k 2-4 --n-init 2 --out dataset --json").json
    client.remove_dataset("swept")
    assert from_dataset["choice"] == from_file["choice"]
    assert Path("dataset/centers.csv").read_text() == Path("file/centers.csv").read_text()
    assert choose_k(ROWS, "2-4", n_init=2).choice.reason == from_file["choice"]["reason"]


@pytest.mark.parametrize("step", ["add_dataset", "submit", "result"])
def test_an_interrupted_sweep_leaves_no_dataset_and_no_open_job(stack, client, step, monkeypatch):
    real = getattr(Client, step)

    def interrupted(*arguments, **keywords):
        monkeypatch.undo()
        real(*arguments, **keywords)
        raise KeyboardInterrupt

    before = client.datasets()
    monkeypatch.setattr(Client, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        choose_k(np.random.default_rng(0).random((20_000, 2)), [2, 40], stack.layout.root)
    assert client.datasets() == before
    assert all(each.state.final for each in client.jobs())


def test_a_dataset_from_an_array_is_refused_with_the_way_out(stack, client):
    client.add_dataset("bare", ROWS)
    with pytest.raises(InputError, match="give the array itself"):
        choose_k("@bare", "2-4", stack.layout.root)
    client.remove_dataset("bare")
