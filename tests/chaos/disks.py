"""Disks that can be filled: a tmpfs for each server, seen only by this run's processes."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

_PRIVATE = ["unshare", "--map-root-user", "--mount"]
_SIZE = 2 << 30
_SLACK = 16 << 20
_INSIDE = "CHAOS_OWN_MOUNTS"


def enter_own_mounts():
    """Start this program again in a mount namespace of its own. Returns once it is there."""
    if os.environ.get(_INSIDE):
        return
    if not shutil.which("unshare") or subprocess.run([*_PRIVATE, "true"]).returncode:
        sys.exit("a full disk needs `unshare --map-root-user --mount`, which fails here; pass --full-disks 0")
    os.execvpe("unshare", [*_PRIVATE, *sys.orig_argv], os.environ | {_INSIDE: "1"})


@contextmanager
def mounted(folders):
    with ExitStack() as exits:
        for folder in folders:
            folder.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_SIZE}", "chaos", folder], check=True)
            exits.callback(subprocess.run, ["umount", "--lazy", folder])
        yield


def fill(folder):
    """Shrink the disk, which is quicker than writing gigabytes, and take all the room that is left."""
    assert os.environ.get(_INSIDE) and folder.is_mount(), f"{folder} is not a disk of this run's own"
    _resize(folder, shutil.disk_usage(folder).used + _SLACK)
    with (folder / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))


def make_room(folder):
    _resize(folder, _SIZE)
    (folder / "ballast").unlink()


def _resize(folder, size):
    subprocess.run(["mount", "--options-mode", "ignore", "-o", f"remount,size={size}", folder], check=True)
