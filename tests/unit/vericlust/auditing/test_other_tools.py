"""Audits of files in the forms that Spark, R and faiss write."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from sklearn.datasets import make_blobs

from vericlust import InputError, audit, verify_receipt
from vericlust.auditing import Cause

ROWS, LABELS = make_blobs(30, 3, centers=3, cluster_std=0.3, random_state=1)
ROWS[::4, 1] = 0
ROWS[:, 0] += 50 * LABELS
CENTERS = np.array([ROWS[each == LABELS].mean(axis=0) for each in range(3)])
SHUFFLED = np.random.default_rng(0).permutation(30)
FRAME = pl.DataFrame(ROWS, list("abc"))
NAMES = [f"New Town {at}" for at in range(30)]
VECTOR = pl.Struct(
    {"type": pl.Int8, "size": pl.Int32, "indices": pl.List(pl.Int32), "values": pl.List(pl.Float64)}
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def vectors(rows):
    """A row with a zero is stored as sparse."""
    cells = [
        {"type": 1, "values": row.tolist()}
        if row.all()
        else {
            "type": 0,
            "size": len(row),
            "indices": row.nonzero()[0].tolist(),
            "values": row[row != 0].tolist(),
        }
        for row in rows
    ]
    return pl.Series(cells, dtype=VECTOR)


def save_as_spark(frame, folder):
    Path(folder).mkdir(parents=True)
    Path(folder, "_SUCCESS").touch()
    Path(folder, "._SUCCESS.crc").write_bytes(b"crc\0")
    for at, part in enumerate(frame.iter_slices(len(frame) // 2 + 1)):
        part.write_parquet(f"{folder}/part-0000{at}.snappy.parquet")


@pytest.mark.parametrize(
    ("beside", "columns"),
    [
        ({}, ["features[0]", "features[1]", "features[2]"]),
        ({"c": ROWS[:, 2], "a": ROWS[:, 0], "b": ROWS[:, 1], "age": SHUFFLED * 99.5}, list("abc")),
        ({"unscaled": SHUFFLED * 99.5}, ["features[0]", "features[1]", "features[2]"]),
    ],
)
def test_sparks_folders_are_audited_on_the_vector_that_it_saw(beside, columns):
    save_as_spark(pl.DataFrame(beside | {"features": vectors(ROWS), "prediction": LABELS}), "out")
    model = pl.DataFrame({"clusterIdx": [0, 1, 2], "clusterCenter": vectors(CENTERS)})
    save_as_spark(model, "model/data")
    Path("model/metadata").mkdir()
    Path("model/metadata/_SUCCESS").touch()
    Path("model/metadata/part-00000").write_text('{"class": "KMeansModel"}')
    verdict = audit("out", "out", "model")
    assert (verdict.accepted, verdict.columns) == (True, columns)
    assert not audit("out", LABELS[SHUFFLED])


def test_of_several_vectors_the_user_chooses():
    both = {"features": vectors(ROWS * [0, 1, 0]), "scaled": vectors(ROWS), "prediction": LABELS}
    pl.DataFrame(both).write_parquet("out")
    with pytest.raises(InputError, match="--columns features or --columns scaled"):
        audit("out", "out")
    assert audit("out", "out", columns=["scaled"])
    assert audit("out:scaled", "out")


@pytest.mark.parametrize(
    "form", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "index_label": False}]
)
def test_rs_files_have_row_names_of_text(form):
    pd.DataFrame(ROWS, NAMES, list("abc")).to_csv("data", quoting=2, **form)
    pd.DataFrame({"x": LABELS + 1}, NAMES).to_csv("labels", quoting=2, **form)
    pd.DataFrame(CENTERS, list("123"), list("abc")).to_csv("centers", quoting=2, **form)
    assert audit("data", "labels", "centers")


@pytest.mark.parametrize("name", ["data", "book", "book:Sheet1"])
def test_a_column_is_named_after_a_colon(cli, name):
    frame = FRAME.with_columns(label=SHUFFLED % 3, **{"km.cluster": LABELS, "w": np.full(30, 2)})
    frame.write_csv("data")
    with xlsxwriter.Workbook("book") as book:
        frame.write_excel(book)
    ran = cli(f"audit {name} --columns a,b,c --labels {name}:km.cluster --weights {name}:w")
    assert (ran.status, f"from {name}: a, b and c." in ran.err) == (0, True)


def test_labels_in_the_datas_own_file_are_read_with_its_options():
    text = FRAME.with_columns(cluster=LABELS).write_csv(separator="~")
    Path("data").write_text(text, "utf-16")
    assert audit("data", "data", separator="~", encoding="utf-16")


@pytest.mark.parametrize("ids", [np.arange(30), SHUFFLED + 100, np.array(NAMES)])
def test_labels_in_another_order_are_joined_on_the_id_or_refused(ids):
    FRAME.with_columns(id=ids).write_csv("data")
    save_as_spark(pl.DataFrame({"ID": ids, "prediction": LABELS})[SHUFFLED], "labels")
    assert audit("data", "labels", id_column="id")
    with pytest.raises(InputError, match="in another order; pass --id ID"):
        audit("data", "labels")


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("q,0\np,1\n", r"row 2 \(r\) has no label"),
        ("q,0\np,1\nq,1\n", "line 4: the id 'q' is repeated"),
        ("q,0\np,1\nr,1\ns,0\n", "line 5: the id 's' is not in the data"),
    ],
)
def test_ids_that_do_not_pair_off_are_named(labels, cause):
    Path("data").write_text("id,a\np,1.5\nq,7\nr,2\n")
    Path("labels").write_text(f"id,group\n{labels}")
    with pytest.raises(InputError, match=cause):
        audit("data", "labels", id_column="id")


def test_a_jobs_own_labels_pass_with_repeated_ids_and_dropped_rows(cli):
    data = "id,a\n=p,1.5\nq,7\nq,\nr,2\nr,8\n"
    assert cli("kmeans data.csv -k 2 --id id --missing drop --out out", data=data).status == 0
    verdict = audit("data.csv", "out/labels.csv", id_column="id", missing="drop", scale="log")
    assert (verdict.accepted, verdict.kept.tolist()) == (True, [True, True, False, True, True])
    assert 1.5 < verdict.centers.min() < 2


def test_embeddings_saved_as_text_are_the_data():
    cells = [str(row) for row in ROWS.tolist()]
    pl.DataFrame({"text": NAMES, "embedding": cells, "cluster": LABELS[SHUFFLED]}).write_csv("data")
    assert not audit("data", "data")
    assert audit("data", LABELS, columns=["embedding"])


@pytest.fixture(scope="module")
def spherical():
    rows = np.random.default_rng(0).normal(size=(400, 4)) * np.arange(1, 401)[:, None]
    units, labels = rows / np.linalg.norm(rows, axis=1)[:, None], np.arange(400) % 5
    for _ in range(100):
        centers = np.array([units[labels == each].sum(axis=0) for each in range(5)])
        centers /= np.linalg.norm(centers, axis=1)[:, None]
        labels = (units @ centers.T).argmax(axis=1)
    return rows, labels, centers


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_spherical_k_means_points_to_the_cosine_metric_and_passes_under_it(spherical, dtype):
    rows, labels, centers = spherical
    centers = centers.astype(dtype)
    assert audit(rows, labels, centers).cause == audit(rows, labels).cause == Cause.COSINE
    assert audit(rows, labels, centers, metric="cosine")
    assert audit(rows, labels, 4 * centers, metric="cosine")
    assert not audit(rows, labels, centers + dtype(0.01), metric="cosine")
    assert audit(rows, np.roll(labels, 1), metric="cosine").wrong_rows > 100


def test_a_cosine_audit_has_a_receipt_that_says_so(cli, spherical):
    np.savez("all.npz", X=spherical[0], labels=spherical[1])
    assert cli("audit all.npz --labels all.npz --metric cosine --out out").status == 0
    assert verify_receipt("out").receipt.parameters["metric"] == "cosine"


def test_under_the_cosine_metric_a_zero_row_is_refused():
    with pytest.raises(InputError, match=r"Row 1 .* all zeros"):
        audit([[1, 2], [0, 0]], [0, 1], metric="cosine")


def test_centers_in_float16_may_be_off_by_their_rounding_and_no_more():
    rows = ROWS.astype(np.float16)
    centers = np.float16([rows[each == LABELS].mean(axis=0, dtype="f4") for each in range(3)])
    assert audit(rows, LABELS, centers)
    assert audit(rows, LABELS, centers.astype(float)).cause == Cause.ROUNDED_CENTERS
    assert not audit(rows, LABELS, centers * np.float16(1.005))


def test_pandas_missing_value_is_named_by_its_cell():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [4, pd.NA, 6]}, dtype="Int64")
    with pytest.raises(InputError, match=r"(?i)row 1, column 1"):
        audit(frame, [0, 0, 1])


def test_other_values_can_stand_for_missing(cli):
    data = (
        "unit,geo\t2018 \t2019 \t2020 \nN,A\t: \t: \t: \nN,B\t1.5 \t2 \t-200.0 \nN,C\t3 \t4 \t5 \n"
    )
    ran = cli("kmeans data.csv -k 1 --missing drop --na-values :,-200 --out out", data=data)
    assert (ran.status, "Dropped 2 rows" in ran.err) == (0, True)
    assert verify_receipt("out", data="data.csv")
    assert cli("predict out data.csv").out == Path("out/labels.csv").read_text()
    assert "once for each" in cli("kmeans data.csv -k 1 --na-values 99,999").err
    np.save("rows.npy", np.float32([[1, -9.9], [2, 3]]))
    assert audit("rows.npy", [0, 0], missing="drop", na_values=[-9.9]).kept.tolist() == [
        False,
        True,
    ]
