"""Requests that forget many artifacts: those that pass a filter, a thread, or what an artifact led to."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from sembus_core.errors import InvalidInput
from sembus_core.log import LogReader, links, ranges
from sembus_core.log.listing import Listing
from sembus_core.log.threads import ThreadId
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol import retention as wire
from sembus_core.protocol.artifacts import ArtifactName, digest, ref_of
from sembus_service import Service

_SCANNED_ROWS = 8192
_READ_AT_ONCE = 64  # artifacts, each of which may be large
_OF_ANOTHER = "forget another agent's artifacts"


class ForgetApi:
    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._settings = connection.settings
        self._log = log

    def serve(self, service: Service) -> None:
        service.handle(wire.FORGET_MANY, self.forget_many, concurrency=1)
        service.handle(wire.FORGET_CAUSED, self.forget_caused, concurrency=4)

    async def forget_many(self, request: wire.ForgetRequest, agent: str) -> wire.ForgetReport:
        operator = self._settings.is_operator(agent)
        if request.producer not in (None, agent):
            self._settings.require_operator(agent, _OF_ANOTHER)
        producer = request.producer if operator else agent
        position = await self._log.catch_up()
        if request.confirm is not None:
            if request.confirm > position:
                raise InvalidInput(
                    "`confirm` is not the position of an earlier reply; count again without it"
                )
            position = request.confirm
        names: list[ArtifactName] = []
        async for window in Listing(self._log, request, None if operator else agent, position).windows():
            for row, artifact in window.found:
                # One that was replaced since the count is not what the caller agreed to.
                if artifact.revision == row.sequence and producer in (None, artifact.producer):
                    names.append(ArtifactName(producer=artifact.producer, id=artifact.id))
        if request.caused:
            receipt = await self._with_effects((bytes.fromhex(name.ref) for name in names), agent, position)
            names = receipt.forgotten
        if request.confirm is not None:
            await self._forget(names)
        counts = Counter(name.producer for name in names)
        return wire.ForgetReport(count=len(names), producers=dict(counts), position=position)

    async def forget_caused(self, request: wire.ForgetCausedRequest, agent: str) -> wire.ForgetReceipt:
        owner = request.producer or agent
        if owner != agent:
            self._settings.require_operator(agent, _OF_ANOTHER)
        position = await self._log.catch_up()
        if request.thread is None:
            roots = [bytes.fromhex(ref_of(owner, request.id or ""))]
        else:
            roots = links.thread_refs(self._log.revisions.db, ThreadId.of(request.thread, owner))
        receipt = await self._with_effects(roots, agent, position)
        position = await self._forget(receipt.forgotten)
        return receipt.model_copy(update={"position": position})

    async def _with_effects(self, roots: Iterable[bytes], agent: str, until: int) -> wire.ForgetReceipt:
        """The roots and what they led to, by whether the agent may forget each."""
        index = self._log.revisions
        refs = dict.fromkeys(roots)
        after = 0
        while refs and after < until:
            end = ranges.further(index, None, after, until, _SCANNED_ROWS)
            links.add_effects(index.db, refs, after, end)
            after = end
            await asyncio.sleep(0)
        operator = self._settings.is_operator(agent)
        ordered = list(refs)
        forgotten: list[ArtifactName] = []
        kept: list[ArtifactName] = []
        for start in range(0, len(ordered), _READ_AT_ONCE):
            heads = filter(None, map(index.head, ordered[start : start + _READ_AT_ONCE]))
            revisions = [head.sequence for head in heads]
            found = await self._log.artifacts(revisions)
            for artifact in (found[revision] for revision in revisions if revision in found):
                name = ArtifactName(producer=artifact.producer, id=artifact.id)
                if operator or artifact.producer == agent:
                    forgotten.append(name)
                elif artifact.is_visible_to(agent):
                    kept.append(name)
        return wire.ForgetReceipt(forgotten=forgotten, kept=kept)

    async def _forget(self, names: list[ArtifactName]) -> int:
        """Effects go before their causes, so that a second try after a failure still finds the rest."""
        stream = self._connection.streams.log
        subjects = self._connection.subjects
        tombstones = [
            Outgoing(stream, subjects.forget(name.producer), digest(name.id).encode())
            for name in reversed(names)
        ]
        return max(await self._connection.store_many(tombstones), default=0)
