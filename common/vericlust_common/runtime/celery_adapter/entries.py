"""A task as an entry of a Celery queue: message protocol 2, in kombu's Redis envelope.

The owner writes entries itself, because `send_task` costs it more than all else in a small job.
"""

import msgspec

TASK_NAME = "vericlust.task"


def queue_entry(queue: str, lease: str, packed_task: bytes) -> bytes:
    return msgspec.json.encode(
        {
            "body": msgspec.msgpack.encode([[packed_task], {}, {}]),  # args, kwargs, workflow
            "content-type": "application/x-msgpack",
            "content-encoding": "binary",
            "headers": {"lang": "py", "task": TASK_NAME, "id": lease, "argsrepr": "(task)"},
            "properties": {
                "body_encoding": "base64",
                "correlation_id": lease,
                "delivery_tag": lease,
                "delivery_info": {"exchange": "", "routing_key": queue},
            },
        }
    )
