"""Disks that can be filled: a tmpfs for each server, seen only by this run's processes."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

_PRIVATE = ["unshare", "--map-root-user", "--mount"]
_INSIDE = "CHAOS_OWN_MOUNTS"


def enter_own_mounts():
    """Start this program again in a mount namespace of its own. Returns once it is there."""
    if os.environ.get(_INSIDE):
        return
    if not shutil.which("unshare") or subprocess.run([*_PRIVATE, "true"]).returncode:
        sys.exit("a full disk needs `unshare --map-root-user --mount`, which fails here; pass --full-disks 0")
    os.execvpe("unshare", [*_PRIVATE, *sys.orig_argv], os.environ | {_INSIDE: "1"})


@contextmanager
def mounted(folders, size="1500m"):
    with ExitStack() as exits:
        for folder in folders:
            folder.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "chaos", folder], check=True)
            exits.callback(subprocess.run, ["umount", "--lazy", folder])
        yield


def fill(folder):
    """Take all the room that is left, and return the file that holds it."""
    assert os.environ.get(_INSIDE) and folder.is_mount(), f"{folder} is not a disk of this run's own"
    ballast = folder / "ballast"
    with ballast.open("wb") as file:
        for step in (1 << 26, 1 << 20, 1 << 12):
            while True:
                try:
                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, step)
                except OSError:
                    break
    return ballast
