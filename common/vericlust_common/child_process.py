"""Runs a function in a fresh Python process, which returns all its memory when it ends.

Both ends are ours and trust each other, so they exchange pickles.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

from vericlust_common.errors import UnfinishedError, VericlustError


class Pipe:
    """One end of the connection between a child process and its parent."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, value: object) -> None:
        pickle.dump(value, self._outgoing, pickle.HIGHEST_PROTOCOL)
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.load(self._incoming)


class ChildProcess:
    """Calls `serve(pipe)` in a new process. `serve` must be importable by its name."""

    def __init__(
        self,
        serve: Callable[[Pipe], None],
        *,
        environment: Mapping[str, str] | None = None,
        quiet: bool = False,
    ) -> None:
        """`environment` is added to this process's own. `quiet` discards what the child prints."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env={**os.environ, **(environment or {})},
        )
        assert self._process.stdout
        assert self._process.stdin
        self._pipe = Pipe(self._process.stdout, self._process.stdin)
        self.send(serve)

    def send(self, value: object) -> None:
        """If the child has died, the next `receive` says so."""
        with suppress(BrokenPipeError):
            self._pipe.send(value)

    def receive(self) -> Any:
        """Raises the VericlustError that ended `serve`, or UnfinishedError if the child died."""
        try:
            value = self._pipe.receive()
        except (EOFError, pickle.UnpicklingError) as error:
            status = self._process.wait()
            raise UnfinishedError(f"the job's process died with status {status}") from error
        if isinstance(value, VericlustError):
            raise value
        return value

    def kill(self) -> None:
        """End the child. Safe from any thread, also while another waits in `receive`."""
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self.kill()


def _serve_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # An orphan ends when it next sends.
    pipe = Pipe(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    try:
        with suppress(EOFError):
            pipe.receive()(pipe)
    except VericlustError as error:
        pipe.send(error)


if __name__ == "__main__":
    _serve_parent()
