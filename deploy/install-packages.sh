#!/bin/sh
# Usage: install-packages.sh PYTHON EXTRAS
# uv takes a fifth of pip's time, but reads none of pip's settings. So pip does the work where they name
# another index, and wherever uv fails.
set -eu
python=$1
project=".[$2]"

if ! "$python" -m pip config list | grep -q '\.index-url=' && "$python" -m pip install --quiet uv &&
    "$python" -m uv pip install --quiet --python "$python" --editable "$project"; then
    exit 0
fi
exec "$python" -m pip install --quiet --no-compile --editable "$project"
