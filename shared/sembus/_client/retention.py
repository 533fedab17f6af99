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
    ) -> RetentionRule:
        """Let a type's artifacts expire after `max_age`, and keep only their last `revisions`. For operators.

        The rule also holds for what is stored already. A bound that is left out stays, and None lifts it.
        """
        bounds = {
            name: bound
            for name, bound in (("max_age", max_age), ("revisions", revisions))
            if bound is not ...
        }
        return await self._session.call(RETAIN, RetainRequest.checked(type=type_name(type), **bounds))

    async def retention(self) -> list[RetentionRule]:
        """The rules in force."""
        return (await self._session.call(RETENTION, Empty())).rules
