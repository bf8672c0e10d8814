"""Replaces the files of a folder that `--out` names, all at once or not at all."""

import os
import signal
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vericlust.reading.parts import split_member
from vericlust_common.errors import InputError, UnfinishedError


def require_replaceable(folder: Path, names: Iterable[str], inputs: Iterable[str | None]) -> None:
    """Raise InputError unless these files can be written, and none is an input."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"--out: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out: {existing} is not writable")
    precious = {Path(split_member(path).path).resolve() for path in inputs if path}
    for data in precious & {folder.resolve(), *folder.resolve().parents}:
        raise InputError(f"--out is inside {data}, whose files are the data; name another folder")
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"--out: {target} is a folder")
        if target.resolve() in precious:
            raise InputError(f"--out would overwrite the input {target}; name another folder")


@contextmanager
def replacing(folder: Path, stale: Sequence[str], last: str) -> Iterator[Path]:
    """Yield a folder to write in, and then move its files to `folder`. Raises UnfinishedError.

    The `stale` files are removed. The old `last` goes first and the new one comes last, so that
    even after a crash it lies only beside its own files.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".vericlust-") as name:
            yield Path(name)
            _move_files(Path(name), folder, stale, last)
    except OSError as error:
        raise UnfinishedError(f"could not write to {folder}: {error.strerror or error}") from error


def _move_files(staging: Path, folder: Path, stale: Sequence[str], last: str) -> None:
    written = sorted(staging.iterdir(), key=lambda path: path.name == last)
    for path in written:
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        for name in (last, *(name for name in stale if not (staging / name).exists())):
            (folder / name).unlink(missing_ok=True)
        for path in written:
            path.replace(folder / path.name)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)
