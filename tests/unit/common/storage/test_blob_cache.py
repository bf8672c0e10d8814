import errno
import os
import resource
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust_common.errors import InputError
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Blob, Payload, StreamedBlob
from vericlust_common.runtime import task_blobs
from vericlust_common.runtime.cache_folder import CacheFolder, CacheSettings, parse_size
from vericlust_common.runtime.celery_adapter import tasks
from vericlust_common.runtime.task_blobs import DamagedCacheError, TaskBlobs
from vericlust_common.storage import TransitError
from vericlust_common.storage import cache as cache_module
from vericlust_common.storage.cache import BlobCache, stored_bytes
from vericlust_common.storage.checksums import quick_checksum
from vericlust_common.storage.mapping import map_file
from vericlust_verifier.handler import Verifier

SIZE = 40_000


class Owner:
    """Serves blobs of SIZE bytes, and counts the downloads."""

    def __init__(self, count, pause=0):
        self.blobs = [Blob(np.full(SIZE // 4, number, np.int32)) for number in range(count)]
        self.downloads = 0
        self._pause = pause
        self._by_ref = {blob.ref: blob for blob in self.blobs}

    def get(self, ref):
        def download():
            self.downloads += 1
            time.sleep(self._pause)
            yield from self._by_ref[ref].chunks()

        return StreamedBlob(ref, download, TransitError())

    def task(self, cache, numbers, cached=True):
        payload = Payload.of({}, **{f"rows_{each}": self.blobs[each] for each in numbers})
        self.message = TaskMessage(
            **{"lease": "0" * 16, "job": "0" * 16, "attempt": 1, "pool": "a", "kind": "kmeans"},
            payload=payload.wire,
            cached={"job-1": list(payload.blobs)} if cached else {},
        )
        return TaskBlobs(self.message, cache, self, store=None)

    def read(self, cache, numbers, cached=True):
        payload = self.task(cache, numbers, cached).payload()
        arrays = [payload.array(f"rows_{each}") for each in numbers]
        assert all((array == each).all() for array, each in zip(arrays, numbers, strict=True))
        return arrays

    def file(self, cache, number):
        return cache.folder / "job-1" / self.blobs[number].ref.sha256


def overwrite(file):
    time.sleep(0.02)  # File times advance in steps of some milliseconds.
    with file.open("r+b") as opened:
        opened.write(b"damage")


@settings(max_examples=40)
@given(st.integers(0, 5), st.lists(st.lists(st.integers(0, 6), max_size=7), max_size=8))
def test_tasks_get_right_arrays_once_each_within_any_limit(tmp_path_factory, room, wanted):
    owner, cache = Owner(7), BlobCache(tmp_path_factory.mktemp("cache"), room * SIZE)
    for numbers in wanted:
        before = owner.downloads
        owner.read(cache, numbers)
        assert owner.downloads - before <= len(set(numbers))
        assert stored_bytes(cache.folder) <= room * SIZE


def test_slots_that_want_a_blob_at_the_same_moment_download_it_once(tmp_path):
    owner, start = Owner(1, pause=0.2), threading.Barrier(4)

    def slot(_):
        start.wait()
        owner.read(BlobCache(tmp_path, SIZE), [0])

    list(ThreadPoolExecutor(4).map(slot, range(4)))
    assert owner.downloads == 1


def test_the_least_recently_used_blob_is_evicted(tmp_path):
    owner, cache = Owner(4), BlobCache(tmp_path, 3 * SIZE)
    for number in (0, 1, 2, 0, 3):
        owner.read(cache, [number])
    assert [owner.file(cache, each).exists() for each in range(4)] == [True, False, True, True]


def test_a_cycle_a_little_longer_than_the_cache_mostly_hits_and_then_gives_way(tmp_path):
    owner, cache = Owner(20), BlobCache(tmp_path, 10 * SIZE)
    for number in [*range(12)] * 11:
        owner.read(cache, [number])
    assert owner.downloads <= 12 + 10 * 3
    before = owner.downloads
    for number in [*range(12, 20)] * 3:
        owner.read(cache, [number])
    assert owner.downloads - before == 8


def test_a_file_is_hashed_once_by_each_process_and_again_when_it_changes(tmp_path, monkeypatch):
    owner, hashed, matches = Owner(1), [], cache_module._matches
    monkeypatch.setattr(cache_module, "_matches", lambda *of: hashed.append(1) or matches(*of))
    owner.read(BlobCache(tmp_path, SIZE), [0])
    cache = BlobCache(tmp_path, SIZE)
    for _ in range(3):
        owner.read(cache, [0])
    assert (len(hashed), owner.downloads) == (1, 1)
    os.utime(owner.file(cache, 0), (1, 1))
    owner.read(cache, [0])
    assert (len(hashed), owner.downloads) == (2, 1)


@pytest.mark.parametrize(
    "harm",
    [
        overwrite,
        os.unlink,
        lambda file: os.truncate(file, 5),
        lambda file: shutil.rmtree(file.parents[1]),
    ],
)
def test_a_damaged_entry_is_fetched_again(tmp_path, harm):
    owner, cache = Owner(1), BlobCache(tmp_path / "cache", SIZE)
    owner.read(cache, [0])
    harm(owner.file(cache, 0))
    owner.read(cache, [0])
    owner.read(cache, [0])
    assert owner.downloads == 2


def test_damage_during_a_task_is_noticed_and_eviction_is_not_damage(tmp_path):
    owner, cache = Owner(2), BlobCache(tmp_path, 2 * SIZE)
    task = owner.task(cache, [0, 1])
    task.payload().in_memory()
    owner.file(cache, 0).unlink()
    task.require_intact()
    overwrite(owner.file(cache, 1))
    with pytest.raises(DamagedCacheError):
        task.require_intact()


def test_a_verifier_signs_no_rejection_on_a_file_that_changed_silently(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "_stamp", lambda status: (status.st_size, 0, 0, 0))
    owner, cache, verifier = Owner(1), BlobCache(tmp_path, SIZE), Verifier(bytes(32), bytes(32))
    claim = owner.task(cache, [0]).payload()  # It is malformed, and so is rejected.
    claim.in_memory()
    assert b"malformed" in verifier(owner.message, claim, SimpleNamespace(threads=1)).params
    overwrite(owner.file(cache, 0))
    with pytest.raises(DamagedCacheError):
        verifier(owner.message, claim, SimpleNamespace(threads=1))
    assert not owner.file(cache, 0).exists()


@pytest.mark.parametrize("downloaded_by", ["this process", "another"])
def test_a_worker_returns_no_result_on_a_file_that_changed_silently(
    tmp_path, monkeypatch, downloaded_by
):
    monkeypatch.setattr(cache_module, "_stamp", lambda status: (status.st_size, 0, 0, 0))
    owner, cache = Owner(1), BlobCache(tmp_path, SIZE, checksums=True)
    if downloaded_by == "another":
        owner.read(BlobCache(tmp_path, SIZE), [0])
    owner.read(cache, [0])
    overwrite(owner.file(cache, 0))
    task = owner.task(cache, [0])
    task.payload().in_memory()
    with pytest.raises(DamagedCacheError):
        task.require_intact()
    owner.read(cache, [0])
    assert owner.downloads == 2


@given(st.integers(1, 3 * 4096 + 9), st.integers(0, 2**20), st.integers(1, 255))
def test_the_checksum_changes_with_any_byte_and_with_the_order_of_sectors(size, place, bits):
    contents = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    damaged = contents.copy()
    damaged[place % size] ^= bits
    assert quick_checksum(contents) == quick_checksum(contents.copy()) != quick_checksum(damaged)
    if size >= 2 * 4096:
        swapped = np.concatenate([contents[4096:8192], contents[:4096], contents[8192:]])
        assert quick_checksum(swapped) != quick_checksum(contents)


def test_mapped_blobs_hold_no_files_open(tmp_path):
    owner, limits = Owner(300), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))  # noqa: PTH208
    try:
        owner.read(BlobCache(tmp_path, 300 * SIZE), range(300))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert stored_bytes(tmp_path) == 300 * SIZE


def test_a_full_disk_is_logged_once_and_the_task_goes_on(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=10**6))
    Owner(2).read(BlobCache(tmp_path, 10 * SIZE), [0, 1])
    (record,) = caplog.records
    assert f"the disk of {tmp_path} is full" in record.fields["detail"]
    assert not stored_bytes(tmp_path)


def test_a_disk_that_fills_during_a_download_leaves_no_part_behind(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(type(tmp_path), "rename", refuse)
    Owner(1).read(BlobCache(tmp_path, SIZE), [0])
    assert not stored_bytes(tmp_path)


def test_a_blob_that_is_not_cached_is_fetched_once_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(task_blobs, "MEMORY_BYTES", SIZE)
    owner = Owner(2)
    owner.read(BlobCache(tmp_path, 10 * SIZE), [0, 1, 0, 1], cached=False)
    assert owner.downloads == 2
    assert not list(tmp_path.iterdir())


def test_sizes_are_read_as_people_type_them():
    sizes = {"20GB": 20e9, "20 gb": 20e9, "20g": 20e9, "1.5GiB": 1.5 * 2**30, "512Mi": 2**29}
    sizes |= {".5T": 5e11, " 100 kB ": 1e5, "7B": 7, "0": 0}
    assert {text: parse_size(text) for text in sizes} == sizes


@pytest.mark.parametrize("text", ["", "20", "-1GB", "GB", "1,5GB", "nan", "5 apples", "9" * 5000])
def test_what_is_not_clearly_a_size_is_refused(text):
    with pytest.raises(InputError, match="such as 20GB"):
        parse_size(text)


def credential(login, deployment="one"):
    return SimpleNamespace(login=login, deployment_id=deployment)


def test_only_services_of_one_login_share_a_private_folder(tmp_path):
    logins = [("pool:a",), ("pool:a",), ("pool:b",), ("verifier",), ("pool:a", "another")]
    chosen = [CacheSettings.choose(credential(*each), tmp_path) for each in logins]
    assert chosen[0].folder == chosen[1].folder
    assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o700] * 4
    assert 0 < chosen[0].limit < shutil.disk_usage(tmp_path).free
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot use .*file as a cache"):
        CacheSettings.choose(credential("pool:a"), tmp_path / "file")


def test_the_temporary_cache_of_a_killed_service_is_deleted_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    running, killed, new = (CacheSettings.choose(credential("pool:a")) for _ in range(3))
    for each in (running, killed):
        (tmp_path / each.folder).mkdir()
    CacheFolder(running).sweep(redis=None)
    CacheFolder(new).remove_abandoned()
    assert list(map(str, tmp_path.iterdir())) == [running.folder]


def test_mapped_files_do_not_count_toward_replacing_a_slot(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_SMALL_KILOBYTES", 0)
    before, size = tasks._private_kilobytes(), 128 * 2**20
    with (tmp_path / "large").open("w+b") as file:
        file.truncate(size)
        mapped = map_file(file.fileno(), size)
    assert not mapped.any()
    assert tasks._private_kilobytes() - before < size / 1024 / 4
