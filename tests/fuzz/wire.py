"""What parties send each other. An input's first byte chooses the parser for the rest.

Message bodies are signed and sealed after they are changed, as a party with a credential could.
"""

from functools import partial

import msgspec
import numpy as np
from vericlust_common.shipping import Depot, ship

from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol import messages, signing
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.payloads import Payload, decode
from vericlust_common.runtime.celery_adapter.entries import queue_entry, ticket_of
from vericlust_owner import kmeans

ID = "0" * 16
KEY = bytes(range(32))
ROWS = np.arange(8.0).reshape(4, 2)
TOKENS = [
    msgspec.msgpack.encode(value)
    for value in [None, [], {}, 0, -1, 2**40, 2**64 - 1, 5e-324, 1e308, np.inf, np.nan]
]


class EmptyRedis:
    def get(self, key):
        return None


def _link(*, at_owner, sealed):
    return SignedChannel(
        login="party",
        at_owner=at_owner,
        signing_key=KEY,
        peer_key=signing.public_key(KEY),
        seal_key=KEY if sealed else None,
    )


def _message(expected, body, *, to_owner, sealed):
    packed = _link(at_owner=not to_owner, sealed=sealed).pack(msgspec.Raw(body))
    _link(at_owner=to_owner, sealed=sealed).unpack(packed, expected)


def _envelope(data):
    _link(at_owner=True, sealed=True).unpack(data, messages.Request)


def _shipment(data):
    shipment = decode(data, messages.WirePayload)
    if shipment.size <= 2**20:  # A receiver compares the size with its limit before it reads.
        payload = Depot(EmptyRedis(), _link(at_owner=True, sealed=False), "blobs").receive(shipment)
        assert payload.held().manifest.sha256 == shipment.sha256


def _kmeans_spec(params):
    kmeans.admit(Payload(params, Payload.of(None, rows=ROWS, start=ROWS[:2]).blobs))


def _meanshift_spec(params):
    Payload(params).params_as(MeanShiftSpec).validate()


def _examples():
    """Each parser, with valid inputs."""
    shipment = ship(Payload.of(KMeansSpec(k=2), rows=ROWS), print)
    order = messages.Order(ticket=ID, job=ID, attempt=1, pool="p", kind="kmeans", task=shipment)
    sender = {"ticket": ID, "worker": "w"}
    from_station = [
        messages.Presence(worker="w", slots=2, kinds=["kmeans"]),
        messages.Heartbeat(**sender, count=1),
        messages.Failure(**sender, error="no memory"),
        messages.Answer(
            **sender, job=ID, attempt=1, task_sha256=shipment.sha256, result=shipment, seconds=0.5
        ),
    ]
    questions = [
        messages.Submit(request=shipment, attachment=shipment),
        messages.WatchJob(job=ID, after=3, wait=0.5),
        messages.ListJobs(before=ID),
        messages.Prune(older_than=0.5),
    ]
    requests = [messages.Request(id=ID, sent=1.5, body=body) for body in questions]
    replies = [
        messages.JobUpdate(),
        messages.FetchedResult(receipt=b"{}", result=shipment, attachment=None),
        messages.Refusal(cause="input", message="no"),
    ]
    responses = [messages.Response(id=ID, body=body) for body in replies]
    specs = [
        KMeansSpec(k=2, check="sample", alpha=0.9, beta=0.5),
        KMeansSpec(k=2, check="steps", max_iter=5),
        KMeansSpec(k=2, check="replay", algorithm="kmedians"),
        KMeansSpec(k=2, check="traps", budget=2.0, hourly_price=1.0, iterations_per_hour=3.0),
    ]
    envelope = _link(at_owner=False, sealed=True).pack(requests[0])
    return [
        *(
            (partial(_message, expected, to_owner=to_owner, sealed=sealed), examples)
            for expected, to_owner, sealed, examples in [
                (messages.RuntimeMessage, True, False, from_station),
                (messages.RuntimeMessage, True, True, from_station),
                (messages.Order, False, False, [order]),
                (messages.Order, False, True, [order]),
                (messages.Request, True, True, requests),
                (messages.Response, False, True, responses),
            ]
        ),
        (_envelope, [msgspec.Raw(envelope)]),
        (ticket_of, [msgspec.Raw(queue_entry("queue", ID, b"order"))]),
        (_shipment, [shipment]),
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
