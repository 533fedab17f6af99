"""Cortex."""

from typing import Any


class Cortex:
    def __init__(self, session: Any) -> None:
        self._session = session
