"""A staged blob is hashed once, on its way in."""

import hashlib
import os
from itertools import islice

import numpy as np
import pytest

from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob
from vericlust_common.storage import CheckedFiles, DamagedFileError, DiskStore
from vericlust_owner.staging import Staging


def test_a_blob_is_hashed_once_whatever_is_repeated_until_its_file_changes(tmp_path, monkeypatch):
    blob = Blob(np.random.default_rng(0).bytes(3 * CHUNK_BYTES - 1))
    ref, checked, real, hashed = blob.ref, CheckedFiles(), hashlib.sha256, []

    class Counting:
        def __init__(self):
            self._digest = real()
            self.hexdigest = self._digest.hexdigest

        def update(self, data):
            hashed.append(len(data))
            self._digest.update(data)

    monkeypatch.setattr(hashlib, "sha256", Counting)
    staging = Staging(tmp_path / "staging", checked)
    reached = [
        staging.append("ann", "upload", ref, first, islice(blob.chunks(), first, first + 2))
        for first in (2, 0, 0, 2, 0)
    ]
    assert reached == [0, 2, 2, 3, 3]
    DiskStore(tmp_path / "job").link(staging.store("ann", "upload"), [ref])
    staging.discard("ann", "upload")
    stored = DiskStore(tmp_path / "job", checked=checked).get(ref)
    assert np.array_equal(stored.read(), blob.read())
    assert sum(hashed) == ref.size

    (file := tmp_path / "job" / ref.sha256).write_bytes(bytes(ref.size))
    os.utime(file, (1, 1))  # A coarse clock might not have moved yet.
    with pytest.raises(DamagedFileError):
        stored.read()
