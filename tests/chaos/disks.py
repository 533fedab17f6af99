"""Disks that can be filled: a tmpfs for each server, seen only by this run's processes."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from tests.chaos.isolation import is_isolated

_SIZE = 2 << 30
_SLACK = 16 << 20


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
    assert is_isolated() and folder.is_mount(), f"{folder} is not a disk of this run's own"
    _resize(folder, shutil.disk_usage(folder).used + _SLACK)
    with (folder / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))


def make_room(folder):
    _resize(folder, _SIZE)
    (folder / "ballast").unlink()


def _resize(folder, size):
    subprocess.run(["mount", "--options-mode", "ignore", "-o", f"remount,size={size}", folder], check=True)
