"""Mounts and a network of the run's own, in which disks can be filled and links cut."""

import os
import shutil
import subprocess
import sys

_PRIVATE = ["unshare", "--map-root-user", "--mount", "--net"]
_INSIDE = "CHAOS_ISOLATED"


def is_isolated():
    return bool(os.environ.get(_INSIDE))


def isolate():
    """Start this program again in namespaces of its own. Returns once it is there."""
    if is_isolated():
        return
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    tools = all(shutil.which(tool, path=path) for tool in ("unshare", "nsenter", "ip", "tc"))
    if not tools or subprocess.run([*_PRIVATE, "true"]).returncode:
        sys.exit(f"this needs iproute2 and `{' '.join(_PRIVATE)}`; or pass --full-disks 0 --links 0")
    os.execvpe("unshare", [*_PRIVATE, *sys.orig_argv], os.environ | {_INSIDE: "1", "PATH": path})
