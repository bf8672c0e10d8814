import threading
from unittest.mock import Mock

import numpy as np
import pytest

from tests.integration.support import eventually
from vericlust_common.errors import MalformedError
from vericlust_common.protocol.messages import BlobRequest
from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob
from vericlust_common.storage import DiskStore, disk
from vericlust_owner.broker.blob_server import WINDOW_CHUNKS, BlobServer, Download

BLOB = Blob(np.arange(5, dtype=np.uint8).repeat(CHUNK_BYTES))


class OneList(list):
    """The few commands that the server uses, on a list of each chunk's first byte."""

    def __init__(self):
        self.polled, self.unlinked = threading.Event(), threading.Semaphore(0)

    def pipeline(self, transaction):
        return self

    def rpush(self, key, chunk):
        self.append(chunk[0])

    def expire(self, key, seconds):
        pass

    def execute(self):
        return [len(self)]

    def llen(self, key):
        self.polled.set()
        return len(self)

    def unlink(self, key):
        self.clear()
        self.unlinked.release()


@pytest.fixture
def served(tmp_path, channels):
    DiskStore(tmp_path / "job").put(BLOB)
    blobs = {BLOB.ref.sha256: DiskStore(tmp_path / "job").get(BLOB.ref)}
    redis, download, on_damage = OneList(), Download(channels["pool:a"], blobs), Mock()
    server = BlobServer(redis, on_damage)

    def ask(first_chunk=0, sha256=BLOB.ref.sha256):
        ids = {"lease": "1" * 16, "id": "2" * 16, "worker": "w"}
        server.request(download, BlobRequest(**ids, sha256=sha256, first_chunk=first_chunk), 0)

    yield ask, redis, download, on_damage
    download.wanted = None


def test_a_worker_that_does_not_read_gets_a_few_chunks_which_go_when_its_lease_does(served):
    ask, redis, download, _ = served
    ask()
    assert redis.polled.wait(30)
    assert redis == list(range(WINDOW_CHUNKS))
    download.wanted = None
    assert redis.unlinked.acquire(timeout=30)


def test_a_download_resumes_without_a_pass_over_the_file_each_time(served, monkeypatch, tmp_path):
    ask, redis, download, _ = served
    monkeypatch.setattr(disk, "_file_chunks", passes := Mock(wraps=disk._file_chunks))
    download.blobs = {BLOB.ref.sha256: DiskStore(tmp_path / "job").get(BLOB.ref)}
    for _ in range(3):
        ask(first_chunk=4)
        assert eventually(lambda: redis and redis.pop()) == 4
        assert redis.unlinked.acquire(timeout=30)
    assert passes.call_count == 1


def test_a_lease_gives_no_other_array(served):
    with pytest.raises(MalformedError, match="does not have"):
        served[0](sha256="0" * 64)


def test_a_damaged_file_is_reported_with_its_lease(served, tmp_path):
    ask, redis, _, on_damage = served
    (tmp_path / "job" / BLOB.ref.sha256).write_bytes(b"short")
    ask()
    assert redis.unlinked.acquire(timeout=30)
    assert on_damage.call_args.args[0] == "1" * 16
