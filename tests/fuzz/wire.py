"""What parties send each other. An input's first byte chooses the parser for the rest.

Message bodies are signed and sealed after they are changed, as a party with a credential could.
"""

from functools import partial

import msgspec
import numpy as np

from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol import client_messages, messages, result_chunks, signing
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.payloads import Payload, decode
from vericlust_owner import kmeans
from vericlust_owner.broker.result_buffer import ResultBuffer

ID = "0" * 16
KEY = bytes(range(32))
ROWS = np.arange(8.0).reshape(4, 2)
LABELS = np.zeros(2**15, np.int32)
LARGE_RESULT = Payload.of(None, labels=LABELS)
_STRETCH = LABELS.nbytes // 8  # An input is too short for an array that travels in chunks.
TOKENS = [
    msgspec.msgpack.encode(value)
    for value in [None, [], {}, 0, -1, 2**40, 2**64 - 1, 5e-324, 1e308, np.inf, np.nan]
]


def _channel(*, at_owner, sealed):
    return SignedChannel(
        login="party",
        at_owner=at_owner,
        signing_key=KEY,
        peer_key=signing.public_key(KEY),
        seal_key=KEY if sealed else None,
    )


def _message(expected, body, *, to_owner, sealed):
    packed = _channel(at_owner=not to_owner, sealed=sealed).pack(msgspec.Raw(body))
    _channel(at_owner=to_owner, sealed=sealed).unpack(packed, expected)


def _envelope(data):
    _channel(at_owner=True, sealed=True).unpack(data, client_messages.Request)


def _payload(data):
    described = decode(data, messages.WirePayload)
    if payload := ResultBuffer(limit=0).take(described):
        assert payload.manifest.sha256 == described.sha256


def _result_chunks(data):
    """Outbox entries for one lease, split where a mark begins, then the result they lead to."""
    buffer = ResultBuffer(limit=LARGE_RESULT.wire.size)
    for entry in data.split(result_chunks.MARK)[1:] or [data]:
        address, chunk = result_chunks.unpack_chunk(result_chunks.MARK + entry)
        assert result_chunks.pack_chunk(address, chunk)[1:] == entry
        buffer.add(address.sha256, address.position, bytes(chunk) * _STRETCH)
    if payload := buffer.take(LARGE_RESULT.wire):
        assert np.array_equal(payload.array("labels", "int32"), LABELS)


def _kmeans_spec(params):
    kmeans.admit(Payload(params, Payload.of(None, rows=ROWS, start=ROWS[:2]).blobs))


def _meanshift_spec(params):
    Payload(params).params_as(MeanShiftSpec).validate()


def _examples():
    """Each parser, with valid inputs."""
    payload = Payload.of(KMeansSpec(k=2), rows=ROWS).wire
    task = messages.TaskMessage(
        lease=ID, job=ID, attempt=1, pool="p", kind="kmeans", payload=payload
    )
    sender, sha256 = {"lease": ID, "worker": "w"}, LARGE_RESULT.blobs["labels"].ref.sha256
    from_runtime = [
        messages.Presence(worker="w", slots=2, kinds=["kmeans"]),
        messages.WorkerLeaving(worker="w"),
        messages.Heartbeat(**sender, count=1),
        messages.BlobRequest(**sender, id=ID, sha256=sha256, first_chunk=1),
        messages.TaskFailure(**sender, error="no memory"),
        messages.TaskResult(**sender, payload=payload, seconds=0.5),
        messages.TaskResult(**sender, payload=LARGE_RESULT.wire, seconds=0.5, part=1, final=False),
    ]
    chunks = b"".join(
        result_chunks.pack_chunk(result_chunks.ChunkAddress(ID, sha256, position), bytes(4))
        for position in range(2)
    )
    bodies = [
        client_messages.Submit(request=payload, attachment=payload),
        client_messages.WatchJob(job=ID, after=3, wait=0.5),
        client_messages.ListJobs(before=ID),
        client_messages.Prune(older_than=0.5),
    ]
    requests = [client_messages.Request(id=ID, sent=1.5, body=body) for body in bodies]
    replies = [
        client_messages.JobUpdate(),
        client_messages.FetchedResult(receipt=b"{}", result=payload, attachment=None),
        client_messages.Refusal(cause="input", message="no"),
    ]
    responses = [client_messages.Response(id=ID, body=body) for body in replies]
    specs = [
        KMeansSpec(k=2, check="sample", alpha=0.9, beta=0.5),
        KMeansSpec(k=2, check="steps", max_iter=5),
        KMeansSpec(k=2, check="replay", algorithm="kmedians"),
        KMeansSpec(k=2, check="traps", budget=2.0, hourly_price=1.0, iterations_per_hour=3.0),
    ]
    envelope = _channel(at_owner=False, sealed=True).pack(requests[0])
    return [
        *(
            (partial(_message, expected, to_owner=to_owner, sealed=sealed), examples)
            for expected, to_owner, sealed, examples in [
                (messages.RuntimeMessage, True, False, from_runtime),
                (messages.RuntimeMessage, True, True, from_runtime),
                (messages.TaskMessage, False, False, [task]),
                (messages.TaskMessage, False, True, [task]),
                (client_messages.Request, True, True, requests),
                (client_messages.Response, False, True, responses),
            ]
        ),
        (_envelope, [msgspec.Raw(envelope)]),
        (_result_chunks, [msgspec.Raw(chunks)]),
        (_payload, [payload]),
        (_kmeans_spec, specs),
        (_meanshift_spec, [MeanShiftSpec(bandwidth=0.5, components=2, clusters=3)]),
    ]


EXAMPLES = _examples()


def seeds():
    return [
        bytes([at]) + msgspec.msgpack.encode(example)
        for at, (_, examples) in enumerate(EXAMPLES)
        for example in examples
    ]


def parse(data, folder):
    EXAMPLES[sum(data[:1]) % len(EXAMPLES)][0](data[1:])
