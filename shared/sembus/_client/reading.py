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
        """Read one artifact.

        Args:
            id: Its id, its receipt or itself.
            producer: Whose id it is; by default this agent's.
            revision: An earlier revision; by default the current.

        Returns:
            The stored artifact.

        Raises:
            NotFound: It is unknown, forgotten, expired or hidden from this agent.
        """
        name = self._session.name_of(id, producer)
        return await self._session.call(
            GET, GetRequest.checked(id=name.id, producer=name.producer, revision=revision)
        )

    async def count(self, type: Types = None, where: Mapping[str, Any] | None = None) -> int:
        """Count the current artifacts that this agent may see.

        Args:
            type: A type's name, a model or a list of them; by default every type.
            where: A filter that they must pass.

        Returns:
            How many `list` would give.

        Raises:
            InvalidInput: The filter is wrong.
        """
        return (await self._session.call(COUNT, Selection.checked(**_selection(type, where)))).count

    async def list(
        self, type: Types = None, where: Mapping[str, Any] | None = None, *, newest_first: bool = False
    ) -> AsyncIterator[StoredArtifact]:
        """List the current artifacts that this agent may see.

        Args:
            type: A type's name, a model or a list of them; by default every type.
            where: A filter that they must pass.
            newest_first: By default the oldest come first.

        Yields:
            Each artifact once, in the order of their last change.

        Raises:
            InvalidInput: The filter is wrong.
        """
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
