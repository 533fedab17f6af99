"""Bounding what the bus keeps."""

from types import EllipsisType

from pydantic import BaseModel

from sembus._client.session import Session
from sembus_core.protocol.base import Empty, type_name
from sembus_core.protocol.durations import DurationLike
from sembus_core.protocol.retention import RETAIN, RETENTION, RetainRequest, RetentionRule

_Type = str | type[BaseModel]


class Retention:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def retain(
        self,
        type: _Type,
        *,
        max_age: DurationLike | EllipsisType | None = ...,
        revisions: int | EllipsisType | None = ...,
        searchable: bool | EllipsisType = ...,
    ) -> RetentionRule:
        """Say what is kept of a type, also of its artifacts that are stored already. For operators.

        An argument that is left out stays as it is.

        Args:
            type: The type's name, or its model.
            max_age: Artifacts expire after this long. None lifts the bound.
            revisions: Only this many of an artifact's last revisions are kept. None lifts the bound.
            searchable: False keeps the type out of the search indexes. `get`, `list` and traces still work.

        Returns:
            The type's whole rule.

        Raises:
            Forbidden: The caller is no operator.
        """
        given = {"max_age": max_age, "revisions": revisions, "searchable": searchable}
        bounds = {name: bound for name, bound in given.items() if bound is not ...}
        return await self._session.call(RETAIN, RetainRequest.checked(type=type_name(type), **bounds))

    async def retention(self) -> list[RetentionRule]:
        """List the retention rules.

        Returns:
            The rule of each type that has one.

        Raises:
            Unavailable: The router does not answer.
        """
        return (await self._session.call(RETENTION, Empty())).rules
