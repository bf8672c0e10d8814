#!/bin/sh
# Usage: install-pyfhel.sh PYTHON
# Pyfhel comes only as source. Its wheel is built once for each machine and Python, and cached.
set -eu
python=$1
here=$(cd "$(dirname "$0")" && pwd)
wheels="${XDG_CACHE_HOME:-$HOME/.cache}/vericlust/wheels"
requirement=$(grep -i '^pyfhel==' "$here/../constraints.txt")

install_cached() {
    "$python" -m pip install --quiet --no-deps --no-index --only-binary :all: \
        --find-links "$wheels" "$requirement"
}

"$python" -c 'import Pyfhel' 2>/dev/null && exit
install_cached 2>/dev/null && exit

echo "Building Pyfhel. This takes a few minutes, once."
command -v g++ >/dev/null || "$here/system-package.sh" g++ gcc-c++ gcc || true
if ! CMAKE_TOOLCHAIN_FILE="$here/seal-offline.cmake" \
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$wheels" "$requirement"; then
    echo "Pyfhel needs g++, make and Python's headers. 'config.h not found' means that CMake failed." >&2
    exit 1
fi
install_cached
