"""Threads that were moved by an assignment, a reroute or a decline: a pure fold over the log."""

from collections import OrderedDict
from typing import NamedTuple

from sembus_core.log.entries import Entry, Event
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.threads import MOVE_TOPIC, ThreadMove
from sembus_router.subscriptions.group_settings import SettingsState
from sembus_router.subscriptions.state import SubscriptionState

# A move outlasts `thread_idle` by this much, for a lane that is behind the log.
_LAG_SECONDS = 7 * 86_400


class Move(NamedTuple):
    sequence: int
    time: float  # seconds, by the server's clock
    member: int


class MoveState:
    def __init__(self, subscriptions: SubscriptionState, settings: SettingsState) -> None:
        self.unreadable: dict[int, str] = {}  # why, by sequence
        self._subscriptions = subscriptions
        self._settings = settings
        self._moves: dict[int, OrderedDict[str, list[Move]]] = {}  # by unit, then by thread's key

    def last(self, unit: int, artifact: StoredArtifact, before: int) -> Move | None:
        """The latest move of an artifact's thread before a sequence."""
        moves = self._moves[unit].get(artifact.thread_key or "", ()) if unit in self._moves else ()
        return next((move for move in reversed(moves) if move.sequence < before), None)

    def apply(self, entry: Entry) -> None:
        """Take in an entry of any kind, after the subscriptions have."""
        if not isinstance(entry, Event) or entry.topic != MOVE_TOPIC:
            return
        try:
            record = ThreadMove.decode(entry.body)
        except ValueError:
            self.unreadable[entry.sequence] = f"a thread moved to {entry.agent}; upgrade the router"
            return
        group = self._subscriptions.groups.get(record.group)
        member = self._subscriptions.members.get((entry.agent, record.subscription))
        if group and member:
            self._add(
                group.unit.id, record.thread_key, Move(entry.sequence, entry.time.timestamp(), member.id)
            )

    def _add(self, unit: int, thread_key: str, move: Move) -> None:
        threads = self._moves.setdefault(unit, OrderedDict())
        threads.setdefault(thread_key, []).append(move)
        threads.move_to_end(thread_key)
        needed_from = move.time - self._settings.now(unit).thread_idle - _LAG_SECONDS
        while next(iter(threads.values()))[-1].time < needed_from:
            threads.popitem(last=False)
