import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from vericlust_owner.ledger import Ledger


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger.sqlite")) as opened:
        yield opened


@pytest.fixture
def disk(tmp_path):
    """A file system of 48 MiB."""
    if sys.platform != "linux" or not shutil.which("mount"):
        pytest.skip("a small disk needs Linux's tmpfs")
    (folder := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a small tmpfs: {done.stderr.strip()}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
