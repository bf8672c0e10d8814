import sys
import time

import numpy as np
import psutil

ROWS, COLUMNS = 1_000_000, 50


def private_bytes(process):
    """Pages of a mapped file are the system's cache, which it can take back."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def test_neither_client_nor_owner_loads_an_npy_whole(honest_deployment, tmp_path):
    stack, _ = honest_deployment
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float64, (ROWS, COLUMNS))
    rows[:, :2] = np.random.default_rng(0).random((ROWS, 2))
    rows[::2, 0] += 10
    rows.flush()
    where = ["--deployment", stack.layout.root, "--out", tmp_path / "out"]
    client = psutil.Popen(
        [sys.executable, "-m", "vericlust", "kmeans", tmp_path / "rows.npy", "-k", "2", *where]
    )
    owner = psutil.Process(stack.services["owner"].process.pid)
    peak = 0
    while client.poll() is None:
        peak = max(peak, private_bytes(client), private_bytes(owner))
        time.sleep(0.01)
    assert client.returncode == 0
    assert 0 < peak < 0.75 * rows.nbytes
