"""A deployment with its gateway, and a receiver of webhooks."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np

from tests.integration.support import running_stack
from vericlust import Client
from vericlust.deployment.creation import any_free_port
from vericlust.deployment.stack import Stack

_VALUES = np.random.default_rng(0).random((90, 2)) + np.arange(90)[:, None] % 3 * 5
CUSTOMERS = "customer,balance,visits,city\n" + "".join(
    f"C{row},{balance:.3f},{visits:.3f},Oslo\n" for row, (balance, visits) in enumerate(_VALUES)
)


@dataclass
class Served:
    stack: Stack
    client: Client
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def http(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(
            base_url=f"{self.url}/v1", headers=headers, timeout=120, trust_env=False
        )

    def login(self, name, **options):
        """An HTTP client for a new submitter."""
        self.client.add_submitter(name, self.stack.layout.root / f"{name}.toml", **options)
        return self.http(self.client.add_token(name).secret)


@contextmanager
def running_gateway(folder, pools, *options):
    with running_stack(folder, pools) as (stack, client):
        stack.start_gateway(port := any_free_port(), *options)
        yield Served(stack, client, port)


def submit(http, content=CUSTOMERS, headers=None, **options):
    response = http.post(
        "/jobs/kmeans", params={"k": 3, **options}, content=content, headers=headers
    )
    assert response.status_code == 202, response.text
    return response.json()["job"]


@contextmanager
def receiving(port, answer=lambda: 204):
    """Yields the list of the (body, headers) that arrive. `answer` gives each one's status."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(answer())
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield posts
        finally:
            server.shutdown()
