"""Requests that read artifacts back from the log, or write one on a condition. They need no search index."""

import re
import time
from contextlib import aclosing
from functools import partial

from sembus_core.errors import Forbidden, InvalidInput
from sembus_core.log import LogReader
from sembus_core.log.conditional import require_revision
from sembus_core.log.database import State
from sembus_core.log.listing import Listing
from sembus_core.log.messages import artifact_message
from sembus_core.log.revisions import LAST, Place
from sembus_core.nats import Connection
from sembus_core.nats.streams import time_of
from sembus_core.protocol import reading as wire
from sembus_core.protocol.artifacts import PUBLISH_IF, Artifact, ArtifactName, Receipt, StoredArtifact, digest
from sembus_service import Service

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,18})-([0-9]{1,18})")
_PAGE_BYTES = 4 * 1024 * 1024
_PAGE_SECONDS = 2.0


class ArtifactApi:
    def __init__(self, log: LogReader) -> None:
        self._log = log

    def serve(self, service: Service) -> None:
        service.handle(PUBLISH_IF, partial(self.publish_if, service.connection), concurrency=64)
        service.handle(wire.GET, self.get)
        service.handle(wire.REVISIONS, self.revisions, concurrency=8, only_reads=True)
        service.handle(wire.LIST, self.page, concurrency=2, only_reads=True)
        service.handle(wire.COUNT, self.count, concurrency=2, only_reads=True)

    async def publish_if(self, connection: Connection, artifact: Artifact, agent: str) -> Receipt:
        if artifact.id is None or artifact.if_revision is None:
            raise InvalidInput("a conditional publish needs an `id` and an `if_revision`; give both")
        if artifact.producer not in (None, agent):
            raise Forbidden(f"{agent} cannot publish as {artifact.producer}; leave `producer` out")
        name = ArtifactName(producer=agent, id=artifact.id)
        index = self._log.revisions
        key = artifact.idempotency_key and bytes.fromhex(digest(artifact.idempotency_key))
        current = 0

        def decide() -> bool:
            nonlocal current
            head = index.head(bytes.fromhex(name.ref))
            current = head.sequence if head else 0
            if head and key and head.key == key:
                return False  # a retry of the write that made this revision
            wanted = artifact.if_revision or 0
            # The receipt of a repeat names the repeat, which stands for the revision that it repeats.
            if head and wanted > head.position and index.state(name.ref, wanted) == State.REPEAT:
                wanted = current
            require_revision(repr(name.id[:80]), current, wanted)
            return True

        unconditional = artifact.model_copy(update={"if_revision": None})
        message = artifact_message(connection, agent, unconditional)
        written = await self._log.conditional.revision(name.ref, message, decide)
        return Receipt(producer=agent, id=name.id, revision=written or current)

    async def get(self, request: wire.GetRequest, agent: str) -> StoredArtifact:
        await self._log.catch_up()
        name = ArtifactName(producer=request.producer or agent, id=request.id)
        return await self._log.get(name, agent, request.revision)

    async def revisions(self, request: wire.RevisionsRequest, agent: str) -> wire.RevisionList:
        current = await self.get(wire.GetRequest(id=request.id, producer=request.producer), agent)
        ref = bytes.fromhex(ArtifactName(producer=current.producer, id=current.id).ref)
        found = self._log.revisions.history(ref, agent, request.before or LAST, request.limit)
        revisions = [
            wire.RevisionInfo(revision=revision, type=type, stored_at=time_of(time_ns))
            for revision, type, time_ns in found
        ]
        return wire.RevisionList(revisions=revisions)

    async def count(self, request: wire.Selection, agent: str) -> wire.Count:
        until = await self._log.catch_up()
        listing = Listing(self._log, request, agent, until)
        return wire.Count(count=await listing.count())

    async def page(self, request: wire.ListRequest, agent: str) -> wire.ArtifactPage:
        until = await self._log.catch_up()
        start: Place | None = None
        if request.cursor is not None:
            until, start = _read_cursor(request.cursor, until)
        artifacts: list[StoredArtifact] = []
        size = 0
        deadline = time.monotonic() + _PAGE_SECONDS
        listing = Listing(self._log, request, agent, until)
        windows = listing.windows(start, request.newest_first, request.limit)
        async with aclosing(windows):
            async for window in windows:
                taken = window.found[: request.limit - len(artifacts)]
                artifacts += [artifact for _, artifact in taken]
                size += sum(row.size for row, _ in taken)
                if len(taken) < len(window.found):
                    last_row, _ = taken[-1]
                    start = last_row.place
                    break
                start = None if window.is_last else window.end
                if len(artifacts) == request.limit or size > _PAGE_BYTES or time.monotonic() > deadline:
                    break
        return wire.ArtifactPage(artifacts=artifacts, cursor=_cursor(until, start) if start else None)


def _cursor(until: int, start: Place) -> str:
    """The position at which the listing began, and the place after which its next page starts."""
    position, sequence = start
    return f"{until}-{position}-{sequence}"


def _read_cursor(cursor: str, log_end: int) -> tuple[int, Place]:
    found = _CURSOR.fullmatch(cursor)
    if found:
        until, position, sequence = map(int, found.groups())
        if until <= log_end:
            return until, (position, sequence)
    raise InvalidInput("the cursor is not from a page of this bus; start again without one")
