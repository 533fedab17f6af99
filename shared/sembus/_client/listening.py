"""Hearing of the answers to an agent's questions. One request is open, however many questions are."""

import asyncio
import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sembus._client.background import Background
from sembus_core.errors import NotFound, SembusError
from sembus_core.nats import Connection
from sembus_core.protocol import coordination as wire
from sembus_core.protocol.coordination import MAX_WATCHED_PER_REQUEST, Answer, AnswerPart, Watched
from sembus_core.receiving import PASSING

_WAIT_SECONDS = 20.0
_PAUSE_SECONDS = 0.2
_SILENCE_SECONDS = 5.0


@dataclass(eq=False)
class Watch:
    """After a restart of the router, the parts that it still has come again from the first."""

    wanted: Watched
    news: asyncio.Queue[AnswerPart | Answer | SembusError] = field(default_factory=asyncio.Queue)
    trouble: str | None = None  # why the router cannot be heard
    is_over: bool = False  # the router has said its last word


@contextmanager
def watching(connection: Connection, wanted: Watched) -> Iterator[Watch]:
    """A listener hears of a question only once, so a second call for the same question gets another."""
    revision = wanted.question.revision
    listeners = (_Listener.of(connection, number) for number in itertools.count())
    listener = next(each for each in listeners if revision not in each.watches)
    watch = Watch(wanted)
    listener.add(watch)
    try:
        yield watch
    finally:
        listener.drop(watch)


class _Listener(Background):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.watches: dict[int, Watch] = {}  # by the question's revision
        self._added: dict[int, Watch] = {}  # those that the router has yet to hear of
        self._dropped: list[int] = []
        self._changed = asyncio.Event()

    def add(self, watch: Watch) -> None:
        revision = watch.wanted.question.revision
        self.watches[revision] = watch
        self._added[revision] = watch
        self._changed.set()

    def drop(self, watch: Watch) -> None:
        revision = watch.wanted.question.revision
        del self.watches[revision]
        if self._added.pop(revision, None) is None and not watch.is_over:
            self._dropped.append(revision)
            self._changed.set()

    async def run(self) -> None:
        while self.watches:
            try:
                await self._listen(secrets.token_hex(12))
            except SembusError as error:
                is_passing = isinstance(error, (*PASSING, NotFound)) and not self.connection.nc.is_closed
                for watch in self.watches.values():
                    watch.trouble = str(error)
                    if not is_passing:
                        watch.news.put_nowait(error)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _listen(self, name: str) -> None:
        """Until a request for news ends with nothing to wait for. The router keeps none of this on disk."""
        self._added = {revision: each for revision, each in self.watches.items() if not each.is_over}
        self._dropped = []
        await self._tell(name, first=True)
        tasks = [asyncio.create_task(self._keep_telling(name)), asyncio.create_task(self._keep_hearing(name))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)
        finally:
            for task in tasks:
                task.cancel()

    async def _keep_telling(self, name: str) -> None:
        while True:
            while self._added or self._dropped:
                await self._tell(name, first=False)
            self._changed.clear()
            await self._changed.wait()

    async def _tell(self, name: str, first: bool) -> None:
        revisions = list(itertools.islice(self._added, MAX_WATCHED_PER_REQUEST))
        added = [self._added.pop(revision) for revision in revisions]
        dropped = self._dropped
        self._dropped = []
        request = wire.WatchRequest(
            listener=name, first=first, add=[each.wanted for each in added], drop=dropped
        )
        await self.connection.call(wire.WATCH, request, silence=_SILENCE_SECONDS)
        for watch in added:
            watch.trouble = None

    async def _keep_hearing(self, name: str) -> None:
        request = wire.NewsRequest(listener=name, wait=_WAIT_SECONDS)
        while True:
            news = await self.connection.call(wire.NEWS, request, silence=_SILENCE_SECONDS)
            for part in news.parts:
                if part.question in self.watches:
                    self.watches[part.question].news.put_nowait(part)
            for revision, answer in news.answers.items():
                if revision in self.watches:
                    self.watches[revision].is_over = answer.status != "open"
                    self.watches[revision].news.put_nowait(answer)
            if not (news.parts or news.answers or self.watches):
                return
