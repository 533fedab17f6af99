"""Reading artifacts back."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from sembus._client.models import wire_filter
from sembus._client.session import Session
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact
from sembus_core.protocol.base import type_name
from sembus_core.protocol.reading import COUNT, GET, LIST, GetRequest, ListRequest, Selection

Types = str | type[BaseModel] | Sequence[str | type[BaseModel]] | None

_PAGES = (100, 400, 2000)  # they grow, so that the first artifact comes soon


def _selection(types: Types, where: Mapping[str, Any] | None) -> dict[str, Any]:
    several = types if isinstance(types, list | tuple | set | frozenset) else [types]
    names = [type_name(each) for each in several]
    return {"type": None if types is None else names, "where": wire_filter(types, where)}


class Reading:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def get(
        self, id: Artifact | ArtifactName | str, *, producer: str | None = None, revision: int | None = None
    ) -> StoredArtifact:
        """The current revision, or the one named. Raises NotFound if it is unknown, gone or hidden."""
        name = self._session.name_of(id, producer)
        return await self._session.call(
            GET, GetRequest.checked(id=name.id, producer=name.producer, revision=revision)
        )

    async def count(self, type: Types = None, where: Mapping[str, Any] | None = None) -> int:
        """How many artifacts `list` would give."""
        return (await self._session.call(COUNT, Selection.checked(**_selection(type, where)))).count

    async def list(
        self, type: Types = None, where: Mapping[str, Any] | None = None, *, newest_first: bool = False
    ) -> AsyncIterator[StoredArtifact]:
        """Every current artifact that you may see, once, in the order of their last change."""
        request = ListRequest.checked(**_selection(type, where), newest_first=newest_first)
        limits, cursor = iter(_PAGES), None
        while True:
            update = {"limit": next(limits, _PAGES[-1]), "cursor": cursor}
            page = await self._session.call(LIST, request.model_copy(update=update))
            for artifact in page.artifacts:
                yield artifact
            cursor = page.cursor
            if cursor is None:
                return
