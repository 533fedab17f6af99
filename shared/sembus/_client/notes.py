"""What an agent writes down for itself and for others."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack

from sembus._client.publishing import Publisher
from sembus._client.reading import Reading
from sembus._client.searching import ProfileLike, Search
from sembus_core.errors import Conflict, Forbidden, InvalidInput, NotFound
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt
from sembus_core.protocol.names import check_name
from sembus_core.protocol.search import SearchResult


class SearchOptions(TypedDict, total=False):
    mode: str
    top_k: int
    field: str | None
    passages: int
    min_similarity: float | None
    now: datetime | str | None


class Notes:
    """What an agent writes down for itself and for others, as `bus.notes`."""

    def __init__(self, agent: str, publisher: Publisher, search: Search) -> None:
        self._agent = agent
        self._publisher = publisher
        self._search = search

    async def write(
        self,
        /,
        content: str,
        confidence: float = 0.5,
        breadcrumbs: Mapping[str, Any] | None = None,
        private: bool = False,
        *,
        supersedes: Any = None,
        **extra: Any,
    ) -> Receipt:
        """Publish a new `Note`.

        Args:
            content: Its text.
            confidence: How sure the agent is, from 0 to 1. Searches rank by it too.
            breadcrumbs: A JSON object that leads back to the work, such as {"files": ["auth.py"]}.
            private: Whether it is hidden from other agents.
            supersedes: The hit, artifact or receipt that it corrects, an id of your own, or a list of those.
            **extra: Further fields of its payload, where filters can see them.

        Returns:
            Its receipt.

        Raises:
            InvalidInput: The content is blank.
        """
        names = self._names(supersedes)
        payload = _payload(content, confidence, breadcrumbs, private) | extra
        visible_to = [self._agent] if private else None
        note = Artifact.checked(
            type="Note", payload=payload, confidence=confidence, visible_to=visible_to, supersedes=names
        )
        return await self._publisher.publish(note)

    async def update(
        self,
        /,
        id: Artifact | ArtifactName | str,
        content: str,
        confidence: float | None = None,
        breadcrumbs: Mapping[str, Any] | None = None,
        private: bool | None = None,
        *,
        supersedes: Any = None,
        **extra: Any,
    ) -> Receipt:
        """Create or replace your note with this id. What is not given stays: a private note stays private.

        Args:
            id: The note, its receipt or its id.
            content: Its new text.
            confidence: How sure the agent is, from 0 to 1.
            breadcrumbs: A JSON object that leads back to the work.
            private: Whether it is hidden from other agents.
            supersedes: What it corrects, as for `write`.
            **extra: Further fields of its payload.

        Returns:
            The new revision's receipt.

        Raises:
            Forbidden: The note is another agent's.
            InvalidInput: The content is blank, or the id belongs to an artifact that is no note.
        """
        name = self._search.session.name_of(getattr(id, "artifact", id))
        if name.producer != self._agent:
            raise Forbidden(f"that is {name.producer}'s; correct it with notes.write(..., supersedes=)")
        corrected = None if supersedes is None else self._names(supersedes)
        while True:
            old = await self._read(name)
            visible_to = old.visible_to
            if private is not None:
                visible_to = [self._agent] if private else None
            sureness = old.confidence if confidence is None else confidence
            trail = old.payload.get("breadcrumbs") if breadcrumbs is None else breadcrumbs
            note = Artifact.checked(
                type="Note",
                id=name.id,
                payload=old.payload | _payload(content, sureness, trail, visible_to is not None) | extra,
                confidence=sureness,
                tags=old.tags,
                visible_to=visible_to,
                supersedes=old.supersedes if corrected is None else corrected,
                if_revision=old.revision,
            )
            with suppress(Conflict):  # then what the other write set must stay
                return await self._publisher.publish(note)

    async def search(
        self,
        query: str,
        *,
        where: Mapping[str, Any] | None = None,
        profile: ProfileLike | None = "balanced",
        **options: Unpack[SearchOptions],
    ) -> SearchResult:
        """Search this agent's own notes.

        Args:
            query: Plain text.
            where: A filter that the notes must pass.
            profile: How relevance, confidence and age are weighed, as for `Bus.search`.
            **options: As for `Bus.search`.

        Returns:
            The `hits`, best first.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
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
        """Search another agent's notes, except the private ones.

        Args:
            agent: Whose notes.
            query: Plain text.
            where: A filter that the notes must pass.
            profile: How relevance, confidence and age are weighed, as for `Bus.search`.
            **options: As for `Bus.search`.

        Returns:
            The `hits`, best first.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
        if where is not None and not isinstance(where, Mapping):
            raise InvalidInput('`where` is a filter, such as {"outcome": "success"}')
        theirs = {"@producer": check_name(agent)}
        both = {"$and": [theirs, where]} if where else theirs
        return await self._search.search(query, type="Note", where=both, profile=profile, **options)

    async def _read(self, name: ArtifactName) -> Artifact:
        """An empty note at revision 0, if there is none."""
        try:
            found = await Reading(self._search.session).get(name)
        except NotFound:
            return Artifact(type="Note", payload={}, revision=0)
        if found.type != "Note":
            raise InvalidInput(f"{name.id[:80]!r} is the id of a {found.type}; choose another for the note")
        return found

    def _names(self, named: Any) -> list[ArtifactName]:
        if not named:
            return []
        names = []
        for item in named if isinstance(named, list | tuple) else [named]:
            artifact = getattr(item, "artifact", item)
            if not isinstance(artifact, Artifact | ArtifactName | str):
                raise InvalidInput("`supersedes` takes a hit, an artifact, a receipt or an id of your own")
            names.append(self._search.session.name_of(artifact))
        return names


def _payload(
    content: str, confidence: float, breadcrumbs: Mapping[str, Any] | None, private: bool
) -> dict[str, Any]:
    if not isinstance(content, str) or not content.strip():
        raise InvalidInput("a note needs some text as its content")
    if breadcrumbs is not None and not isinstance(breadcrumbs, Mapping):
        raise InvalidInput('breadcrumbs are a JSON object, such as {"files": ["auth.py"]}')
    if not isinstance(confidence, int | float):
        raise InvalidInput("confidence is a number from 0 to 1")
    return {
        "content": content,
        "confidence": confidence,
        "breadcrumbs": dict(breadcrumbs or {}),
        "private": bool(private),
    }
