"""Writing the records by which artifacts expire. Every fold of the log then removes the same ones."""

import asyncio
import time
from collections.abc import Callable

from sembus_core.log import LogReader, expiry, links, ranges
from sembus_core.log.revisions import LAST, Place
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.retention import (
    EXPIRY_TOPIC,
    INHERITED_TOPIC,
    TOPIC,
    Expiry,
    InheritedCorrections,
    RetentionRule,
)

_AGENT = "router"
_RECORD_ROWS = 2_000
_WINDOW_ROWS = 256
_WINDOWS_PER_PASS = 200  # so that a long search holds up no erasure


class Expirer:
    def __init__(self, log: LogReader, routed: Callable[[], int]) -> None:
        self._log = log
        self._routed = routed
        self._settled = 0  # routed a pass ago, which leaves a running `list` time to reach old revisions
        self._trimmed: dict[tuple[str, int], Place] = {}  # how far each bound on revisions has been applied

    async def expire(self, erased: int) -> bool:
        """Write at most one record for each rule. Return whether more is due at once."""
        await self._record_corrections()
        now = time.time_ns()
        more = False
        routed = min(self._routed(), self._log.position)
        rules = expiry.rules(self._log.revisions)
        bounded = [(rule.type, rule.revisions) for rule in rules if rule.revisions]
        self._trimmed = {bound: self._trimmed.get(bound, (0, 0)) for bound in bounded}
        for rule in rules:
            before_ns = max(now - nanoseconds(rule.max_age), 0) if rule.max_age else 0
            until, count = expiry.aged(self._log.revisions, rule.type, routed, before_ns, _RECORD_ROWS)
            replaced, place, finished = await self._surplus(rule, min(self._settled, routed))
            if until or replaced:
                bounds = {"until": until, "before_ns": before_ns} if until else {}
                record = Expiry(type=rule.type, replaced=replaced, erased=erased, **bounds)
                if not await self._write(rule, record):
                    continue
            if rule.revisions:
                self._trimmed[rule.type, rule.revisions] = place
            more |= count == _RECORD_ROWS or not finished
        if not more:
            self._settled = routed
        return more

    async def _record_corrections(self) -> None:
        inherited = links.unrecorded_corrections(self._log.revisions.db, _RECORD_ROWS)
        if inherited:
            refs = [(each.correction.hex(), each.via.hex(), each.target.hex()) for each in inherited]
            await self._log.append(INHERITED_TOPIC, _AGENT, InheritedCorrections(refs=refs))

    async def _write(self, rule: RetentionRule, record: Expiry) -> bool:
        """False if the rule has changed meanwhile: a bound that was lifted must remove nothing more."""

        def decide() -> Expiry | None:
            return record if rule in expiry.rules(self._log.revisions) else None

        return bool(await self._log.conditional.event(EXPIRY_TOPIC, _AGENT, decide, rests_on=TOPIC))

    async def _surplus(self, rule: RetentionRule, until: int) -> tuple[list[Place], Place, bool]:
        """Old revisions and repeats past the bound, how far the search came, and whether that is all."""
        if not rule.revisions:
            return [], (0, 0), True
        index = self._log.revisions
        place = self._trimmed[rule.type, rule.revisions]
        found: list[Place] = []
        for _ in range(_WINDOWS_PER_PASS):
            rows = ranges.window(index, [rule.type], place, until, _WINDOW_ROWS)
            found += filter(None, (expiry.surplus(index, row, rule.revisions, until) for row in rows))
            if len(rows) < _WINDOW_ROWS:
                return found, max(place, (until, LAST)), True
            place = rows[-1].place
            if len(found) >= _RECORD_ROWS:
                break
            await asyncio.sleep(0)
        return found, place, False
