#!/bin/sh
# Usage: install-pyfhel.sh PYTHON
# Adds a compiler if there is none, and runs the installer that comes with vericlust.
set -eu
python=$1
here=$(cd "$(dirname "$0")" && pwd)

"$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("Pyfhel"))' && exit
command -v g++ >/dev/null || "$here/system-package.sh" g++ gcc-c++ gcc || true
# -P keeps the package's modules from hiding those of the standard library.
exec "$python" -P "$here/../common/vericlust_common/install_pyfhel.py"
