"""Refusing, before it is published, an artifact whose `to` reaches nobody."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus_core.errors import Unavailable
from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.groups import CHECK_ADDRESS, AddressCheck

_TRUSTED_SECONDS = 1.0
_PATIENCE_SECONDS = 2.0


class Addresses:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._session = session
        self._subscriptions = subscriptions
        self._checked: dict[tuple[str, str], float] = {}  # when, by address and type

    async def check(self, artifacts: Sequence[Artifact]) -> None:
        """Publishing needs no router. If it is away, it later puts a wrong one in `unmatched`."""
        for address, type in {(each.to, each.type) for each in artifacts if each.to}:
            if time.monotonic() - self._checked.get((address, type), -_TRUSTED_SECONDS) < _TRUSTED_SECONDS:
                continue
            await self._subscriptions.declare_if_possible()
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._session.call(CHECK_ADDRESS, AddressCheck(to=address, type=type))
            self._checked[address, type] = time.monotonic()
