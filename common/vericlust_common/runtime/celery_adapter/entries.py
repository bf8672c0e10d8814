"""An order as an entry of a Celery queue: message protocol 2, in kombu's Redis envelope.

The owner writes entries itself, because `send_task` costs it more than all else in a small job.
"""

import msgspec

TASK_NAME = "vericlust.order"


class _Headers(msgspec.Struct):
    id: str


class _Entry(msgspec.Struct):
    headers: _Headers


def queue_entry(queue: str, ticket: str, packed_order: bytes) -> bytes:
    return msgspec.json.encode(
        {
            "body": msgspec.msgpack.encode([[packed_order], {}, {}]),  # args, kwargs, workflow
            "content-type": "application/x-msgpack",
            "content-encoding": "binary",
            "headers": {"lang": "py", "task": TASK_NAME, "id": ticket, "argsrepr": "(order)"},
            "properties": {
                "body_encoding": "base64",
                "correlation_id": ticket,
                "delivery_tag": ticket,
                "delivery_info": {"exchange": "", "routing_key": queue},
            },
        }
    )


def ticket_of(entry: bytes) -> str | None:
    try:
        return msgspec.json.decode(entry, type=_Entry).headers.id
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
