"""Run the libraries that read PDF, DOCX and HTML in a process that a bad file may crash, hang or fill."""

import importlib
import multiprocessing
import signal
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from sembus._files.documents.markdown import Content, Unreadable

MAX_FILE_SECONDS = 60
MAX_FILE_MEMORY = 2 << 30


class Converter:
    """The process starts with the first such file, and again after one has ended it."""

    def __init__(self) -> None:
        self._worker: ProcessPoolExecutor | None = None

    def read(self, path: Path, kind: str, encoding: str) -> Content:
        self._worker = self._worker or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _confine)
        try:
            return self._worker.submit(_read, path.absolute(), kind, encoding, MAX_FILE_SECONDS).result()
        except BrokenExecutor:
            self.close()
            raise Unreadable(
                f"crashed its reader, or took over {MAX_FILE_SECONDS} s; split it or save it again"
            ) from None

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown(cancel_futures=True)
            self._worker = None


def _confine() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_FILE_MEMORY, hard))


def _read(path: Path, kind: str, encoding: str, seconds: float) -> Content:
    try:
        reader = getattr(importlib.import_module(f"{__package__}.{kind}"), f"read_{kind}")
    except ImportError:
        raise Unreadable(
            'needs the `documents` extra; run `pip install ".[documents]"` in the checkout'
        ) from None
    _end_process_after(seconds)
    try:
        content: Content = reader(path, encoding)
    except Unreadable:
        raise
    except (MemoryError, RecursionError):
        raise Unreadable("is too large or too deeply nested to read; split it") from None
    except (PermissionError, FileNotFoundError) as error:
        raise Unreadable(f"cannot be opened ({error.strerror}); check the path") from None
    except Exception:  # noqa: BLE001 - each library has errors of its own, and they may quote the file
        raise Unreadable(f"is cut short, damaged or no {kind.upper()}; get a whole copy") from None
    finally:
        _end_process_after(0)
    return content


def _end_process_after(seconds: float) -> None:
    """The signal has no handler, so it also ends code that is stuck outside Python."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)
