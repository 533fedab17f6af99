"""Answers that are being streamed. Their parts are kept in memory only, until the answer is stored."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache, TTLCache

from sembus_core.nats import MESSAGE_ID
from sembus_core.protocol.base import Empty
from sembus_core.protocol.working import SendRequest, SentPart, Token
from sembus_router.delivery.outbox import origin_of
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Key

MAX_DRAFT_CHARS = 64 * 1024 * 1024  # of all questions together; past it the oldest drafts are dropped

_DRAFT_SECONDS = 3600
_PART_CHARS = 64  # what a part costs beside its text
_KNOWN_COPIES = 20_000


@dataclass(slots=True, eq=False)
class Draft:
    sender: Key
    attempt: int  # rises whenever the answer starts again, also where no attempt was used
    parts: list[str] = field(default_factory=list)
    size: int = 0


class Drafts:
    """A question has one draft. Where several take it, that is the first one's to send a part."""

    def __init__(self, pipeline: Pipeline, changed: Callable[[int], None]) -> None:
        self._pipeline = pipeline
        self._changed = changed
        self._drafts: TTLCache[int, Draft] = TTLCache(MAX_DRAFT_CHARS, _DRAFT_SECONDS, getsizeof=_size_of)
        self._revisions: LRUCache[tuple[Key, str], int] = LRUCache(_KNOWN_COPIES)

    def of(self, revision: int) -> Draft | None:
        return self._drafts.get(revision)

    def drop(self, revision: int, sender: Key | None = None) -> None:
        draft = self.of(revision)
        if draft and sender in (None, draft.sender):
            del self._drafts[revision]

    async def send(self, request: SendRequest, caller: str) -> Empty:
        copies = [((caller, part.subscription), part.ack) for part in request.parts]
        await asyncio.gather(*(self._look_up(*each) for each in set(copies) if each not in self._revisions))
        for copy, part in zip(copies, request.parts, strict=True):
            revision = self._revisions.get(copy)
            if revision:
                self._add(revision, copy[0], part)
        return Empty()

    async def _look_up(self, key: Key, token: str) -> None:
        """Only who has got a question can send parts of its answer."""
        stream, subject = self._pipeline.consumers.address(key)
        message = await self._pipeline.connection.jetstream.get(stream, Token.parse(token).sequence)
        is_own = message is not None and message.subject == subject
        self._revisions[key, token] = origin_of(message.headers[MESSAGE_ID])[1] if message and is_own else 0

    def _add(self, revision: int, sender: Key, part: SentPart) -> None:
        draft = self.of(revision)
        if draft and draft.sender != sender:
            return
        if part.index == 0:
            draft = Draft(sender, max(part.attempt, draft.attempt + 1 if draft else 1))
        if draft is None or part.index != len(draft.parts):  # a part was lost; the answer will fill the gap
            return
        draft.parts.append(part.text)
        draft.size += len(part.text) + _PART_CHARS
        if draft.size <= MAX_DRAFT_CHARS:
            self._drafts[revision] = draft  # so that the cache knows its new size
            self._changed(revision)


def _size_of(draft: Draft) -> int:
    return draft.size
