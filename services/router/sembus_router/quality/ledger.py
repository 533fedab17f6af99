"""Reading the history and the reviewers' answers into tables.

It reads nothing until it is first asked, and from then on only what is new.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import TypeVar

from sembus_core.log import Event
from sembus_core.nats import Stored, StreamReader
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.reviews import TOPIC, ReviewChange
from sembus_router.history.rows import Timed, decode, row_of
from sembus_router.history.verdicts import names_of
from sembus_router.parts import Pipeline
from sembus_router.quality.routings import Scope
from sembus_router.quality.tables import Tables

_ROWS_AT_ONCE = 5_000
_TRIM_SECONDS = 3_600

T = TypeVar("T")


class Ledger:
    def __init__(self, pipeline: Pipeline, report: Callable[[str, str], None]) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._report = report
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._reading = asyncio.Lock()
        self._history_position = 0
        self._log_position = 0
        self._trimmed = time.monotonic()

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self._log.epoch)

    async def ask(self, question: Callable[[Tables], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, question, self._tables)

    async def catch_up(self) -> None:
        """See all that any router has recorded so far."""
        await self._pipeline.follower.catch_up()
        async with self._reading:
            await self._read_history()
            await self._read_answers()
            if time.monotonic() > self._trimmed + _TRIM_SECONDS:
                self._trimmed = time.monotonic()
                kept_from_ms = self._pipeline.history.kept_from_ns // 10**6
                await self.ask(lambda tables: tables.drop_before(kept_from_ms))

    async def artifacts(
        self, revisions: Sequence[int], agent: str, *, current: bool = True
    ) -> dict[int, StoredArtifact]:
        """Those that an agent may see. What is gone or replaced is noted, so that no list has it again."""
        found = await self._log.artifacts(revisions)
        gone = [each for each in revisions if each not in found and each <= self._log.position]
        replaced = []
        visible = {}
        for revision, artifact in found.items():
            row = self._log.revisions.current_row(bytes.fromhex(ref_of(artifact.producer, artifact.id)))
            if row is None:
                continue
            if row.sequence != revision:
                replaced.append(revision)
            is_wanted = row.sequence == revision or not current
            if is_wanted and row.is_visible_to(agent) and artifact.is_visible_to(agent):
                visible[revision] = artifact
        if gone or replaced:
            await self.ask(lambda tables: tables.set_aside(gone, replaced))
        return visible

    async def _read_history(self) -> None:
        connection = self._pipeline.connection
        subject = connection.subjects.history("artifacts", "*")
        reader = StreamReader(
            connection, connection.streams.history, after=self._history_position, subject=subject
        )
        async with reader:
            async for messages in reader.drain():
                # The rows may name a subscription that another router has only just declared.
                await self._pipeline.follower.catch_up()
                scope_of = self._scopes()
                await self.ask(lambda tables: self._add(tables, messages, scope_of))  # noqa: B023
            self._history_position = reader.position

    def _add(self, tables: Tables, messages: list[Stored], scope_of: Callable[[int], str | None]) -> None:
        rows: list[Timed] = []
        for message in messages:
            if message.sequence <= self._history_position:
                continue
            try:
                time_ns, stored = decode(message.body)
                rows += [(time_ns, row_of(row)) for row in stored]
            except ValueError as error:
                self._report(f"history record {message.sequence}", str(error))
            if len(rows) >= _ROWS_AT_ONCE or message is messages[-1]:
                tables.add_rows(rows, scope_of)
                rows = []
                self._history_position = message.sequence

    def _scopes(self) -> Callable[[int], str | None]:
        state = self._pipeline.state
        units = {group.unit.id: name for name, group in state.groups.items()}

        @cache
        def scope_of(id: int) -> str | None:
            if id < 0:
                return units.get(id)
            names = names_of(state, id)
            return Scope(names[2], names[0]).key if names else None

        return scope_of

    async def _read_answers(self) -> None:
        end = self._pipeline.follower.position.value
        if end > self._log_position:
            async for event in self._log.events(TOPIC, after=self._log_position, until=end):
                await self._add_answer(event)
            self._log_position = end

    async def _add_answer(self, event: Event) -> None:
        try:
            change = ReviewChange.decode(event.body)
        except ValueError:
            self._report(f"log record {event.sequence}", f"{event.agent} reviewed; upgrade the router")
            return
        ref = event.ref or ""
        if not self._log.revisions.counted(ref, change.revision):
            # After an import, or the expiry of an old revision, the artifact has another number.
            current = self._log.current(ref)
            if current is None or current > event.sequence:
                return
            change = change.model_copy(update={"revision": current})
        await self.ask(lambda tables: tables.add_answer(change, event.sequence, event.agent, ref))
