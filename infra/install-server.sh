#!/bin/sh
# Usage: install-server.sh VENV NAME PROGRAM
# Installs a server that the tests start, conda-forge's NAME-server, into VENV/NAME.
set -eu
python="$1/bin/python"
here=$(dirname "$0")

[ -x "$1/$2/bin/$3" ] && exit
echo "Installing $3."
"$python" -m pip install --quiet --constraint "$here/../constraints.txt" py-rattler &&
    "$python" "$here/from_conda_forge.py" "$2-server" "$1/$2" && exit
echo "$3 could not be installed. Put it at $1/$2/bin/$3." >&2
exit 1
