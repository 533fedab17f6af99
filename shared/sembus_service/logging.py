"""JSON logs on standard error. Users' text stays out: only the bus's own errors are quoted."""

import logging
import sys
import traceback
from contextlib import suppress
from typing import Any

import structlog

from sembus_core.errors import SembusError


class _Printer(structlog.PrintLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # on a full disk, the report of a failure must not be the next one
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure_logs(service: str, level: str) -> None:
    processors: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        lambda _logger, _method, event: {"service": service, **event},
    ]
    structlog.configure(
        processors=[*processors, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: _Printer(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=processors
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sembus").setLevel(level.upper())


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def summary(error: BaseException) -> str:
    """What may be said of an error in a log or a health check."""
    error = _first(error)
    harmless = isinstance(error, SembusError | OSError) or type(error).__module__ == "sqlite3"
    return str(error) if harmless else type(error).__name__


def frames(error: BaseException) -> list[str]:
    """Where an error came from, without the values involved."""
    stack = traceback.extract_tb(_first(error).__traceback__)
    return [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in stack]
