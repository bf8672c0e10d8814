"""How a running service or client takes up the credential that a rotation gave it."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import InputError
from vericlust_common.protocol.credentials import Credential, OwnerCredential, read_toml

C = TypeVar("C", Credential, OwnerCredential)
_WATCH_SECONDS = 0.5


def successor_in(path: Path, current: C) -> C | None:
    """The credential in `path`, if it is a later one of the same login in the same deployment."""
    try:
        found = read_toml(path, type(current), "a credential")
    except InputError:  # It may be half copied.
        return None
    same = (found.keyring.identity, found.login) == (current.keyring.identity, current.login)
    return found if same and found.revision > current.revision else None


def working_successor_in(path: Path, current: C) -> C | None:
    """The successor, once Redis accepts it. So a file can be handed out ahead of its time."""
    found = successor_in(path, current)
    return found if found and is_accepted(found) else None


def is_accepted(credential: Credential | OwnerCredential) -> bool:
    try:
        with credential.connect() as redis:
            return bool(redis.ping())
    except (RedisError, InputError):
        return False


def watch(path: Path, credential: C, on_successor: Callable[[C], object]) -> None:
    """Call `on_successor`, on another thread, with each working successor that `path` gets."""

    def run(current: C) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            if found := working_successor_in(path, current):
                on_successor(current := found)

    threading.Thread(target=run, args=[credential], daemon=True).start()


def restart() -> NoReturn:
    """Run this process's command again in its place, so that its supervisor sees no failure."""
    logs.info("credential.rotated")
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
