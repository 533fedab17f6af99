import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.node import needs_node, npm_install, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "typescript"


@pytest.mark.slow
@needs_node(20)
def test_the_example_fits_the_generated_types_and_streams_an_answer(stack, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("node_modules"))
    options = {"cwd": folder, "env": stack.client_env() | {"SEMBUS_HTTP_URL": stack.http_url()}}
    npm_install(folder)
    run("npm", "run", "build", **options)
    with subprocess.Popen(["node", "dist/worker.js"], stdout=subprocess.PIPE, **options) as worker:
        try:
            assert worker.stdout.readline() == b"ready\n"
            answer = run("node", "dist/ask.js", "I want a refund", **options)
        finally:
            worker.kill()
    assert answer == "refunds: We are looking into this: I want a refund\n"
