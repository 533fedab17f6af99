"""Versions of the NATS server."""

import re

OLDEST_SERVER = "2.12"


def is_at_least(version: str, floor: str) -> bool:
    """Compare the major and minor numbers in two texts such as "v2.15.1-beta" and "2.12"."""
    return _numbers(version) >= _numbers(floor)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
