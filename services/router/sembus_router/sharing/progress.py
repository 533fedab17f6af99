"""How far routing has come: this router's shares as they stand, and the others' as they were last saved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from sembus_router.sharing.lease import Lease
from sembus_router.subscriptions.state import SubscriptionState, Unit

_EVERYTHING = 2**63  # beyond every sequence: a type that nobody wants is always routed


class Running(Protocol):
    def routed(self, type: str) -> int: ...
    def note_progress(self) -> None: ...


class RoutingProgress:
    def __init__(self, lease: Lease, state: SubscriptionState) -> None:
        self._lease = lease
        self._state = state
        self._running: Running | None = None

    @contextmanager
    def following(self, running: Running) -> Iterator[None]:
        self._running = running
        try:
            yield
        finally:
            running.note_progress()
            self._running = None

    def routed(self, type: str) -> int:
        """The sequence up to which every subscription that wants the type has its verdicts recorded."""
        lease = self._lease
        running = self._running
        wanting = self._state.shares.wanting(type)
        saved = wanting - lease.held.keys() if running else wanting
        reached = [lease.checkpoint.shares[number].routed(type) for number in saved]
        if running and saved != wanting:
            reached.append(running.routed(type))
        return min(reached, default=_EVERYTHING)

    def note(self) -> None:
        if self._running:
            self._running.note_progress()

    def has_passed(self, unit: Unit, sequence: int) -> bool:
        return self._lease.checkpoint.shares[unit.share].cursor_of(unit.id).after >= sequence

    async def until(self, condition: Callable[[], object], timeout: float | None) -> bool:
        with self._lease.watching():
            return await self._lease.position.until(condition, timeout)

    async def reach(self, type: str, sequence: int, timeout: float | None) -> bool:
        own = self._state.shares.wanting(type) <= self._lease.held.keys()
        until = self._lease.position.until if own else self.until
        return await until(lambda: self.routed(type) >= sequence, timeout)

    def has_decided(self, type: str, sequence: int) -> bool:
        """Whether the artifact at that sequence is routed, and in `unmatched` if it belongs there."""
        if self.routed(type) < sequence:
            return False
        self.note()
        home = self._state.shares.home(type, sequence)
        return self._lease.checkpoint.shares[home].unmatched >= sequence

    def lagging(self, position: int) -> str | None:
        """What has not yet reached a sequence, and why."""
        self.note()
        shares = self._lease.checkpoint.shares
        why = next((f"; {share.waiting}" for share in shares if share.waiting), "")
        routed = self._lease.checkpoint.routed
        if routed < position:
            return f"it has routed {routed:,} of {position:,} records{why}"
        for share in shares:
            if share.deferred and share.deferred[0].sequence <= position:
                return f"{len(share.deferred):,} artifacts wait for a group's judge"
            for id, after in share.replays.items():
                if id <= position:
                    return f"a replay is at record {after:,} of {id:,}{why}"
        return None
