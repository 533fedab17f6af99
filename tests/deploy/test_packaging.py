import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_without_the_extra_the_client_works_and_nothing_heavy_is_installed(stack, tmp_path, kind):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    run(sys.executable, "-m", "pip", "--python", tmp_path / "bin" / "python", "install", "--no-compile", ROOT)
    [packages] = tmp_path.glob("lib/*/site-packages")
    assert not [*packages.glob("torch*"), *packages.glob("faiss*")]
    assert (packages / "sembus_gateway/console/lib/LICENSE-preact").exists() and (
        packages / "sembus/_demo/tickets.csv"
    ).exists()
    sembus, options = tmp_path / "bin" / "sembus", {"env": stack.client_env(kind), "cwd": tmp_path}
    run(sembus, "publish", "-", "--type", kind, input="a light client\n", **options)
    assert "a light client" in run(sembus, "search", "light", "--type", kind, **options)
    assert (
        "`server` extra" in subprocess.run([sembus, "demo"], capture_output=True, text=True, **options).stderr
    )


@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")
def test_the_javascript_example_needs_only_the_nats_client(stack, tmp_path, unique):
    folder = shutil.copytree(ROOT / "examples" / "javascript", tmp_path / "example")
    run("npm", "install", "--no-audit", "--no-fund", cwd=folder)
    assert "Hackers exploited" in run("node", "tickets.js", cwd=folder, env=stack.client_env(unique()))
