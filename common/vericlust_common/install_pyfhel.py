"""Build Pyfhel and install it beside this Python. Needs g++, make and Python's headers.

Pyfhel comes only as source. Its wheel is built once for each machine and Python, and cached.
"""

# The Docker build runs this file alone, so it imports only the standard library.
import argparse
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PYFHEL = "pyfhel==3.5.0"

# Pyfhel's own requirements have no upper bounds.
_BUILD_TOOLS = (
    "cmake==4.5.2",
    "Cython==3.3.2",
    "numpy==2.4.6",
    "packaging==26.4",
    "setuptools==84.2.1",
    "toml==0.10.2",
    "wheel==0.48.0",
)

# Pyfhel's setup.py takes the order of its libraries from a set of strings, which Python orders at
# random. If SEAL comes before libAfhel, each extension gets a copy of SEAL, and two copies free the
# same memory at exit. This seed puts libAfhel first.
HASH_SEED = "7"

# SEAL's build clones three optional libraries from GitHub. vericlust uses none of them.
_TOOLCHAIN = "".join(
    f'set({option} OFF CACHE BOOL "" FORCE)\n'
    for option in ("SEAL_BUILD_DEPS", "SEAL_USE_MSGSL", "SEAL_USE_ZLIB", "SEAL_USE_ZSTD")
)

_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_NEEDS = "Pyfhel needs g++, make, Python's headers and its venv module, and a package index."


def wheel_folder() -> Path:
    """Where the wheel is cached. The name is a hash of everything that the build depends on."""
    compiler = subprocess.run(["g++", "--version"], capture_output=True, text=True, check=True)
    inputs = (
        (PYFHEL, _BUILD_TOOLS, HASH_SEED, _TOOLCHAIN),
        (sysconfig.get_config_var("SOABI"), platform.libc_ver(), compiler.stdout),
        [os.environ.get(name) for name in _COMPILER_VARIABLES],
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "vericlust" / "wheels" / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def install() -> Path:
    """Install Pyfhel, and return the wheel. Raises CalledProcessError or OSError."""
    folder = wheel_folder()
    folder.mkdir(parents=True, exist_ok=True)
    # Beside the cache, so that a finished wheel enters it by a rename.
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        # This environment holds the build's tools, and a pip, which the target may lack.
        subprocess.run([sys.executable, "-m", "venv", scratch], stdout=sys.stderr, check=True)
        if not any(folder.glob("*.whl")):
            built = _build(scratch)
            built.replace(folder / built.name)
        wheel = next(folder.glob("*.whl"))
        options = ("--no-deps", "--no-index", "--force-reinstall")
        _pip(scratch, "--python", sys.executable, "install", *options, wheel)
    return wheel


def _build(scratch: Path) -> Path:
    print("Building Pyfhel. This takes a few minutes, once.", file=sys.stderr)
    _pip(scratch, "install", *_BUILD_TOOLS)
    toolchain = scratch / "toolchain.cmake"
    toolchain.write_text(_TOOLCHAIN)
    _pip(
        scratch,
        # pip's own cache may hold a wheel that was built in another way.
        *("wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir"),
        *("--no-binary", "pyfhel", "--wheel-dir", scratch, PYFHEL),
        PATH=os.pathsep.join([str(scratch / "bin"), *os.get_exec_path()]),
        PYTHONHASHSEED=HASH_SEED,
        CMAKE_TOOLCHAIN_FILE=str(toolchain),
    )
    return next(scratch.glob("*.whl"))


def _pip(scratch: Path, *arguments: str | Path, **variables: str) -> None:
    command = [scratch / "bin" / "python", "-m", "pip", "--quiet", *arguments]
    subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, check=True)


def main() -> None:
    """The command. Exits with status 1 and the likely cause if it fails."""
    parser = argparse.ArgumentParser(
        "python -m vericlust_common.install_pyfhel", description=__doc__
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    as_json = parser.parse_args().json
    if missing := [tool for tool in ("g++", "make") if not shutil.which(tool)]:
        sys.exit(f"Not on the PATH: {', '.join(missing)}. {_NEEDS}")
    try:
        wheel = install()
    except subprocess.CalledProcessError:
        sys.exit(f"{_NEEDS} 'config.h not found' above means that CMake failed.")
    except OSError as error:
        sys.exit(f"Pyfhel was not installed: {error}")
    print(json.dumps({"wheel": str(wheel)}) if as_json else f"Installed {wheel.name}.")


if __name__ == "__main__":
    main()
