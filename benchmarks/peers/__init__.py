"""The products that sembus is compared with, in a virtual environment of their own.

A module of this package runs there, so it imports nothing of sembus, and ends with `serve(function)`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ROOT

ENVIRONMENT = ROOT / ".venv-peers"
PYTHON = ENVIRONMENT / "bin" / "python"
FLOCK = "flock-core==0.5.700"
PACKAGES = ["semantic-router==1.1.1", "lancedb==0.42.1", "sentence-transformers"]

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "FLOCK_AUTO_TRACE": "false",
    "FLOCK_DISABLE_TELEMETRY_AUTOSETUP": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}
_FLOCK_NEEDS = (
    "from importlib.metadata import requires;"
    "print(*(need for need in requires('flock-core') if 'extra ==' not in need), sep='\\n')"
)


def run_peer(module, **arguments):
    """Call the function that benchmarks/peers/MODULE.py serves. Arguments and result travel as JSON."""
    install()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "arguments.json").write_text(json.dumps(arguments, default=str))
        env = {**os.environ, **_NO_TELEMETRY, "PYTHONPATH": str(ROOT)}
        command = [PYTHON, "-m", f"benchmarks.peers.{module}"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"the peer {module} failed:\n{done.stderr[-4000:]}")
        return json.loads(Path(folder, "result.json").read_text())


def serve(function):
    result = function(**json.loads(Path("arguments.json").read_text()))
    Path("result.json").write_text(json.dumps(result))


def install():
    stamp = ENVIRONMENT / "installed.txt"
    wanted = " ".join([FLOCK, *PACKAGES])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the peers into {ENVIRONMENT.name}, once.", flush=True)
    subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run(["sh", ROOT / "deploy" / "install-torch.sh", PYTHON], check=True)
    # Flock asks for Python 3.12 and runs on 3.11. The exception must not extend to its dependencies.
    _pip("--no-deps", "--ignore-requires-python", FLOCK)
    _pip(*PACKAGES, *subprocess.check_output([PYTHON, "-c", _FLOCK_NEEDS], text=True).splitlines())
    stamp.write_text(wanted)


def _pip(*arguments):
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments], check=True)
