#!/bin/sh
# Usage: test-lowest.sh PYTHON [PYTEST ARGUMENTS]
# Run the tests with each dependency at the lowest version that pyproject.toml allows, in a venv of its own.
set -eu
python=$1
shift
cd "$(dirname "$0")/.."
venv=${LOWEST_VENV:-.venv-lowest}

if [ ! -x "$venv/bin/python" ]; then
    sh deploy/create-venv.sh "$python" "$venv"
    sh deploy/install-torch.sh "$venv/bin/python" "${TORCH:-cpu}"
fi
"$python" - >"$venv/lowest.txt" <<'PINS'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        if floor := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
PINS
"$venv/bin/python" -m pip install --quiet --constraint "$venv/lowest.txt" --editable ".[server,dev]"
exec "$venv/bin/python" -m pytest -m "not slow" "$@"
