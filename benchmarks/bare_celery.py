"""The yardstick for tiny jobs: a no-op that crosses two Celery queues, on Celery's defaults."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from celery import Celery
from redis import Redis

from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import find_redis_server

_PORT = int(os.environ.setdefault("BARE_CELERY_PORT", str(any_free_port())))
app = Celery(broker=f"redis://127.0.0.1:{_PORT}")
app.conf.update(task_serializer="msgpack", accept_content=["msgpack"], task_ignore_result=True)
_redis = Redis("127.0.0.1", _PORT)


@app.task(name="first")
def first() -> None:
    second.apply_async(queue="second")


@app.task(name="second")
def second() -> None:
    _redis.lpush("done", 1)


def jobs_per_second(count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        first.apply_async(queue="first")
    while _redis.llen("done") < count:
        if time.perf_counter() - started > 300:
            raise TimeoutError("the bare Celery workers did not finish")
        time.sleep(0.01)
    _redis.delete("done")
    return count / (time.perf_counter() - started)


@contextmanager
def running(slots: int) -> Iterator[None]:
    worker = [sys.executable, "-m", "celery", "--quiet", "--app", __name__, "worker"]
    commands = [
        [str(find_redis_server()), "--bind", "127.0.0.1", "--port", str(_PORT), "--save", ""],
        *([*worker, "-c", str(slots), "-Q", queue, "-n", queue] for queue in ("first", "second")),
    ]
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)
            time.sleep(0.5)
        jobs_per_second(50)
        yield
