"""What the embedder asks of whatever runs the model."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from sembus_embedder.windows import Floats, Window


class Limits(NamedTuple):
    window: int
    """Tokens that the model reads at once."""
    batch_tokens: int
    """Tokens in one call, padding included. A single window is admitted whatever its size."""
    batch_size: int
    """Windows in one call."""
    calls: int
    """Calls that may run at once."""
    width: Callable[[int], int] | None = None
    """If set, the width to which so many tokens are padded. A call runs best on windows of one width."""


class Prompts(NamedTuple):
    """What a model wants before a text of each kind."""

    default: str = ""
    query: str = ""
    document: str = ""


class Engine(Protocol):
    name: str
    model: str
    dimension: int
    limits: Limits
    prompts: Prompts
    vocabulary: Mapping[str, int]
    """Each token's number; empty where the tokenizer is not known."""

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        """All tokens of each text, special ones included. Called from any thread."""

    async def embed(self, windows: list[Window]) -> Floats:
        """A row for each window, of any length, that does not depend on the other windows.

        Raises InvalidInput if some window is at fault, and Unavailable if the engine is.
        """

    async def aclose(self) -> None: ...
