#!/bin/sh
# Usage: install-redis.sh VENV
# Makes sure of Redis 7 or later: from the system's packages or else, into VENV, from conda-forge.
set -eu
python="$1/bin/python"
here=$(dirname "$0")

present() {
    "$python" -c 'from vericlust.deployment.stack import find_redis_server as find; exit(not find())'
}

present && exit
echo "Installing Redis."
"$here/system-package.sh" redis-server redis redis && present && exit
"$python" -m pip install --quiet --constraint "$here/../constraints.txt" py-rattler &&
    "$python" "$here/from_conda_forge.py" "redis-server>=7" "$1/redis" && present && exit
echo "Redis 7 or later could not be installed. Put redis-server on the PATH." >&2
exit 1
