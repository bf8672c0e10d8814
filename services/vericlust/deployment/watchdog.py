"""A process that ends a stack's services if the process that started them is killed.

It runs as a script with the standard library alone, so that it starts at once and stays small.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_ROUNDS, _ROUND_SECONDS = 25, 0.2


class Watchdog:
    """Ends the process groups that it watches, once this process is gone or closes it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # It must outlive a signal to our whole group.
        )

    def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Run a command in a process group of its own, and watch that.

        The child names itself before it becomes the command. If this process did so afterwards,
        being killed in between would leave the child running for ever.
        """
        script = '(echo "watch $$" >&0) 2>/dev/null; exec "$@" </dev/null'
        return subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *command],
            stdin=self._process.stdin,
            start_new_session=True,
            **options,
        )

    def forget(self, group: int) -> None:
        """The group has ended, and its number may go to a stranger."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The services can run without it.
            self._process.stdin.write(f"forget {group}\n".encode())

    def close(self) -> None:
        self._process.communicate()


def _serve() -> None:
    groups: set[int] = set()
    for line in sys.stdin:  # The pipe closes however the parent ends.
        verb, group = line.split()
        (groups.add if verb == "watch" else groups.discard)(int(group))
    # SIGTERM comes first, so that workers hand their work back and free their semaphores.
    for number in (signal.SIGCONT, *[signal.SIGTERM] * _ROUNDS, signal.SIGKILL):
        if groups := {group for group in groups if _signal(group, number)}:
            time.sleep(_ROUND_SECONDS)


def _signal(group: int, number: int) -> bool:
    """Say whether the group still exists."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    _serve()
