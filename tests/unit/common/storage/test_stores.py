import os

import numpy as np
import pytest

from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob, Payload
from vericlust_common.storage import DamagedFileError, DiskStore, MemoryStore

ARRAY = np.arange(CHUNK_BYTES // 6)
BLOB = Blob(ARRAY)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_payload_loads_as_it_was_saved(tmp_path, on_disk):
    arrays = {"flat": ARRAY, "column": ARRAY[:, None], "strided": ARRAY[::2], "empty": ARRAY[:0]}
    store = DiskStore(tmp_path) if on_disk else MemoryStore()
    saved = store.save(Payload.of({}, **arrays))
    loaded = (DiskStore(tmp_path) if on_disk else store).load(saved)
    assert all(np.array_equal(loaded.array(name), array) for name, array in arrays.items())


@pytest.mark.parametrize("folder", ["job", "job/checkpoint"])
def test_a_file_and_every_new_folder_are_synced_before_put_returns(tmp_path, monkeypatch, folder):
    synced, target = {}, tmp_path / folder / BLOB.ref.sha256

    def fsync(descriptor):
        synced[os.fstat(descriptor).st_ino] = {each.name for each in tmp_path.rglob("*")}

    monkeypatch.setattr(os, "fsync", fsync)
    DiskStore(target.parent).put(BLOB)
    assert target.name not in synced[target.stat().st_ino]  # It gets its name once it is whole.
    for path in tmp_path.rglob("*"):
        assert path.name in synced[path.parent.stat().st_ino]
        assert not path.stat().st_mode & 0o077


@pytest.mark.parametrize(
    "contents",
    [None, b"", ARRAY[:-1].tobytes(), ARRAY[::-1].tobytes(), ARRAY.tobytes() + b"x"],
    ids=["missing", "empty", "short", "changed", "long"],
)
def test_a_damaged_file_is_refused_and_not_copied_and_can_be_replaced(tmp_path, contents):
    if contents is not None:
        (tmp_path / BLOB.ref.sha256).write_bytes(contents)
    damaged = DiskStore(tmp_path).get(BLOB.ref)
    with pytest.raises(DamagedFileError):
        damaged.read()
    with pytest.raises(DamagedFileError):
        DiskStore(tmp_path / "copy").put(damaged)
    assert list((tmp_path / "copy").iterdir()) == []
    DiskStore(tmp_path).put(BLOB)
    assert np.array_equal(DiskStore(tmp_path).get(BLOB.ref).read(), ARRAY)


def test_saving_what_was_loaded_does_not_write_it_again(tmp_path):
    DiskStore(tmp_path).put(BLOB)
    before, store = (tmp_path / BLOB.ref.sha256).stat(), DiskStore(tmp_path)
    store.put(store.get(BLOB.ref))
    assert (tmp_path / BLOB.ref.sha256).stat().st_ino == before.st_ino


def test_keep_only_deletes_other_files_and_folders_and_at_last_its_own(tmp_path):
    store = DiskStore(tmp_path / "job")
    store.put(BLOB)
    store.put(Blob(b"other"))
    DiskStore(store.path / "checkpoint").put(BLOB)
    store.keep_only({BLOB.ref.sha256})
    assert [path.name for path in store.path.iterdir()] == [BLOB.ref.sha256]
    store.keep_only()
    store.keep_only({BLOB.ref.sha256})
    assert not store.path.exists()
