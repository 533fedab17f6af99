"""What the gateway reads from SEMBUS_* variables."""

from typing import Annotated

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from sembus_core.protocol.names import Name
from sembus_core.settings import EnvSettings

_SHORTEST_TOKEN = 16


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [pair.partition(":")[::2] for pair in value.replace(",", " ").split()]
    if any(len(token) < _SHORTEST_TOKEN for _, token in pairs):
        raise ValueError(f"write agent:token pairs, each token of at least {_SHORTEST_TOKEN} characters")
    if len({token for _, token in pairs}) < len(pairs):
        raise ValueError("two agents have the same token; give each its own")
    return pairs


class GatewaySettings(EnvSettings):
    http_tokens: Annotated[list[tuple[Name, str]], NoDecode, BeforeValidator(_pairs)] = Field([], repr=False)
