"""A Redis of a new deployment, and a slow link to it."""

import queue
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

from redis import RedisError

from tests.integration.support import eventually
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack


@contextmanager
def running_redis(folder, *lines, **blueprint):
    """Yields the stack, and a client that may do anything. `lines` are added to redis.conf."""
    layout = create_deployment(folder, Blueprint(pools=["a"], port=any_free_port(), **blueprint))
    with (layout.redis / "redis.conf").open("a") as configuration:
        configuration.write("\n".join([*lines, "user admin on >admin ~* +@all\n"]))
    with Stack(folder) as stack, closing(stack.credential.redis.connect("admin", "admin")) as admin:
        stack.start_redis()
        eventually(lambda: answers(admin))
        yield stack, admin


def answers(redis):
    with suppress(RedisError):
        return redis.ping()


class SlowLink:
    """A loopback proxy that passes `rate` bytes a second each way, and none while `rate` is 0.

    As a `tunnel`, it takes all that it is sent at once, so that the sender sees no progress.
    """

    def __init__(self, port, rate, tunnel=True):
        self.rate = rate
        self._port, self._tunnel = port, tunnel
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._closed = threading.Event()
        self.address = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        self._spawn(self._accept)
        return self

    def __exit__(self, *_):
        self._closed.set()
        for each in self._sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _spawn(self, function, *arguments):
        def run():
            with suppress(OSError):
                function(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            far = socket.create_connection(("127.0.0.1", self._port))
            self._sockets += [near, far]
            for source, target in ((near, far), (far, near)):
                held = queue.Queue(0 if self._tunnel else 1)
                self._spawn(self._take, source, held)
                self._spawn(self._give, held, target)

    def _take(self, source, held):
        try:
            while data := source.recv(2**14):
                held.put(data)
        finally:
            held.put(b"")

    def _give(self, held, target):
        while data := held.get():
            if not self.rate:
                self._closed.wait()
                return
            time.sleep(len(data) / self.rate)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
