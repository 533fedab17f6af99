"""Taking the copies of finished deliveries out of their streams.

A copy that is only deleted leaves its bytes in the server's block, where `forget` cannot reach them. So a
stream is emptied whole where it can be, a few copies are overwritten, and only many are just deleted.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from sembus_core.errors import NotFound
from sembus_core.nats import Stream, StreamReader, StreamReplaced
from sembus_router.delivery.consumers import view_of
from sembus_router.delivery.states import ConsumerView
from sembus_router.erasure.removing import Remover
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Key, Subscription

_SWEEP_SECONDS = 3.0
_SWEEPING_SHARE = 0.02  # of the time, at most
_LONGEST_PAUSE_SECONDS = 30.0
_FEW_COPIES = 100


class Sweeper:
    """The dispatcher runs it."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._connection = pipeline.connection
        self._jetstream = pipeline.connection.jetstream
        self._remover = Remover(pipeline.connection)
        self._lock = asyncio.Lock()
        self._firsts: dict[str, int] = {}  # by stream: its oldest sequence at the last sweep
        self._swept: dict[str, object] = {}  # by stream: how it stood when nothing was left to remove
        self._in_doubt: dict[Key, set[int]] = {}

    async def run(self) -> None:
        pause = _SWEEP_SECONDS
        while True:
            await asyncio.sleep(pause)
            started = time.monotonic()
            await self.sweep()
            pause = (time.monotonic() - started) / _SWEEPING_SHARE
            pause = min(max(pause, _SWEEP_SECONDS), _LONGEST_PAUSE_SECONDS)

    async def sweep(self) -> None:
        connection = self._connection
        async with self._lock:
            listed = await self._jetstream.streams(f"{connection.subjects.namespace}.delivery.>")
            names = {each["config"]["name"] for each in listed if each["state"]["messages"]}
            for name in (self._firsts.keys() | self._swept.keys()) - {*names, connection.streams.held.name}:
                self._firsts.pop(name, None)
                self._swept.pop(name, None)
            for name in names:
                with suppress(NotFound, StreamReplaced):  # a stream ends with its last subscription
                    await self._sweep_deliveries(connection.streams.deliveries_named(name))
            if self._pipeline.gates.is_open:
                await self._sweep_held()

    async def _sweep_deliveries(self, stream: Stream) -> None:
        pipeline = self._pipeline
        info = await self._jetstream.request(f"STREAM.INFO.{stream.name}", {"subjects_filter": ">"})
        first = info["state"]["first_seq"]
        end = info["state"]["last_seq"]
        views = {each["name"]: view_of(each) for each in await self._jetstream.consumers(stream.name)}
        standing = first, {name: view._replace(waiting=0) for name, view in views.items()}
        if self._swept.get(stream.name) == standing:
            return
        await pipeline.follower.catch_up()
        await pipeline.reports.catch_up()
        if pipeline.lives.has_returned or pipeline.state.unreadable:
            return
        subjects: dict[str, tuple[Subscription, ConsumerView] | None] = {}  # None: its subscription has ended
        unfinished = end + 1
        for subject in info["state"].get("subjects", {}):
            _, _, agent, _, name = subject.split(".")
            subscription = pipeline.state.members.get((agent, name))
            view = views.get(name, ConsumerView())
            subjects[subject] = (subscription, view) if subscription else None
            if subscription:
                await self._find_returned(subscription, view)
                oldest = await self._jetstream.next(stream, 0 if view.repeated else view.floor, subject)
                unfinished = min(unfinished, oldest.sequence) if oldest else unfinished
        is_swept = await self._remove(
            stream, first, end, unfinished, partial(self._finished, stream, subjects)
        )
        if is_swept and not any(view.repeated > view.working for view in views.values()):
            self._swept[stream.name] = standing

    async def _sweep_held(self) -> None:
        stream = self._connection.streams.held
        held, end = self._pipeline.gates.unreleased()
        state = await self._jetstream.state(stream)
        standing = state.first, end, len(held)
        if not 0 < state.first <= end or self._swept.get(stream.name) == standing:
            return

        async def released() -> list[int]:
            return [each for each in await self._sequences(stream, None) if each <= end and each not in held]

        if await self._remove(stream, state.first, end, min(held, default=end + 1), released):
            self._swept[stream.name] = standing

    async def _remove(
        self,
        stream: Stream,
        first: int,
        end: int,
        unfinished: int,
        finished: Callable[[], Awaitable[list[int]]],
    ) -> bool:
        """`unfinished` is the oldest sequence that must stay. Return whether no finished copy is left."""
        stands_still = self._firsts.get(stream.name) == first
        self._firsts[stream.name] = first
        if unfinished > end or unfinished - first > _FEW_COPIES:
            await self._remover.purge(stream, unfinished)
            return False
        if not stands_still:  # it may be empty soon
            return False
        sequences = await finished()
        if len(sequences) <= _FEW_COPIES:
            return not await self._remover.overwrite_some(stream, sequences)
        await self._remover.delete(stream, sequences)
        return True

    async def _finished(
        self, stream: Stream, subjects: dict[str, tuple[Subscription, ConsumerView] | None]
    ) -> list[int]:
        found: list[int] = []
        for subject, served in subjects.items():
            if served is None:
                found += await self._left_by_an_ended(stream, subject)
                continue
            subscription, view = served
            async with aclosing(self._pipeline.outcomes.copies(subscription, finished_too=True)) as pages:
                async for copies in pages:
                    found += [each.message.sequence for each in copies if each.is_finished]
                    if copies[-1].message.sequence >= view.handed:
                        break
        return found

    async def _left_by_an_ended(self, stream: Stream, subject: str) -> list[int]:
        sequences = await self._sequences(stream, subject)
        await self._pipeline.follower.catch_up()
        _, _, agent, _, name = subject.split(".")
        is_made_again = (agent, name) in self._pipeline.state.members
        return [] if is_made_again else sequences

    async def _sequences(self, stream: Stream, subject: str | None) -> list[int]:
        async with StreamReader(self._connection, stream, subject=subject, headers_only=True) as reader:
            return [each.sequence async for page in reader.drain() for each in page]

    async def _find_returned(self, subscription: Subscription, view: ConsumerView) -> None:
        """The report that the server has returned a copy can be lost. The consumer still counts the copy."""
        key = subscription.key
        earlier = self._in_doubt.pop(key, set())
        if view.repeated <= view.working:
            return
        async with aclosing(self._pipeline.outcomes.copies(subscription)) as pages:
            async for copies in pages:
                for copy in copies:
                    sequence = copy.message.sequence
                    if sequence > view.floor:
                        return
                    if copy.is_in_doubt and sequence not in earlier:  # its report may be on its way
                        self._in_doubt.setdefault(key, set()).add(sequence)
                    else:
                        self._pipeline.lives.note_returned(key, sequence)
