"""Requests about the index itself: what it holds, how far it has come, and computing vectors again."""

import time

from sembus_core.errors import NotFound, Unavailable
from sembus_core.log import LogReader
from sembus_core.protocol.artifacts import ref_of, ref_of_digest
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import Progress, ProgressRequest
from sembus_core.protocol.search import (
    DocumentsRequest,
    DocumentState,
    DocumentStates,
    Fresh,
    IndexStatus,
    ReindexRequest,
)
from sembus_core.settings import Settings
from sembus_retrieval.api.freshness import Freshness
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.search import status
from sembus_retrieval.storage.index import REINDEX_TOPIC

_NO_EMBEDDER = "the bus runs without an embedder"


class StatusApi:
    def __init__(
        self, settings: Settings, log: LogReader, worker: IndexWorker, words: WordWriter, fresh: Freshness
    ) -> None:
        self._settings = settings
        self._log = log
        self._worker = worker
        self._progress = worker.progress
        self._words = words
        self._fresh = fresh
        self._embeds = settings.embedder != "none"

    async def documents(self, request: DocumentsRequest, caller: str) -> DocumentStates:
        progress = self._progress
        await self._fresh.catch_up(request.after)
        refs = [ref_of_digest(caller, id_digest) for id_digest in request.digests]
        deadline = time.monotonic() + request.wait
        while self._embeds and not progress.outage and time.monotonic() < deadline:
            seen = progress.changes
            if not await self._worker.turn(status.awaited, refs):
                break
            await progress.changed(seen, deadline - time.monotonic())
        outage = progress.outage if self._embeds else _NO_EMBEDDER
        states = await self._worker.turn(status.documents, refs, outage)
        left_out = await self._left_out([ref for ref, state in zip(refs, states, strict=True) if not state])
        return DocumentStates(
            documents=[state or left_out.get(ref) for ref, state in zip(refs, states, strict=True)]
        )

    async def _left_out(self, refs: list[str]) -> dict[str, DocumentState]:
        """The states of those that exist, but whose type is not searchable."""
        states = {}
        for ref in refs if self._progress.left_out else ():
            row = self._log.revisions.current_row(bytes.fromhex(ref))
            if row is None or row.type not in self._progress.left_out:
                continue
            artifact = await self._log.artifact(row.sequence)
            if artifact:
                key = artifact.idempotency_key
                states[ref] = DocumentState(
                    revision=row.sequence, idempotency_key=key, chunks=0, pending=False, error=None
                )
        return states

    async def status(self, request: Fresh, caller: str) -> IndexStatus:
        await self._fresh.catch_up(request.after)
        await self._fresh.notice_model()
        return await self._worker.turn(status.status, caller, self._progress.outage)

    async def reindex(self, request: ReindexRequest, caller: str) -> IndexStatus:
        producer = request.producer or caller
        if request.id is None or producer != caller:
            self._settings.require_operator(caller, "reindex more than an id of the caller's own")
        if not self._embeds:
            raise Unavailable(f"{_NO_EMBEDDER}, so there are no vectors to compute; start it with one")
        ref = None if request.id is None else ref_of(producer, request.id)
        await self._fresh.catch_up(None)
        if ref and self._log.current(ref) is None:
            raise NotFound(f"{producer} has no artifact with that id; check the id and the producer")
        await self._fresh.notice_model()
        # Through the log, so that every replica does it.
        sequence = await self._log.append(REINDEX_TOPIC, caller, Empty(), about=ref)
        return await self.status(Fresh(after=sequence), caller)

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        progress = self._progress
        deadline = time.monotonic() + request.wait
        position = await self._log.end() if request.position is None else request.position
        lagging = await progress.lagging(position, request.wait)
        if lagging:
            return Progress(position=position, lagging=lagging)
        if not await progress.until(lambda: not progress.changing, max(deadline - time.monotonic(), 0)):
            return Progress(position=position, lagging="it is applying a changed `searchable` rule")
        await self._fresh.notice_model()
        left = max(deadline - time.monotonic(), 0)
        if self._embeds and not await progress.until(lambda: progress.embedded >= position, left):
            lagging = f"it has vectors for {max(progress.embedded, 0)} of {position} records"
            lagging += f"; {progress.outage}" if progress.outage else ""
        await self._words.commit(position)
        return Progress(position=position, lagging=lagging)
