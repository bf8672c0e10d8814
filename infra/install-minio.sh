#!/bin/sh
# Usage: install-minio.sh VENV
# Installs MinIO, the S3 server that the tests start, into VENV from conda-forge.
set -eu
python="$1/bin/python"
here=$(dirname "$0")

[ -x "$1/minio/bin/minio" ] && exit
echo "Installing MinIO."
"$python" -m pip install --quiet --constraint "$here/../constraints.txt" py-rattler &&
    "$python" "$here/from_conda_forge.py" minio-server "$1/minio" && exit
echo "MinIO could not be installed. Put its program at $1/minio/bin/minio." >&2
exit 1
