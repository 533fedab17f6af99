"""What an agent writes down for itself and for others."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict, Unpack

from sembus._client.publishing import Publisher
from sembus._client.searching import ProfileLike, Search
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Receipt
from sembus_core.protocol.names import check_name
from sembus_core.protocol.search import SearchResult


class SearchOptions(TypedDict, total=False):
    mode: str
    top_k: int
    field: str | None
    min_similarity: float
    now: datetime | str | None


class Notes:
    def __init__(self, agent: str, publisher: Publisher, search: Search) -> None:
        self._agent = agent
        self._publisher = publisher
        self._search = search

    async def write(
        self,
        content: str,
        confidence: float = 0.5,
        breadcrumbs: Mapping[str, Any] | None = None,
        private: bool = False,
        **extra: Any,
    ) -> Receipt:
        """Publish a `Note`. Every argument goes into its payload, where filters can see it."""
        if not isinstance(content, str) or not content.strip():
            raise InvalidInput("a note needs some text as its content")
        if breadcrumbs is not None and not isinstance(breadcrumbs, Mapping):
            raise InvalidInput('breadcrumbs are a JSON object, such as {"files": ["auth.py"]}')
        if not isinstance(confidence, int | float):
            raise InvalidInput("confidence is a number from 0 to 1")
        payload = {
            "content": content,
            "confidence": confidence,
            "breadcrumbs": dict(breadcrumbs or {}),
            "private": bool(private),
            **extra,
        }
        visible_to = [self._agent] if private else None
        return await self._publisher.publish(
            payload, type="Note", confidence=confidence, visible_to=visible_to
        )

    async def search(
        self,
        query: str,
        *,
        where: Mapping[str, Any] | None = None,
        profile: ProfileLike | None = "balanced",
        **options: Unpack[SearchOptions],
    ) -> SearchResult:
        """Search this agent's own notes. The options are those of `Bus.search`."""
        return await self.peek(self._agent, query, where=where, profile=profile, **options)

    async def peek(
        self,
        agent: str,
        query: str,
        *,
        where: Mapping[str, Any] | None = None,
        profile: ProfileLike | None = "balanced",
        **options: Unpack[SearchOptions],
    ) -> SearchResult:
        """Search another agent's notes, except the private ones."""
        if where is not None and not isinstance(where, Mapping):
            raise InvalidInput('`where` is a filter, such as {"outcome": "success"}')
        theirs = {"@producer": check_name(agent)}
        both = {"$and": [theirs, where]} if where else theirs
        return await self._search.search(query, type="Note", where=both, profile=profile, **options)
