"""The command line's start-up, from the shell's point of view."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import blobs
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show

_VERICLUST = str(Path(sys.executable).with_name("vericlust"))


def measure(data: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        np.savetxt(path, blobs(300, 3).rows, delimiter=",", header="x,y,z", comments="")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "numba"))}

        def seconds(*command: str, runs: int = 7) -> float:
            run = partial(subprocess.run, check=True, capture_output=True, env=environment)
            return best_seconds(lambda: run(command, cwd=folder), runs)

        job = _VERICLUST, "kmeans", path.name, "-k", "3"
        bare, cold = seconds(sys.executable, "-c", "import numpy"), seconds(*job, runs=1)
        for case, ours, target in [
            ("`vericlust --help`", seconds(_VERICLUST, "--help"), 3),
            ("a 300-row CSV job", seconds(*job), 10),
            ("the same with `--out` and its report", seconds(*job, "--out", "results"), None),
            ("the first job after installing, which compiles", cold, None),
        ]:
            yield Row(
                measure='Time over `python -c "import numpy"`',
                case=case,
                figure=ours / bare,
                target=target,
                bound="at most",
                detail=f"{show(ours)}; {show(bare)}",
            )
