"""JSON logs on standard error. Users' text stays out: only the bus's own errors are quoted."""

import logging
import sys
import traceback
from collections.abc import MutableMapping
from typing import Any

import structlog

from sembus_core.errors import SembusError


def configure_logs(service: str, level: str) -> None:
    def add_service(_logger: Any, _method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
        return {"service": service, **event}

    processors: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        add_service,
    ]
    structlog.configure(
        processors=[*processors, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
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


def summary(error: BaseException) -> str:
    """What may be said of an error in a log or a health check."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    harmless = isinstance(error, SembusError | OSError) or type(error).__module__ == "sqlite3"
    return str(error) if harmless else type(error).__name__


def frames(error: BaseException) -> list[str]:
    """Where an error came from, without the values involved."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
