"""Giving freed memory back to the system, which glibc would keep."""

import ctypes
import platform

_M_ARENA_MAX = -8  # glibc's number for this parameter of `mallopt`


def use_one_heap() -> None:
    """Before any thread starts. Each would get a heap of its own, whose free end `release` cannot reach."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
