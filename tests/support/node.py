"""Node.js, for the tests that use other people's clients."""

import re
import shutil
import subprocess

import pytest


def needs_node(major):
    """A mark that skips the test without that version."""
    found = shutil.which("npm") and run("node", "--version")
    version = int(re.match(r"v(\d+)", found)[1]) if found else 0
    return pytest.mark.skipif(version < major, reason=f"Node.js {major} or newer is not installed")


def run(*command, timeout=600, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def npm_install(folder, *packages):
    run("npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--prefix", folder, *packages)
