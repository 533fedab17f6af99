"""The request that lists artifacts by their deliveries. It reads the history backwards, with no index."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import cache

from sembus_core.errors import InvalidInput
from sembus_core.filters import compile_filter
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.finding import FindRequest
from sembus_core.protocol.reading import ArtifactPage
from sembus_router.delivery.sifting import candidates, is_unmatched
from sembus_router.history.rows import BLOCK, Timed
from sembus_router.history.verdicts import names_of
from sembus_router.parts import Pipeline

_PAGE_SECONDS = 0.4
_PAGE_BYTES = 4 * 1024 * 1024
_MOST_BLOCKS_AT_ONCE = 8


class FindApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._is_operator = pipeline.connection.settings.is_operator

    async def find(self, request: FindRequest, caller: str) -> ArtifactPage:
        if request.went_to and request.state == "unmatched":
            raise InvalidInput("an unmatched artifact went to nobody; leave out `went_to` or `state`")
        await self._pipeline.follower.catch_up()
        deadline = time.monotonic() + _PAGE_SECONDS
        before = min(int(request.cursor or 2**63), self._log.position + 1)
        oldest = self._pipeline.lease.checkpoint.history_from + 1
        is_wanted = self._wanted(request.went_to)
        artifacts: list[StoredArtifact] = []
        size = 0
        blocks = 1
        while before > oldest:
            rows, first = await self._rows_before(before, blocks)
            owners = await self._recipients(rows, is_wanted, request.state)
            revisions = sorted(owners, reverse=True)
            for start in range(0, len(revisions), request.limit):
                page = revisions[start : start + request.limit]
                for artifact in await self._shown(page, owners, request, caller):
                    artifacts.append(artifact)
                    size += len(artifact.encode())
                    if len(artifacts) == request.limit or size > _PAGE_BYTES:
                        return ArtifactPage(artifacts=artifacts, cursor=str(artifact.revision))
                if time.monotonic() > deadline:
                    first = page[-1]
                    break
            before = first
            blocks = min(2 * blocks, _MOST_BLOCKS_AT_ONCE)
            if time.monotonic() > deadline:
                break
        return ArtifactPage(artifacts=artifacts, cursor=str(before) if before > oldest else None)

    def _wanted(self, address: str | None) -> Callable[[int], bool]:
        """Tells a subscription by its id, also after it has ended."""

        @cache
        def is_wanted(id: int) -> bool:
            names = names_of(self._pipeline.state, id)
            return names is not None and address in (None, names[1], f"{names[0]}/{names[1]}")

        return is_wanted

    async def _rows_before(self, before: int, blocks: int) -> tuple[dict[int, list[Timed]], int]:
        """The rows of the blocks below a revision, and the first revision that they cover."""
        last_block = (before - 1) // BLOCK
        starts = [number * BLOCK for number in range(max(last_block - blocks + 1, 0), last_block + 1)]
        reading = (self._pipeline.history.read(range(start, min(start + BLOCK, before))) for start in starts)
        read = await asyncio.gather(*reading)
        return {revision: own for block in read for revision, own in block.items() if own}, starts[0]

    async def _recipients(
        self, rows: Mapping[int, list[Timed]], is_wanted: Callable[[int], bool], state: str | None
    ) -> dict[int, set[str] | None]:
        """By revision: the agents whose deliveries pass. None for an unmatched artifact."""
        if state == "unmatched":
            return {revision: None for revision, own in rows.items() if is_unmatched(own)}
        deliveries = [each for own in rows.values() for each in candidates(own, is_wanted, state)]
        if state and deliveries:
            outcomes = await self._pipeline.outcomes.of(deliveries)
            deliveries = [each for each, now in zip(deliveries, outcomes, strict=True) if now.state == state]
        agents: dict[int, set[str]] = {}
        for delivery in deliveries:
            names = names_of(self._pipeline.state, delivery.origin.subscription)
            agents.setdefault(delivery.origin.revision, set()).update(names[:1] if names else ())
        return {**agents}

    async def _shown(
        self, revisions: list[int], owners: Mapping[int, set[str] | None], request: FindRequest, caller: str
    ) -> list[StoredArtifact]:
        """Those that are current, that the caller may see with their deliveries, and that pass the filter."""
        found = await self._log.artifacts(revisions)
        shown = []
        for artifact in filter(None, map(found.get, revisions)):
            agents = owners[artifact.revision]
            sees_delivery = (
                agents is None or caller in (*agents, artifact.producer) or self._is_operator(caller)
            )
            is_current = self._log.current(ref_of(artifact.producer, artifact.id)) == artifact.revision
            has_type = request.type is None or artifact.type in request.type
            if sees_delivery and is_current and has_type and artifact.is_visible_to(caller):
                shown.append(artifact)
        if not request.where:
            return shown
        where = compile_filter(request.where)
        return await asyncio.to_thread(
            lambda: [each for each in shown if where.matches(each.payload, each.envelope())]
        )
