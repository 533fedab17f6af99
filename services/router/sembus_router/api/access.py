"""Who may act on what."""

from sembus_core.settings import Settings


def owner_for(settings: Settings, caller: str, owner: str | None, action: str) -> str:
    """The agent that a request is about: the caller, or for an operator whichever it names."""
    if owner not in (None, caller):
        settings.require_operator(caller, action)
    return owner or caller
