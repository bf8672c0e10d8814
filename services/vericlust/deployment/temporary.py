"""A deployment on this machine that lasts for one `with` block."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vericlust.client import Client
from vericlust.deployment.creation import Blueprint, any_free_port, create_deployment
from vericlust.deployment.stack import Stack, ending_on_signals


@contextmanager
def temporary_stack(pools: list[str]) -> Iterator[tuple[Stack, Client]]:
    """Start Redis, an owner and a verifier. The caller starts the workers, and waits for all."""
    with ending_on_signals(), tempfile.TemporaryDirectory(prefix="vericlust-") as folder:
        create_deployment(Path(folder), Blueprint(pools=pools, port=any_free_port()))
        with Stack(Path(folder)) as stack, Client(folder) as client:
            stack.start_redis()
            stack.start_owner()
            stack.start_verifier("--slots", "1")
            yield stack, client
