#!/bin/sh
# Usage: build-images.sh
# Builds the images of docker-compose.yml into buildah's store, with no container engine and no
# image registry. Needs root, buildah and mmdebstrap.
set -eu
cd "$(dirname "$0")/.."
base=localhost/vericlust-base
certificates=/etc/ssl/certs/ca-certificates.crt
wheels=${XDG_CACHE_HOME:-$HOME/.cache}/vericlust

# Debian's Python stands in for the official image, which only a registry has.
if ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    container=$(buildah from scratch)
    root=$(buildah mount "$container")
    mmdebstrap --quiet --variant=apt \
        --include=python-is-python3,python3-dev,python3-pip,python3-venv,ca-certificates \
        bookworm "$root"
    rm "$root"/usr/lib/python3*/EXTERNALLY-MANAGED  # The official image lets pip install.
    # The build trusts what this machine trusts, such as a company's proxy.
    cp "$certificates" "$root$certificates"
    buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        --env PIP_CERT="$certificates" "$container"
    buildah commit --quiet --rm "$container" "$base"
fi

# Pyfhel's wheel is shared with this machine, so it is built only if the compilers differ.
mkdir -p "$wheels"
build() {
    buildah build --isolation chroot --layers --pull-never --build-arg BASE="$base" \
        --volume "$wheels:/root/.cache/vericlust" --file infra/Dockerfile "$@" .
}
build --target worker --tag vericlust-worker
build --target store --tag vericlust-store
build --tag vericlust
