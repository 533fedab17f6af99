"""Stored format: a decision as the history keeps it."""

from typing import Any, NamedTuple

from sembus_core.protocol.deliveries import Check

Cited = tuple[int, int, int, str | None]  # start, end, chunk, and the field that the subscription reads


class Scored(NamedTuple):
    check: Check
    score: float | None = None
    threshold: float | None = None
    probability: float | None = None
    passage: Cited | None = None
    grounds: Any = None
