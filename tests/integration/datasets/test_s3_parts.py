"""Data in a bucket reads as the same files in a folder do."""

import io

import numpy as np
import pytest

from vericlust import InputError
from vericlust.reading import read_table, s3

ROWS = np.random.default_rng(0).random((300, 2))


@pytest.fixture
def prefix(s3_server, monkeypatch):
    s3_server.use(monkeypatch)
    monkeypatch.setattr(s3, "_RANGE_BYTES", 1000)
    store = s3_server.client()
    for at, name in enumerate(["day=2/p-9.npy", "day=2/p-10.npy", "day=10/p 1.npy"]):
        np.save(contents := io.BytesIO(), ROWS[100 * at :][:100])
        store.put(f"parts/{name}", contents.getvalue())
    for name in ("parts/_SUCCESS", "parts-old/p.npy"):
        store.put(name, b"no data")
    return f"s3://{s3_server.bucket}/parts"


@pytest.mark.parametrize(
    ("rest", "count"),
    [("", 300), ("/", 300), ("/**/*.npy", 300), ("/day=?", 200), ("/day=2/p-9.npy", 100)],
)
def test_a_prefix_a_glob_or_an_object_is_read_in_natural_order(prefix, rest, count):
    assert np.array_equal(read_table(prefix + rest).rows, ROWS[:count])


def test_what_is_not_there_or_not_allowed_is_refused_by_name(prefix, monkeypatch):
    for url in (f"{prefix}/nothing", "s3://no-such-bucket/parts"):
        with pytest.raises(InputError, match=f"{url}: there is no such bucket, object or folder"):
            read_table(url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(InputError, match=f"{prefix}: the store refuses access"):
        read_table(prefix)
