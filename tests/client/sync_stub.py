"""Writes SyncBus's types: python -m tests.client.sync_stub"""

import inspect
from pathlib import Path

from sembus import Bus, Delivery, Subscription
from sembus._client import sync

PATH = Path(sync.__file__).with_suffix(".pyi")
PARTS = {name: type(getattr(Bus(), name)) for name in ("notes", "cortex", "consensus")}
HEAD = """\
# Written by `python -m tests.client.sync_stub`. Each signature is the async client's own.
# mypy: disable-error-code="overload-overlap"
# ruff: noqa
# fmt: off
import pathlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

{imports}
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.subscriptions import SubscriptionSpec

P = ParamSpec("P")
R = TypeVar("R")
"""
# What an async call gives, and what its blocking form gives. The first that fits holds.
RESULTS = {
    "Coroutine[Any, Any, Subscription]": "SyncSubscription",
    "Coroutine[Any, Any, list[Delivery]]": "list[SyncDelivery]",
    "Coroutine[Any, Any, R]": "R",
    "AsyncIterator[R]": "Iterator[R]",
    "Bus": "SyncBus",
    "R": "R",
}
OWN = {
    Delivery: [
        "artifact: StoredArtifact",
        "artifacts: list[StoredArtifact]",
        "def __getattr__(self, name: str) -> Any: ...",
    ],
    Subscription: [
        "name: str",
        "spec: SubscriptionSpec",
        "def __iter__(self) -> Iterator[SyncDelivery]: ...",
    ],
    Bus: [
        *(f"{name}: Sync{part.__name__}" for name, part in PARTS.items()),
        f"def __init__{inspect.signature(Bus.__init__)}: ...",
        "def __enter__(self) -> Self: ...",
        "def __exit__(self, *_: object) -> None: ...",
        "def connect(self) -> Self: ...",
        "@property",
        "def agent(self) -> str: ...",
    ],
}


def stub():
    classes = [Delivery, Subscription, *PARTS.values(), Bus]
    imports = sorted(f"from {each.__module__} import {each.__name__}" for each in classes)
    lines = [HEAD.format(imports="\n".join(imports))]
    for given, result in RESULTS.items():
        call = "Callable[Concatenate[Any, P], {}]".format
        lines += ["@overload", f"def _sync(call: {call(given)}) -> {call(result)}: ..."]
    for each in classes:
        name = each.__name__
        lines += ["", f"class Sync{name}:"]
        calls = [key for key, value in vars(each).items() if inspect.isfunction(value) and key[0] != "_"]
        body = OWN.get(each, []) + [f"{key} = _sync({name}.{key})" for key in calls if key != "connect"]
        lines += [f"    {line}" for line in body]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(stub())
