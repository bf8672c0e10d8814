import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol import signing
from vericlust_common.protocol.client_messages import Fetch, Request
from vericlust_common.protocol.credentials import Credential, Endpoint, owner_channel
from vericlust_common.protocol.messages import RuntimeMessage, TaskFailure, WorkerLeaving
from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob, BlobRef, decode
from vericlust_common.protocol.receipts import PublicKeys

OWNER_KEY = signing.new_key()
MESSAGE = WorkerLeaving(worker="w")


def both_ends(role, name, signing_key=b""):
    keys = PublicKeys(signing.public_key(OWNER_KEY), b"")
    credential = Credential.issue(role, name, Endpoint(address=""), keys, signing_key)
    return credential.channel(), owner_channel(OWNER_KEY, credential.party())


@given(st.data())
def test_no_changed_byte_yields_another_message(data):
    pool, owner = both_ends("pool", "a")
    packed = bytearray(pool.pack(MESSAGE))
    assert owner.unpack(bytes(packed), RuntimeMessage) == MESSAGE
    packed[data.draw(st.integers(0, len(packed) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(MalformedError):
        owner.unpack(bytes(packed), RuntimeMessage)


@given(st.binary())
def test_any_bytes_give_the_one_error(data):
    with pytest.raises(MalformedError):
        both_ends("pool", "a")[1].unpack(data, RuntimeMessage)


def test_deep_nesting_gives_the_one_error():
    nested = b"\x81\xa1x" + b"\x91" * 500_000 + b"\x00"
    with pytest.raises(MalformedError):
        both_ends("pool", "a")[1].unpack(nested, RuntimeMessage)


def test_a_message_cannot_move_to_another_login_even_under_the_same_key():
    key = signing.new_key()
    (pool_a, _), (_, owner_of_b) = both_ends("pool", "a", key), both_ends("pool", "b", key)
    with pytest.raises(MalformedError, match="signature"):
        owner_of_b.unpack(pool_a.pack(MESSAGE), RuntimeMessage)


def test_a_pool_cannot_send_what_only_clients_may():
    pool, owner = both_ends("pool", "a")
    with pytest.raises(MalformedError):
        owner.unpack(pool.pack(Request(id="0" * 16, sent=0, body=Fetch(job="x"))), RuntimeMessage)


def test_trusted_channels_are_sealed():
    failure = TaskFailure(lease="0" * 16, worker="w", error="a private word")
    assert b"private" in both_ends("pool", "a")[0].pack(failure)
    verifier, owner = both_ends("verifier", "verifier")
    assert b"private" not in verifier.pack(failure)
    assert owner.unpack(verifier.pack(failure), RuntimeMessage) == failure


def test_a_later_wire_format_is_named():
    pool, owner = both_ends("pool", "a")
    envelope = msgpack.unpackb(pool.pack(MESSAGE)) | {"format": 2}
    with pytest.raises(MalformedError, match="format 2"):
        owner.unpack(msgpack.packb(envelope), RuntimeMessage)


@pytest.mark.parametrize("name", ["", "a b", "a:b", "a*", "a) (~*", "a\n", "../a", "x" * 81])
def test_a_name_cannot_reach_into_keys_or_access_rules(name):
    with pytest.raises(InputError, match="cannot be a name"):
        both_ends("pool", name)


@given(arrays(st.sampled_from(["float32", "int64", "uint8"]), array_shapes(min_side=0)))
def test_a_hash_depends_on_the_values_and_not_on_their_layout(array):
    assert Blob(np.asfortranarray(array)).ref == Blob(array).ref
    assert b"".join(Blob(np.asfortranarray(array)).chunks()) == array.tobytes()


def test_every_chunk_but_the_last_is_full():
    array = np.asfortranarray(np.arange(600_003.0).reshape(-1, 3))
    sizes = [len(chunk) for chunk in Blob(array).chunks()]
    assert sizes == [CHUNK_BYTES, CHUNK_BYTES, array.nbytes - 2 * CHUNK_BYTES]


@pytest.mark.parametrize("change", [{"dtype": "object"}, {"shape": [0, 2**40, 2**40]}])
def test_a_blob_cannot_describe_what_numpy_would_choke_on(change):
    fields = {"sha256": "0" * 64, "dtype": "uint8", "shape": [1]} | change
    with pytest.raises(MalformedError):
        decode(msgpack.packb(fields), BlobRef)
