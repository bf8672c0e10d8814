"""Celery's settings. It carries tasks outward only, and never retries: the ledger does.

A trusted process must not consume Celery messages that a pool could write, because their
`callbacks`, `chain` and `timelimit` fields let the sender steer the consumer.
"""

import os
from urllib.parse import quote

import msgspec
from celery import Celery
from kombu import Exchange, Queue

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.redis_connection import SOCKET_TIMEOUT
from vericlust_common.runtime.celery_adapter import tasks, transport
from vericlust_common.runtime.settings import RuntimeSettings


def celery_app(settings: RuntimeSettings) -> Celery:
    credential, endpoint = settings.credential, settings.credential.redis
    queue = keyspace.queue(credential.namespace)
    host, port = endpoint.host_and_port()
    location = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    user, password = quote(credential.user, safe=""), quote(credential.password, safe="")
    url = f"redis://{user}:{password}@{location}"
    app = Celery("vericlust", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=url,
        broker_transport=f"{transport.__name__}:Transport",
        broker_use_ssl=endpoint.tls_options() or False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            "priority_steps": [0],  # One key for each queue.
            "ack_emulation": False,  # No shared "unacked" keys, and no redelivery.
            # A connection that has gone silent is replaced this long after a poll is due back.
            "health_check_interval": 4,
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
        },
        # The nameless exchange needs no declaring, so Celery writes no binding keys.
        task_queues=[
            Queue(each, Exchange(""), routing_key=each, no_declare=True)
            for each in (queue, keyspace.queue(credential.namespace, settings.name))
        ],
        task_default_queue=queue,
        include=[tasks.__name__],
        runtime_settings=msgspec.msgpack.encode(settings),
        runtime_pid=os.getpid(),
        accept_content=["msgpack"],
        task_ignore_result=True,
        task_create_missing_queues=False,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,  # A busy worker holds no task that another could run.
        worker_enable_remote_control=False,
        worker_pool_start_method="spawn",  # A fork after OpenMP has started hangs or aborts.
        worker_proc_alive_timeout=120,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app
