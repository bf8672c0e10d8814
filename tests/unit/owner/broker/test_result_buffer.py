import hashlib

import numpy as np
import pytest

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import CHUNK_BYTES, MAX_BLOBS, Blob, Payload, WirePayload
from vericlust_owner.broker.result_buffer import ResultBuffer

RESULT = Payload.of({}, small=np.arange(3), large=np.arange(CHUNK_BYTES // 4), empty=np.empty(0))
LARGE = RESULT.blobs["large"].ref.sha256
CHUNKS = [bytes(chunk) for chunk in RESULT.blobs["large"].chunks()]


def fill(buffer, chunks):
    for position, chunk in enumerate(chunks):
        buffer.add(LARGE, position, chunk)
    return buffer


def test_each_part_is_put_together_and_has_the_whole_limit():
    buffer = ResultBuffer(RESULT.wire.size)
    for _ in range(2):
        taken = fill(buffer, CHUNKS).take(RESULT.wire)
        assert all(np.array_equal(taken.array(name), RESULT.array(name)) for name in RESULT.blobs)


@pytest.mark.parametrize("chunks", [[], CHUNKS[:1], CHUNKS[::-1], [*CHUNKS, b"more"]])
def test_chunks_that_are_not_the_array_give_no_result(chunks):
    assert fill(ResultBuffer(None), chunks).take(RESULT.wire) is None


def test_an_inline_array_must_match_its_hash_too():
    ref = Blob(b"right").ref
    assert ResultBuffer(9).take(WirePayload(b"", {"a": ref}, {ref.sha256: b"wrong"})) is None


def test_a_chunk_that_comes_twice_is_dropped_and_does_no_harm():
    buffer = fill(ResultBuffer(None), CHUNKS)
    with pytest.raises(MalformedError, match="out of order"):
        buffer.add(LARGE, 1, CHUNKS[1])
    assert buffer.take(RESULT.wire)


def test_a_pool_can_store_only_so_many_bytes_and_arrays():
    with pytest.raises(MalformedError, match="larger"):
        fill(ResultBuffer(CHUNK_BYTES), CHUNKS)
    buffer = ResultBuffer(None)
    for number in range(MAX_BLOBS + 1):
        buffer.add(str(number), 0, b"x")
    with pytest.raises(MalformedError, match="larger"):
        buffer.add("one more", 0, b"x")


def test_an_array_with_many_names_is_hashed_once(monkeypatch):
    contents, hashed, sha256 = bytes(1000), [], hashlib.sha256
    ref = Blob(contents).ref
    monkeypatch.setattr(hashlib, "sha256", lambda data=b"": hashed.append(data) or sha256(data))
    names = {str(number): ref for number in range(100)}
    assert ResultBuffer(None).take(WirePayload(b"", names, {ref.sha256: contents}))
    assert hashed == [contents]
