"""The gateway's temporary files, which hold users' rows and must not outlast it for long."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vericlust_common.protocol import keyspace
from vericlust_common.storage.cache import locked

_PREFIX = "vericlust-gateway-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Keep this process's temporary files in one folder, and delete those of killed gateways."""
    parent, previous = Path(tempfile.gettempdir()), tempfile.tempdir
    for abandoned in parent.glob(_PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError):
            if abandoned.lstat().st_uid == os.geteuid():
                with locked(abandoned, wait=False):
                    shutil.rmtree(abandoned)
    # It gets its name once it is locked, or a gateway that starts beside this one could delete it.
    with locked(unnamed := Path(tempfile.mkdtemp())):
        folder = unnamed.rename(parent / f"{_PREFIX}{keyspace.new_id()}")
        tempfile.tempdir = str(folder)
        try:
            yield folder
        finally:
            tempfile.tempdir = previous
            shutil.rmtree(folder, ignore_errors=True)
