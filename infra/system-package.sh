#!/bin/sh
# Usage: system-package.sh APT_NAME DNF_NAME BREW_NAME
# Installs one package with the system's package manager. It never asks for a password.
set -eu

if [ "$(uname)" = Darwin ] && command -v brew >/dev/null; then
    brew install "$3"
elif [ "$(id -u)" != 0 ]; then
    exit 1
elif command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null
elif command -v dnf >/dev/null; then
    dnf install -y -q "$2"
else
    exit 1
fi
