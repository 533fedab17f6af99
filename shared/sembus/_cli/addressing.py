"""The type of a message that names only whom it is for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.protocol.groups import GroupInfo


def type_taken_by(address: str, groups: "Iterable[GroupInfo]") -> str | None:
    """The one type that a group or a member takes. None if it takes any, or is unknown."""
    types: set[str] = set()
    for group in groups:
        for member in group.members:
            if address in (group.name, member.name, f"{member.agent}/{member.name}"):
                types.update(member.types or ())
    if len(types) > 1:
        raise InvalidInput(f"{address} takes {' and '.join(sorted(types))}; choose one with --type")
    return next(iter(types), None)
