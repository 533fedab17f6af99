"""The request that waits for a question's first answer."""

import asyncio
import time

from sembus_core.errors import Forbidden
from sembus_core.log import Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.coordination import Answer, AnswerRequest
from sembus_router.api.places import place_of
from sembus_router.api.trace import TraceApi
from sembus_router.delivery.states import UNFINISHED, deliveries_in
from sembus_router.history.rows import Caused, Queued
from sembus_router.history.verdicts import names_of
from sembus_router.parts import Pipeline

_FIRST_LOOK, _LONGEST_LOOK = 0.05, 0.5  # seconds between looks at the takers
_NEAR = 2_000  # records; further back, the history is quicker than the log


class AskApi:
    def __init__(self, pipeline: Pipeline, traces: TraceApi) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._traces = traces

    async def answer(self, request: AnswerRequest, caller: str) -> Answer:
        if request.question.producer != caller:
            raise Forbidden("only the agent that asked waits for the answer")
        deadline = time.monotonic() + request.wait
        await self._log.progress.reach(min(request.question.revision, await self._end_for(request)))
        question = await self._log.get(request.question, caller)
        watching = asyncio.create_task(self._first_answer(question, request.question.ref))
        giving_up = asyncio.create_task(self._without_answer(question))
        try:
            # Long enough for one look, even where the caller does not wait.
            timeout = max(deadline - time.monotonic(), _LONGEST_LOOK)
            await asyncio.wait([watching, giving_up], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            found = watching.result() if watching.done() else None
            if found is None and giving_up.done() and giving_up.result().status == "no_answer":
                # An answer is stored before its delivery is acknowledged.
                found = await self._first_answer(question, request.question.ref, await self._log.end())
            if found:
                return Answer(status="answered", artifact=found)
            return giving_up.result() if giving_up.done() else Answer(status="open")
        finally:
            watching.cancel()
            giving_up.cancel()

    async def _end_for(self, request: AnswerRequest) -> int:
        known = self._log.progress.end
        return known if request.question.revision <= known else await self._log.end()

    async def _first_answer(
        self, question: StoredArtifact, ref: str, until: int | None = None
    ) -> StoredArtifact | None:
        pipeline, after = self._pipeline, question.revision
        if (recorded := pipeline.lease.checkpoint.shares[0].upkeep) > after + _NEAR:
            rows = (await pipeline.history.read([after]))[after]
            found = await self._log.artifacts(
                [row.effect for _, row in rows if isinstance(row, Caused) and row.answers]
            )
            for _, artifact in sorted(found.items()):
                if self._answers(artifact, question, ref):
                    return artifact
            after = recorded
        async for page in self._log.pages(after, until):
            for entry in page.entries:
                if (
                    isinstance(entry, Published)
                    and isinstance(entry.brief, StoredArtifact)
                    and self._answers(entry.brief, question, ref)
                ):
                    return entry.artifact
        return None

    def _answers(self, artifact: StoredArtifact, question: StoredArtifact, ref: str) -> bool:
        to = artifact.reply_to
        if to is None or to.ref != ref or to.revision != question.revision:
            return False
        return artifact.is_visible_to(question.producer) and question.is_visible_to(artifact.producer)

    async def _without_answer(self, question: StoredArtifact) -> Answer:
        """Returns once no answer can come from a handler."""
        pipeline, pause = self._pipeline, _FIRST_LOOK
        sequence = 0 if question.deliver_at else question.revision
        while not (sequence := sequence or (await place_of(pipeline, question)).sequence):  # noqa: ASYNC110
            await asyncio.sleep(_LONGEST_LOOK)
        await pipeline.progress.reach(question.type, sequence, None)
        while True:
            rows = (await pipeline.history.read([question.revision]))[question.revision]
            if not (takers := deliveries_in(rows)):
                aside = any(isinstance(row, Queued) and row.queue == "rejected" for _, row in rows)
                return Answer(
                    status="no_match",
                    near_misses=self._traces.near_misses(question, rows, question.producer),
                    reason="it was set aside in the rejected queue" if aside else "no subscription takes it",
                )
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_LOOK)
            await pipeline.follower.catch_up()
            outcomes = await pipeline.outcomes.of(takers)
            if all(each.state not in UNFINISHED for each in outcomes):
                # A deadline or an assignment may have passed it on meanwhile.
                again = (await pipeline.history.read([question.revision]))[question.revision]
                if len(again) == len(rows):
                    names = (names_of(pipeline.state, each.origin.subscription) for each in takers)
                    ends = (
                        f"{name[1]} ({each.state})"
                        for name, each in zip(names, outcomes, strict=True)
                        if name
                    )
                    return Answer(status="no_answer", reason=f"none came from {', '.join(ends)}")
