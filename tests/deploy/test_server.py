"""Getting a current nats-server, and refusing an old one."""

import asyncio
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from sembus import Bus, Unavailable
from sembus._local import server

INSTALL = Path(__file__).parents[2] / "deploy" / "install-nats-server.sh"


def claiming(version, folder):
    """A program that tells its version as nats-server does."""
    folder.mkdir()
    program = folder / "nats-server"
    program.write_text(f"#!/bin/sh\necho nats-server: v{version}\n")
    program.chmod(0o755)
    return program


def test_the_server_beside_python_is_taken_when_the_one_on_the_path_is_old(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(claiming("2.9.10", tmp_path / "path").parent))
    current = claiming("2.12.0", tmp_path / "bin")
    monkeypatch.setattr(sys, "executable", str(current.with_name("python")))
    assert server.find_server.__wrapped__() == str(current)


def test_an_old_program_is_refused_with_the_remedy(tmp_path, monkeypatch):
    old = claiming("2.11.9", tmp_path / "path")
    monkeypatch.setattr(server.shutil, "which", lambda name, path: str(old))
    with pytest.raises(Unavailable, match=r"too old .*2\.11\.9.* 2\.12 or newer; run `make setup`"):
        server.find_server.__wrapped__()


async def test_a_connection_to_an_old_server_is_refused_with_the_remedy():
    async def greet(reader, writer):
        writer.write(b"INFO %b\r\n" % json.dumps({"version": "2.9.10", "max_payload": 1024}).encode())
        await reader.readuntil(b"PING\r\n")
        writer.write(b"PONG\r\n")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as old:
        with pytest.raises(Unavailable, match=r"is 2\.9\.10, .* 2\.12 or newer; upgrade it"):
            await Bus(f"nats://127.0.0.1:{old.sockets[0].getsockname()[1]}").connect()


@pytest.mark.parametrize("tampered", [False, True])
def test_set_up_passes_over_an_old_server_and_checks_the_release(tmp_path, tampered):
    release = re.search(r"^release=(.+)", INSTALL.read_text(), re.MULTILINE)[1]
    processor = platform.machine().replace("x86_64", "amd64").replace("aarch64", "arm64")
    name = f"nats-server-v{release}-{platform.system().lower()}-{processor}"
    archive = tmp_path / f"v{release}" / f"{name}.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(claiming(release, tmp_path / name).parent, name)
    checksum = hashlib.sha256(archive.read_bytes() + b"x" * tampered).hexdigest()
    archive.with_name("SHA256SUMS").write_text(f"{checksum}  {archive.name}\n")
    env = {
        "PATH": f"{claiming('2.9.10', tmp_path / 'path').parent}:{os.defpath}",
        "NATS_SOURCES": "this_machine its_makers",
        "NATS_RELEASES": tmp_path.as_uri(),
    }
    done = subprocess.run(["sh", INSTALL, tmp_path / "bin"], env=env, capture_output=True, text=True)
    if tampered:
        assert "checksum" in done.stderr and not (tmp_path / "bin" / "nats-server").exists()
    else:
        assert done.stdout == f"nats-server: v{release}\n"
    assert done.returncode == tampered
