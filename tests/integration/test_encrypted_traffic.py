"""Record every byte sent to Redis, which is all that a worker can ever get, and search it."""

import msgspec
import numpy as np
import pytest

from benchmarks.encrypted_data import gaussians
from tests.integration.recording import holds_key, readable, recording_proxy, start_recorded
from vericlust import Client, Job, KMeansSpec
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack
from vericlust_common.meanshift.packing import pack
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_owner.meanshift.prepared_data import PreparedData

ROWS = gaussians("private", np.array([[0, 0], [10, 10]]), 60).rows

# The secret key exists only inside the owner's process, so the services start with a spy in them.
KEY_SPY = """
from vericlust_common.meanshift.ckks import Secret
original = Secret.__init__
def spy(self, profile):
    original(self, profile)
    with open({path!r}, "wb") as file:
        file.write(self._seal.to_bytes_secret_key("none"))
Secret.__init__ = spy
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """An encrypted job's outcome, secret key and traffic, and then a plaintext job's traffic."""
    folder, spies = tmp_path_factory.mktemp("deployment"), tmp_path_factory.mktemp("spies")
    (spies / "sitecustomize.py").write_text(KEY_SPY.format(path=str(spies / "key")))
    port = any_free_port()
    create_deployment(folder, Blueprint(pools=["a"], port=port))
    with (
        pytest.MonkeyPatch.context() as patch,
        recording_proxy(port) as (address, streams),
        Stack(folder) as stack,
    ):
        start_recorded(stack, patch, address, spies)
        with Client(folder) as client:
            outcome = client.result(
                client.submit(Job(MeanShiftSpec(bandwidth=4, labelling="worker"), ROWS))
            )
            encrypted = b"".join(streams)
            client.result(client.submit(Job(KMeansSpec(k=2), ROWS)))
        return outcome, (spies / "key").read_bytes(), encrypted, b"".join(streams)


def test_no_row_mode_or_secret_key_of_an_encrypted_job_crosses_redis(recorded):
    outcome, key, traffic, _ = recorded
    assert outcome.accepted
    assert len(traffic) > 40e6  # The keys and ciphertexts did pass the recorder.
    transform = PreparedData.of(ROWS, None, 0).transform
    for table in ROWS, transform.points(ROWS), outcome.centers, transform.points(outcome.centers):
        assert not readable(traffic, table)
    assert not holds_key(traffic, key)


def test_the_search_does_find_the_rows_of_a_plaintext_job_and_a_leaked_key(recorded):
    _, key, _, traffic = recorded
    assert readable(traffic, ROWS)
    assert holds_key(key, key)
    assert holds_key(msgspec.msgpack.encode([pack(key)]), key)
