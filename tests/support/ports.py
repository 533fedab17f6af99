"""Loopback ports that no other test process on this machine hands out."""

import fcntl
import functools
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from sembus._local import ports


@functools.cache
def _claims():
    """Byte N of this file is locked by whoever was given port N, until that process ends."""
    return Path(tempfile.gettempdir(), f"sembus-test-ports-{os.getuid()}").open("ab")


def free_port(count=1):
    """The first of `count` consecutive ports. They stay ours while their process starts, or lies killed."""
    while True:
        first = ports.free_port(count)
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(_claims(), fcntl.LOCK_EX | fcntl.LOCK_NB, count, first)
            return first
