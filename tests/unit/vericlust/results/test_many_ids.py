"""Ids stay packed, and are to every reader the list that they were."""

import hashlib
from pathlib import Path

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust.reading import ids as packing
from vericlust.reading.ids import BLOCK_IDS, Ids
from vericlust.results.origins import Description, Origin
from vericlust.results.sources import cells_sha256


@settings(deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text(max_size=40), max_size=8), max_size=4))
def test_packed_ids_are_their_list_however_they_came(parts):
    ids, texts = Ids(), [text for part in parts for text in part]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "BLOCK_IDS", 3)
        for part in parts:
            ids.extend(part)
        assert cells_sha256(ids) == hashlib.sha256(msgspec.json.encode(texts)).hexdigest()
    assert list(ids) == msgspec.msgpack.decode(ids.packed) == texts
    assert ids[::-2] == texts[::-2]


def test_an_attachment_with_many_ids_is_read_packed_or_as_a_plain_list():
    texts = [f"C{number}" for number in range(BLOCK_IDS + 5)]
    payload = Origin(Description(name="x", columns=["a"], ids=Ids.of(texts))).to_payload()
    ids = Origin.from_payload(payload, "", 1).description.ids
    assert (type(ids), list(ids)) == (Ids, texts)
    assert msgspec.msgpack.decode(payload.array("description").data)["ids"] == texts


def test_many_ids_reach_the_labels_the_report_and_the_receipt(cli):
    texts = [f"C{number}" for number in range(BLOCK_IDS + 5)]
    pl.DataFrame({"who": texts}).with_columns(a=pl.int_range(pl.len()) % 2).write_csv("data.csv")
    assert cli("kmeans data.csv -k 2 --id who --out out").status == 0
    assert pl.read_csv("out/labels.csv")["who"].to_list() == texts
    assert any(f"row {at} (C{at})" in Path("out/report.html").read_text() for at in range(200))
    assert cli("receipt out --data data.csv").status == 0
