"""Who may act on what."""

from sembus_core.errors import Forbidden
from sembus_core.settings import Settings


def owner_for(settings: Settings, caller: str, owner: str | None, action: str) -> str:
    """The agent that a request is about: the caller, or for an operator whichever it names."""
    if owner not in (None, caller):
        require_operator(settings, caller, action)
    return owner or caller


def require_operator(settings: Settings, caller: str, action: str) -> None:
    if not settings.is_operator(caller):
        raise Forbidden(f"only an operator {action}; see `sembus auth`, or set SEMBUS_OPERATORS")
