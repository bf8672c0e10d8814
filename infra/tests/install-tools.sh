#!/bin/sh
# Usage: install-tools.sh VENV FOLDER
# Installs what the kit's tests need, on Debian as root. Programs that are not the system's go
# into FOLDER/bin.
set -eu
python="$1/bin/python"
infra=$(dirname "$0")/..
mkdir -p "$2/bin"
folder=$(cd "$2" && pwd)

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    buildah mmdebstrap systemd >/dev/null

# Installing this package would start a Prometheus, so it is only unpacked.
(cd "$folder" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb debian && rm ./*.deb)
ln -sf "$folder"/debian/usr/bin/* "$folder/bin"

"$python" -m pip install --quiet --constraint "$infra/../constraints.txt" py-rattler
for package in etcd kubernetes-client kubernetes-server; do
    "$python" "$infra/from_conda_forge.py" "$package" "$folder/$package"
done
ln -sf "$folder/etcd/bin/etcd" "$folder/kubernetes-client/bin/kubectl" \
    "$folder/kubernetes-server/bin/kube-apiserver" "$folder/bin"
