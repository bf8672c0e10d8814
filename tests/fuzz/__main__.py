"""Coverage-guided fuzzing of one parser: `python -m tests.fuzz TARGET SECONDS`, or `make fuzz`.

A target is a module with `seeds()`, a list of valid inputs, and `parse(data, folder)`, which may
write files into `folder`. Its `TOKENS` are spliced into inputs. Any error but a VericlustError is a
finding, and so is a hang. Findings and the corpus go to build/fuzz/. To replay a finding, give its
path after SECONDS.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import atheris

HANG_SECONDS = 20
PACKAGES = ["vericlust", "vericlust_common", "vericlust_owner", "tomllib"]
# numba cannot compile instrumented bytecode.
COMPILED = [
    f"vericlust_common.kmeans.kernels.{path.stem}"
    for path in Path("common/vericlust_common/kmeans/kernels").glob("*.py")
]


def main(name: str, seconds: str, *findings: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"  # Inputs are tiny.
    folder = Path("build/fuzz", name)
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=PACKAGES, exclude=COMPILED):
        from vericlust_common.errors import VericlustError

        target = import_module(f"tests.fuzz.{name}")
        for number, seed in enumerate(target.seeds()):
            target.parse(seed, folder)  # Many modules are imported only on first use.
            (corpus / f"seed-{number}").write_bytes(seed)

    def parse(data: bytes) -> None:
        with suppress(VericlustError):
            target.parse(data, folder)

    escaped = ("".join(f"\\x{byte:02x}" for byte in token) for token in target.TOKENS)
    (folder / "tokens").write_text("".join(f'"{token}"\n' for token in escaped))
    options = [
        f"-dict={folder}/tokens",
        f"-max_total_time={seconds}",
        f"-timeout={HANG_SECONDS}",
        f"-artifact_prefix={folder}/",
        "-max_len=8192",
        "-verbosity=0",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *options, *(findings or [str(corpus)])], parse)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
