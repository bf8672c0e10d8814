import shutil
import sqlite3
from contextlib import closing

import msgspec

from tests.paths import STORED
from vericlust import Job, KMeansSpec


def test_a_request_has_the_bytes_that_the_first_release_stored_under_its_key(tmp_path):
    ledger = shutil.copy(STORED / "format-1/deployment/state/ledger.sqlite", tmp_path)
    with closing(sqlite3.connect(ledger)) as database:
        (stored,) = database.execute("select submission from jobs").fetchone()
    params = msgspec.msgpack.decode(stored)["request"]["terms"]
    assert Job(KMeansSpec(k=5), [[0.0]]).request().params == params


def test_a_newer_parameter_is_sent_once_it_is_set():
    spec = KMeansSpec(k=5, shards=2, metric="cosine", init="random", tol=0.1)
    assert Job(spec, [[0.0]]).request().params_as(KMeansSpec) == spec
