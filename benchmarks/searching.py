"""Timing searches as a client sees them."""

import time

import numpy as np
import psutil

ONE_PERCENT, HALF = {"bucket": 7}, {"bucket": {"$lt": 50}}
VARIANTS = {
    "no filter": {},
    "filter keeps 1%": {"where": ONE_PERCENT},
    "filter keeps 50%": {"where": HALF},
    "profile balanced": {"profile": "balanced"},
}


async def timed(bus, queries, mode, **options):
    """Median and 95th percentile, in milliseconds."""
    seconds = []
    for query in queries:
        started = time.perf_counter()
        await bus.search(query, mode, 10, **options)
        seconds.append(time.perf_counter() - started)
    return [float(value) for value in np.percentile(seconds, [50, 95]) * 1000]


def own_mb(stack, name):
    """Without the pages that are mapped from files, which the system takes back when it needs them."""
    memory = psutil.Process(stack.pid(name)).memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6


def resident_mb(stack, name):
    return psutil.Process(stack.pid(name)).memory_info().rss / 1e6
