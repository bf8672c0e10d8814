import os
import subprocess
import sys

import pytest

from vericlust_common.kmeans.kernels.codegen import processor_flags

EVERY_KERNEL = """
import hashlib, sys
import numpy as np
from vericlust_common.kmeans import lloyd, points, seeding, statistics
from vericlust_verifier import fixed_point

digest = hashlib.sha256()
for shape, k in ((3000, 3), 90), ((500, 261), 7), ((500, 131), 23), ((2000, 90), 600):
    rows = np.random.default_rng(0).normal(size=shape)
    start = seeding.choose_start(rows, k, 0)
    for kernel in lloyd.KERNELS:
        run = lloyd.fit(rows, start, kernel=kernel, max_iter=6)
        digest.update(run.labels.tobytes() + run.centers.tobytes())
    halves = rows.astype(np.float16), start.astype(np.float16)
    unit = [points.as_points(each, "cosine").astype(float) for each in halves]
    digest.update(lloyd.fit(*unit, metric="cosine", max_iter=2).centers.tobytes())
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


PROCESSORS = {"with narrow registers": {"NUMBA_CPU_NAME": "generic"}}
if "+avx2" in processor_flags():
    PROCESSORS["with AVX2"] = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


@pytest.mark.parametrize("processor", PROCESSORS)
def test_another_processor_gives_the_same_bits(processor):
    assert run_every_kernel(**PROCESSORS[processor])[0] == run_every_kernel()[0]
