"""Records the bytes that cross Redis, and searches them for secrets."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from vericlust_common.meanshift.packing import pack
from vericlust_common.protocol.credentials import ADDRESS_VARIABLE


@contextmanager
def recording_proxy(port, *, replies=False):
    """Yields its address and a list with what each connection sent or, with `replies`, got."""
    streams = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as redis:
                streams.append(sent := bytearray())
                routes = {self.request: redis, redis: self.request}
                while data := (source := select.select(routes, [], [])[0][0]).recv(2**20):
                    if (source is self.request) != replies:
                        sent += data
                    routes[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}", streams
        finally:
            server.shutdown()


def start_recorded(stack, patch, address, spies):
    """Start the services behind the proxy at `address`, with the folder `spies` on their path."""
    stack.start_redis()
    patch.setenv(ADDRESS_VARIABLE, address)
    patch.setenv("PYTHONPATH", str(spies), prepend=":")
    stack.start_owner()
    stack.start_verifier("--slots", "1")
    stack.start_worker("a", "--slots", "1")
    stack.wait_until_ready()


def holds(traffic, secret):
    """As it is, or at any alignment in base64, in which Celery's messages travel."""
    encoded = (base64.b64encode(secret[skip:][: (len(secret) - 2) // 3 * 3]) for skip in range(3))
    return any(form in traffic for form in (secret, *encoded))


def readable(traffic, table):
    """Whether the first values show as an array of either precision, in msgpack, or as text."""
    row = table.ravel()[:2]
    forms = [row.astype(dtype).tobytes()[:8] for dtype in ("<f8", "<f4", ">f8")]
    forms += [text.encode()[:12] for text in [str(row[0])] if len(text) >= 12]
    return any(holds(traffic, form) for form in forms)


def holds_key(traffic, key):
    """As SEAL writes it, or packed as keys and ciphertexts travel."""
    return any(
        holds(traffic, form[len(form) // 2 :][:32]) for form in (key, bytes(pack(key).lanes))
    )
