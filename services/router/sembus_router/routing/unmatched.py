"""Deciding, from the verdicts that were recorded, which artifacts nobody matched."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from sembus_core.log import Published
from sembus_router.groups.unmatched import queue_unmatched
from sembus_router.history.rows import Row, Timed
from sembus_router.parts import Pipeline

_REMEMBERED = 30_000  # artifacts


@dataclass(slots=True)
class _Work:
    after: int
    until: int


class Unmatched:
    """Each type is decided at its own pace, by the router that holds its home share."""

    def __init__(self, pipeline: Pipeline, tasks: asyncio.TaskGroup) -> None:
        self._pipeline = pipeline
        self._tasks = tasks
        self._work: dict[tuple[str, int], _Work] = {}  # by type and share
        # What this router's lanes recorded, by revision, which spares reading it back.
        self._taken: set[int] = set()
        self._misses: dict[int, list[Timed]] = {}
        self.whole_after = 2**63  # up to this sequence, some of it was dropped, or an earlier holder's

    def judged(self, taken: Iterable[int], rows: Iterable[Row]) -> None:
        if len(self._taken) + len(self._misses) > _REMEMBERED:
            self._taken = set()
            self._misses = {}
            self.whole_after = max(self.whole_after, self._pipeline.log.position)
        self._taken.update(taken)
        for row in rows:
            if row.revision not in self._taken:
                self._misses.setdefault(row.revision, []).append((0, row))

    def decided(self, share: int, head: int) -> int:
        return min((work.after for (_, home), work in self._work.items() if home == share), default=head)

    def wake(self, entries: list[Published], after: int, until: int) -> None:
        shares = self._pipeline.state.shares
        held = self._pipeline.lease.held
        for type, home in {
            (each.brief.type, shares.home(each.brief.type, each.sequence)) for each in entries
        }:
            work = self._work.get((type, home))
            if work:
                work.until = until
            elif home in held and held[home].unmatched < until and shares.wanting(type):
                self._work[type, home] = _Work(max(after, held[home].unmatched), until)
                self._tasks.create_task(self._run(type, home))

    async def _run(self, type: str, home: int) -> None:
        work = self._work[type, home]
        while work.after < work.until:
            await self._pipeline.attempt(
                f"finding what of {type} is unmatched", partial(self._pass, type, home)
            )
        del self._work[type, home]
        self._pipeline.lease.position.advance()

    async def _pass(self, type: str, home: int) -> None:
        pipeline = self._pipeline
        work = self._work[type, home]
        async for page, entries in pipeline.due.pages(work.after, work.until, frozenset([type])):
            if entries:
                await pipeline.progress.reach(type, entries[-1].sequence, None)
                await self._decide(
                    [e for e in entries if pipeline.state.shares.home(type, e.sequence) == home]
                )
            work.after = page.position

    def _knows_all(self, entry: Published) -> bool:
        pipeline = self._pipeline
        return (
            entry.sequence > self.whole_after
            and entry.brief.revision in self._misses
            and pipeline.state.shares.wanting(entry.brief.type) <= pipeline.lease.held.keys()
        )

    async def _decide(self, entries: list[Published]) -> None:
        pipeline = self._pipeline
        # An answer is for whoever asked, who needs no subscription.
        unsure = [e for e in entries if e.brief.revision not in self._taken and not e.artifact.reply_to]
        rows = {
            e.brief.revision: self._misses.get(e.brief.revision, []) for e in unsure if self._knows_all(e)
        }
        for entry in entries:
            self._taken.discard(entry.brief.revision)
            self._misses.pop(entry.brief.revision, None)
        rows |= await pipeline.history.read(e.brief.revision for e in unsure if e.brief.revision not in rows)
        await queue_unmatched(pipeline, unsure, rows)
