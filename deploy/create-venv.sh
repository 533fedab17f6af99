#!/bin/sh
# Usage: create-venv.sh PYTHON FOLDER
set -eu
python=$1
folder=$2

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "$python is not Python 3.11 or newer; name one that is, as in: make demo PYTHON=python3.12" >&2
    exit 1
fi
# Debian ships the part of venv that installs pip as a package apart.
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    if ! command -v apt-get >/dev/null; then
        echo "$python cannot create virtual environments; install your system's python3-venv package." >&2
        exit 1
    fi
    sh "$(dirname "$0")/apt-install.sh" python3-venv
fi
"$python" -m venv "$folder"
