"""The gateway's temporary files, which hold users' rows and must not outlast it for long."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vericlust_common.protocol import keyspace
from vericlust_common.storage.cache import locked

MEMORY = Path("/dev/shm")
_PREFIX = "vericlust-gateway-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder for this process. Those that killed gateways left in `parent` are deleted."""
    for abandoned in parent.glob(_PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError):
            if abandoned.lstat().st_uid == os.geteuid():
                with locked(abandoned, wait=False):
                    shutil.rmtree(abandoned)
    # It gets its name once it is locked, or a gateway that starts beside this one could delete it.
    with locked(unnamed := Path(tempfile.mkdtemp(dir=parent))):
        folder = unnamed.rename(parent / f"{_PREFIX}{keyspace.new_id()}")
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_files_in_scratch() -> Iterator[None]:
    """Put all of this process's temporary files, the reader's too, in a scratch folder."""
    previous = tempfile.gettempdir()
    with scratch_folder(Path(previous)) as folder:
        tempfile.tempdir = str(folder)
        try:
            yield
        finally:
            tempfile.tempdir = previous
