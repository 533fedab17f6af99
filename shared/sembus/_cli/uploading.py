"""Publishes rows in batches, so that a bad one costs only itself."""

import asyncio
import json
import queue
import threading
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from sembus import Artifact, Bus, Receipt
from sembus._cli import output
from sembus._cli.running import connect
from sembus._client.inheritance import receipt_of
from sembus._files import BadRow, Row, Rows
from sembus_core.errors import InvalidInput, NotFound, SembusError
from sembus_core.protocol.artifacts import check_payload, digest
from sembus_core.protocol.names import is_name
from sembus_core.text import text_of
from sembus_core.times import is_date_alone

_BATCH = 500


class Upload:
    """`template` holds the envelope that all rows share; the columns give each its own id and time."""

    def __init__(
        self,
        rows: Rows,
        template: Artifact,
        id_column: str | None,
        time_column: str | None,
        zone: tzinfo | None,
    ) -> None:
        self.published = 0
        self.bad = 0
        self._rows = rows
        self._envelope = template.model_dump(exclude={"payload"}, exclude_defaults=True)
        self._id_column = id_column
        self._time_column = time_column
        self._zone = zone
        self._first_lines: dict[str, int] = {}
        self._replacing = _Lines()
        self._textless = _Lines()

    async def run(self, causes: list[str]) -> None:
        rows = self._rows
        async with connect() as bus:
            if causes:
                self._envelope["caused_by"] = [dict(await _cause(bus, name)) for name in causes]
            with output.progress("Publishing", rows.total) as advance:
                try:
                    async for batch in _arriving(rows) if rows.total is None else _batches(rows):
                        await self._send(bus, batch)
                        advance(len(batch))
                except SembusError as error:
                    if not self.published:
                        raise
                    raise type(error)(f"stopped after {self.published:,} rows: {error}") from None
        if self._replacing.count:
            output.warn(f"{rows.name}: an earlier row with the same id was replaced by {self._replacing}")
        if self._textless.count:
            output.warn(f"{rows.name}: there is no text to match by meaning in {self._textless}")

    async def _send(self, bus: Bus, batch: list[Row | BadRow]) -> None:
        good = []
        for row in batch:
            if isinstance(row, BadRow):
                self._refuse(row)
                continue
            try:
                good.append((row.line, self._artifact(row)))
            except InvalidInput as error:
                self._refuse(BadRow(row.line, str(error)))
        try:
            self.published += len(await bus.publish_many(artifact for _, artifact in good))
        except InvalidInput:
            # None was stored. One at a time, only the row that is too large is refused.
            for line, artifact in good:
                try:
                    await bus.publish(artifact)
                    self.published += 1
                except InvalidInput as error:
                    self._refuse(BadRow(line, str(error)))

    def _refuse(self, row: BadRow) -> None:
        self.bad += 1
        output.error(f"{self._rows.name}: {row}")

    def _artifact(self, row: Row) -> Artifact:
        check_payload(row.fields)
        fields: dict[str, Any] = {**self._envelope, "payload": row.fields}
        time = row.text(self._time_column) if self._time_column is not None else ""
        if time:
            fields["created_at"] = _instant(time, self._zone)
        if self._id_column is not None:
            id = row.text(self._id_column)
            if not id or isinstance(row.value(self._id_column), dict | list):
                raise InvalidInput(f"its {self._id_column!r} is neither text nor a number; give it an id")
            if "if_revision" not in fields:  # with a condition, a second run is a conflict and no repeat
                # The envelope counts too, so that a run with other tags or visibility takes effect.
                fields["idempotency_key"] = digest(json.dumps(fields, sort_keys=True, default=str))
            fields["id"] = id
            # A pipe may never end, and there a repeated id is an update.
            if self._rows.total and self._first_lines.setdefault(id, row.line) != row.line:
                self._replacing.add(row.line)
        if "text_fields" in fields and not text_of(row.fields, fields["text_fields"]).joined:
            self._textless.add(row.line)
        return Artifact.checked(**fields)


class _Lines:
    """The rows that one warning is about."""

    def __init__(self) -> None:
        self.count = 0
        self._first = 0

    def add(self, line: int) -> None:
        self.count += 1
        self._first = self._first or line

    def __str__(self) -> str:
        return f"line {self._first}" + (f" and {self.count - 1:,} more" if self.count > 1 else "")


async def _cause(bus: Bus, name: str) -> Receipt:
    """An id may hold a slash itself, so this agent's own are tried first."""
    producer, slash, id = name.partition("/")
    try:
        return receipt_of(await bus.get(name))
    except NotFound:
        if not (slash and is_name(producer)):
            raise
    return receipt_of(await bus.get(id, producer=producer))


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(
            f"--timezone {name[:40]} is unknown; give one such as UTC or Europe/Berlin"
        ) from None


def _instant(text: str, zone: tzinfo | None) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(
            f"{text[:40]!r} is not an ISO 8601 time; write it as 2030-01-31T09:00:00Z"
        ) from None
    if time.tzinfo:
        return time
    if zone or is_date_alone(text):
        return time.replace(tzinfo=zone or UTC)
    raise InvalidInput(f"{text[:40]!r} has no time zone; name the column's, as in --timezone UTC")


async def _batches(rows: Iterable[Row | BadRow]) -> AsyncIterator[list[Row | BadRow]]:
    rest = iter(rows)
    while True:
        batch = list(islice(rest, _BATCH))
        if not batch:
            return
        yield batch


async def _arriving(rows: Iterable[Row | BadRow]) -> AsyncIterator[list[Row | BadRow]]:
    """Whatever has come down a pipe so far, without waiting for a batch to fill."""
    ready: queue.Queue[Row | BadRow | SembusError | None] = queue.Queue(2 * _BATCH)

    def read() -> None:
        try:
            for row in rows:
                ready.put(row)
        except SembusError as error:
            ready.put(error)
        finally:
            ready.put(None)

    # A daemon, because a read from a silent pipe cannot be cancelled and must not delay the exit.
    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [ready.get_nowait() for _ in range(min(ready.qsize(), _BATCH))]
        batch = [item for item in items if isinstance(item, Row | BadRow)]
        if batch:
            yield batch
        for item in items[len(batch) :]:
            if item is None:
                return
            if isinstance(item, SembusError):
                raise item
        if not items:
            await asyncio.sleep(0.01)
