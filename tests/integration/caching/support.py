import json

import msgspec
import numpy as np

from tests.integration.caching.sums_kind import Params
from tests.integration.support import eventually, history
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shards import Shards

SHARDS = 3


class SumsJob:
    """Three shards of one chunk each, and perhaps an array that only the verifier gets."""

    attachment, rows, dataset = None, None, ""

    def __init__(self, folder, private=None, **params):
        self.folder = folder
        rows = np.random.default_rng(list(bytes(folder))).integers(0, 1000, (SHARDS, 5000, 4))
        shards = {f"rows_{index}": shard for index, shard in enumerate(rows)}
        spec = {"kind": "sums", **msgspec.to_builtins(Params(str(folder), **params))}
        self.payload = Payload.of(spec, private=private, **shards)
        self.total = int(rows.sum())
        self.hashes = sorted(blob.ref.sha256 for blob in Shards.of(self.payload).blobs.values())

    def on(self, dataset, rows):
        self.rows, self.dataset, self.total = dataset, dataset.name, int(rows.sum())
        self.payload = Payload(self.payload.params)
        return self

    def request(self, sharded=True):
        return self.payload

    def submit_held(self, client, role):
        """Return the job's id once a worker or a verifier has read the shards, and waits."""
        (self.folder / f"hold-{role}").touch()
        job = client.submit(self)
        eventually((self.folder / f"{role}-has-read").exists)
        return job

    def release(self, role):
        (self.folder / f"hold-{role}").unlink()

    def assert_accepted_without_blame(self, client, job):
        assert client.result(job, timeout=60).result.array("total").tolist() == [self.total]
        assert "rejected" not in [state for _, state in history(client.status(job))]


def cached(folder):
    return sorted(folder.rglob("[0-9a-f]" * 64))


def chunks_served(stack):
    """How many entries the owner has pushed to downloads through Redis."""
    with stack.credential.connect() as redis:
        return redis.info("commandstats").get("cmdstat_rpush", {"calls": 0})["calls"]


def logged(service, action):
    lines = [json.loads(line) for line in service.log.read_text().splitlines() if line[:1] == "{"]
    return [line for line in lines if line["action"] == action]
