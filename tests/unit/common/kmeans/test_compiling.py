import os
import subprocess
import sys

EVERY_KERNEL = """
import hashlib, sys
import numpy as np
from vericlust_common.kmeans import lloyd, seeding, statistics
from vericlust_verifier import fixed_point

digest = hashlib.sha256()
for shape, k in ((3000, 3), 90), ((500, 261), 7), ((500, 131), 23):
    rows = np.random.default_rng(0).normal(size=shape)
    start = seeding.choose_start(rows, k, 0)
    for kernel in lloyd.KERNELS:
        run = lloyd.fit(rows, start, kernel=kernel, max_iter=6)
        digest.update(run.labels.tobytes() + run.centers.tobytes())
    means = statistics.cluster_means(rows, run.labels, k)
    for way in "triangle", "brute":
        found = fixed_point.find_misplaced(rows, run.labels, means, method=way)
        digest.update(found.rows.tobytes())
    statistics.inertia(rows, run.labels, run.centers)
print(digest.hexdigest(), "scipy.linalg" in sys.modules)
"""


def run_every_kernel(**environment):
    command = [sys.executable, "-c", EVERY_KERNEL]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_cached_kernels_give_the_same_result_without_loading_the_compiler():
    digest, _ = run_every_kernel()
    assert run_every_kernel() == [digest, "False"]


def test_a_processor_with_narrow_registers_gives_the_same_bits():
    assert run_every_kernel(NUMBA_CPU_NAME="generic")[0] == run_every_kernel()[0]
