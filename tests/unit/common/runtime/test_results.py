"""How a task's results leave a worker, and its arrays reach it."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob, Payload
from vericlust_common.protocol.result_chunks import MARK, ChunkAddress, pack_chunk, unpack_chunk
from vericlust_common.runtime.handlers import run_task
from vericlust_common.runtime.lease_store import LeaseEndedError, LeaseStore
from vericlust_common.storage import TransitError

LEASE = "1" * 16
BLOB = Blob(np.arange(CHUNK_BYTES // 6))
CHUNKS = [bytes(chunk) for chunk in BLOB.chunks()]


def outbox(seal_key=None):
    keys = {"signing_key": b"", "peer_key": b"", "seal_key": seal_key}
    return Mock(channel=SignedChannel(login="pool:a", at_owner=False, **keys))


def hexadecimal(size):
    return st.binary(min_size=size, max_size=size).map(bytes.hex)


@given(
    st.builds(ChunkAddress, hexadecimal(8), hexadecimal(32), st.integers(0, 2**32 - 1)),
    st.binary(min_size=1),
)
def test_a_chunk_keeps_its_address_and_is_refused_without_contents(address, chunk):
    entry = pack_chunk(address, chunk)
    assert entry.startswith(MARK)
    assert unpack_chunk(entry) == (address, chunk)
    with pytest.raises(MalformedError):
        unpack_chunk(entry[: -len(chunk)])


def test_parts_are_numbered_and_only_the_last_is_final():
    def handler(message, task, context):
        context.report(Payload(b"first"))
        return Payload(b"last")

    send = Mock()
    run_task(handler, Mock(lease=LEASE), Payload(b""), worker="w", threads=1, send=send)
    sent = [call.args[0] for call in send.call_args_list]
    assert [(each.part, each.final, each.payload.params) for each in sent] == [
        (0, False, b"first"),
        (1, True, b"last"),
    ]


def test_an_upload_stops_when_its_lease_is_withdrawn():
    box = outbox()
    box.holds.side_effect = [True, False]
    with pytest.raises(LeaseEndedError):
        LeaseStore(box, LEASE, "w").put(BLOB)
    (push,) = box.redis.lpush.call_args_list
    assert unpack_chunk(push.args[1]) == ((LEASE, BLOB.ref.sha256, 0), CHUNKS[0])


def test_after_a_silence_a_download_goes_on_from_the_missing_chunk_on_a_new_list():
    box = outbox()
    box.redis.blpop.side_effect = [(b"", CHUNKS[0]), None, (b"", CHUNKS[1])]
    assert np.array_equal(LeaseStore(box, LEASE, "w").get(BLOB.ref).read(), BLOB.read())
    first, second = (call.args[0] for call in box.push_if_heard.call_args_list)
    assert (first.first_chunk, second.first_chunk) == (0, 1)
    assert first.id != second.id


@pytest.mark.parametrize(
    ("seal_key", "first"),
    [(None, bytes(CHUNK_BYTES)), (bytes(32), CHUNKS[0])],
    ids=["changed", "unsealed"],
)
def test_a_download_that_was_tampered_with_is_refused(seal_key, first):
    box = outbox(seal_key)
    box.redis.blpop.side_effect = [(b"", first), (b"", CHUNKS[1])]
    with pytest.raises(TransitError):
        LeaseStore(box, LEASE, "w").get(BLOB.ref).read()
