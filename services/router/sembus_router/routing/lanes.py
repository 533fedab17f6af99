"""A router's lanes, and which of them each unit is in."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from sembus_router.routing.kinds import LaneKind
from sembus_router.routing.lane import Lane, Span

K = TypeVar("K")
V = TypeVar("V")


class Lanes:
    def __init__(self) -> None:
        self.by_kind: dict[LaneKind, list[Lane]] = {}
        self.by_unit: dict[int, Lane] = {}
        self.ending: dict[Lane, set[Span]] = {}  # the spans that have a successor
        self._by_type: dict[str | None, set[Lane]] = {}  # under None, those that want every type

    def __iter__(self) -> Iterator[Lane]:
        return chain.from_iterable(self.by_kind.values())

    def wanting(self, types: Iterable[str]) -> set[Lane]:
        lanes: set[Lane] = set()
        for type in types:
            lanes.update(self._by_type.get(type, ()), self._by_type.get(None, ()))
        return lanes

    def open(self, lane: Lane) -> None:
        self.by_kind.setdefault(lane.kind, []).append(lane)
        for type in lane.kind.types or [None]:
            self._by_type.setdefault(type, set()).add(lane)

    def put(self, span: Span, lane: Lane) -> None:
        lane.add(span)
        self.by_unit[span.unit.id] = lane
        if span.end is not None:
            self.end(span, span.end)

    def end(self, span: Span, sequence: int) -> None:
        span.end = sequence
        self.ending.setdefault(self.by_unit[span.unit.id], set()).add(span)

    def take(self, span: Span) -> None:
        """Take a span out of its lane, which closes with its last one."""
        lane = self.by_unit.pop(span.unit.id)
        lane.remove(span)
        if span.end is not None:
            _discard(self.ending, lane, span)
        if not lane.spans:
            self.by_kind[lane.kind].remove(lane)
            if not self.by_kind[lane.kind]:
                del self.by_kind[lane.kind]
            for type in lane.kind.types or [None]:
                _discard(self._by_type, type, lane)

    def move(self, spans: Iterable[Span], lane: Lane) -> None:
        for span in list(spans):
            self.take(span)
            self.put(span, lane)


def _discard(sets: dict[K, set[V]], key: K, value: V) -> None:
    sets[key].discard(value)
    if not sets[key]:
        del sets[key]
