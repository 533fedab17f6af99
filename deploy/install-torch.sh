#!/bin/sh
# Usage: install-torch.sh PYTHON [cpu|default]
# On Linux, PyPI's torch brings several gigabytes of CUDA, so the CPU build goes in before anything asks for it.
set -eu
python=$1
build=${2:-cpu}
version=2.13.0

case $build in
cpu | default) ;;
*)
    echo "TORCH is cpu or default, not $build." >&2
    exit 1
    ;;
esac

if [ "$(uname -sm)" = "Darwin x86_64" ]; then
    echo "torch has no build for Intel Macs; run the services with \`docker compose up\`." >&2
    exit 1
fi
if [ "$build" = default ] || [ "$(uname -s)" != Linux ]; then
    exec "$python" -m pip install --quiet torch
fi
# pip's own configuration comes first, so that a mirror or a folder of wheels is honoured.
"$python" -m pip install --quiet "torch==$version+cpu" 2>/dev/null ||
    "$python" -m pip install --quiet --index-url https://download.pytorch.org/whl/cpu "torch==$version"
