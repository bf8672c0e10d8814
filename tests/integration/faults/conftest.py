import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from redis import ConnectionError as RedisConnectionError

from tests.integration.support import eventually
from vericlust.deployment.creation import LOOPBACK, Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Service, Stack
from vericlust.deployment.watchdog import Watchdog


@pytest.fixture(scope="session")
def redis_only(tmp_path_factory):
    """A context manager for a Stack in which only Redis runs. It takes a Blueprint's fields."""

    @contextmanager
    def start(pools=("a",), **blueprint):
        folder = tmp_path_factory.mktemp("deployment")
        create_deployment(folder, Blueprint(pools=pools, port=any_free_port(), **blueprint))
        with Stack(folder) as stack, stack.credential.connect() as redis:
            stack.start_redis()
            eventually(lambda: answers(redis))
            yield stack

    return start


def answers(redis):
    with suppress(RedisConnectionError):
        return redis.ping()
    return False


@pytest.fixture
def start_command(tmp_path):
    """Starts `vericlust ARGUMENTS` as a Service, and kills it after the test."""
    started, watchdog = [], Watchdog()

    def start(*arguments):
        command = [sys.executable, "-P", "-m", "vericlust", *map(str, arguments)]
        started.append(
            Service(command, tmp_path, tmp_path / f"command-{len(started)}.log", watchdog)
        )
        started[-1].start()
        return started[-1]

    yield start
    for service in started:
        service.kill()
    watchdog.close()


@pytest.fixture
def slow_uplink(monkeypatch):
    """A context manager for a SlowUplink, which processes started inside it use until the end."""
    with ExitStack() as links:

        @contextmanager
        def through(stack, bytes_per_second):
            link = SlowUplink(stack.credential.redis.host_and_port(), bytes_per_second)
            links.callback(link.close)
            with monkeypatch.context() as patch:
                patch.setenv("VERICLUST_REDIS", link.address)
                yield link

        yield through


class SlowUplink:
    """A loopback proxy to Redis. All connections share one rate upwards; replies are not slowed."""

    def __init__(self, redis_address, bytes_per_second):
        self.uploaded = 0
        self._redis_address = redis_address
        self._rate = bytes_per_second
        self._wire = threading.Lock()
        self._closed = False
        self._listener = socket.create_server((LOOPBACK, 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        self._listener.settimeout(0.2)
        self.address = f"redis://{LOOPBACK}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._closed = True

    def _accept(self):
        with self._listener:
            while not self._closed:
                with suppress(TimeoutError):
                    party, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=[party], daemon=True).start()

    def _serve(self, party):
        with party, suppress(OSError), socket.create_connection(self._redis_address) as redis:
            for end in (party, redis):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=[redis, party], daemon=True).start()
            while not self._closed and (data := party.recv(2**14)):
                with self._wire:
                    self.uploaded += len(data)
                    done = time.monotonic() + len(data) / self._rate
                    redis.sendall(data)
                    time.sleep(max(0, done - time.monotonic()))
                time.sleep(0.0001)  # Lets another connection have the wire.
            redis.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _pass_replies(redis, party):
        with suppress(OSError):
            while data := redis.recv(2**16):
                party.sendall(data)
            party.shutdown(socket.SHUT_RDWR)
