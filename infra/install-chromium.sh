#!/bin/sh
# The tests open reports in a real browser.
set -eu

for name in chromium chromium-browser google-chrome; do
    command -v "$name" >/dev/null && exit
done
echo "Installing Chromium."
"$(dirname "$0")/system-package.sh" chromium chromium chromium && exit
echo "Chromium could not be installed. Put chromium or google-chrome on the PATH." >&2
exit 1
