"""The commands and the Python of two guides run as they are written."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from faiss.contrib.inspect_tools import get_invlist

from tests.paths import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_commands(cli, page):
    lines = "".join(blocks(page, "sh")).splitlines()
    runs = [cli(line.partition(" ")[2]) for line in lines if line.startswith("vericlust ")]
    assert [each.status for each in runs] == [0] * len(runs), [each.err for each in runs]
    return runs


def test_an_inner_product_index_puts_each_row_in_the_list_that_its_label_names(cli):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(20, 48))[rng.integers(20, size=3100)] + rng.normal(size=(3100, 48))
    vectors *= rng.uniform(0.2, 5, (3100, 1))
    table = pl.DataFrame({"id": rng.permutation(3100) + 10**9, "embedding": vectors})
    table = table.with_columns(pl.col("embedding").cast(pl.List(pl.Float32)))
    Path("vectors").mkdir()
    for part in range(12):
        table.slice(250 * part, 250).write_parquet(f"vectors/part-{part}.parquet")
    table[3000:].write_parquet("new-vectors.parquet")

    run_commands(cli, "embeddings.md")
    page = {}
    exec("".join(blocks("embeddings.md", "python")), page)

    labels, ids = np.load("lists/labels.npy"), pl.read_csv("lists/ids.csv")["id"].to_numpy()
    for cluster in range(64):
        listed = get_invlist(page["index"].invlists, cluster)[0]
        assert sorted(listed) == sorted(ids[labels == cluster])
    assert page["ids"][:, 0].tolist() == page["table"]["id"][:5].to_list()
    lists = page["quantizer"].assign(vectors[3000:].astype(np.float32), 1)[:, 0]
    assert np.load("new/labels.npy").tolist() == lists.tolist()


def test_three_commands_lead_from_a_table_to_next_weeks_labels(cli):
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=330)
    amounts = np.array([[2000, 5], [30, 3000], [30, 5]])[kinds] * rng.lognormal(0, 0.3, (330, 2))
    table = pl.from_numpy(amounts.round(2), ["purchases", "cash_advances"])
    table = table.with_columns(
        customer=pl.format("C{}", pl.int_range(330)), kind=pl.Series(list("abc"))[kinds]
    )
    table[:300].write_csv("customers.csv")
    table[300:].select(table.columns[::-1]).write_csv("next-week.csv")

    clustering, _ = run_commands(cli, "predict.md")
    assert re.search(r"\d: high cash_advances; low purchases", clustering.out)
    old, new = (pl.read_csv(f"{week}/annotated.csv") for week in ("segments", "next-week"))
    pairs = set(old.select("kind", "cluster").rows())
    assert len(pairs) == len({cluster for _, cluster in pairs}) == 3
    assert set(new.select("kind", "cluster").rows()) == pairs
