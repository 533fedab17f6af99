"""Requests to the embedder."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from sembus_core.limits import MAX_TEXTS_PER_REQUEST
from sembus_core.protocol.base import Endpoint, Message, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Priority = Literal["query", "bulk", "index"]  # the last is bulk work that waits for its agent's other work
Kind = Literal["query", "document"]
Role = Literal["main", "teacher", "companion"]

THRESHOLD = 0.4
MIN_SIMILARITY = 0.3


class EmbedRequest(Request):
    texts: list[str] = Field(max_length=MAX_TEXTS_PER_REQUEST)
    priority: Priority = "query"
    kind: Kind | None = Field(default=None, description="Chooses the model's prompt, where it has any")
    agent: str | None = Field(default=None, max_length=64, description="Whose turn it takes; for services")
    role: Role = Field(default="main", description="The companion is the model for other languages")
    find_foreign: bool = Field(default=False, description="Fill in the answer's `foreign`")


class Vectors(Message):
    """Unit vectors, one a text. On the wire: one line of JSON, then rows of little-endian float32."""

    model: str = Field(description="Vectors compare only if this is equal; it covers the prompts")
    engine: str
    dimension: int
    threshold: float = Field(default=THRESHOLD, description="For a query that has none, with this model")
    min_similarity: float = Field(default=MIN_SIMILARITY, description="The like for a search")
    teacher: str | None = Field(default=None, description="The larger model that can be asked for")
    foreign: list[int] = Field(default_factory=list, description="Texts in a language that it does not read")
    data: bytes = Field(default=b"", exclude=True, repr=False)

    @property
    def matrix(self) -> "NDArray[np.float32]":
        """A read-only view of `data`."""
        import numpy as np  # most commands never need it

        return np.frombuffer(self.data, dtype="<f4").reshape(-1, max(self.dimension, 1))

    def encode(self) -> bytes:
        return super().encode() + b"\n" + self.data

    @classmethod
    def decode(cls, data: bytes) -> Self:
        head, _, rows = data.partition(b"\n")
        return super().decode(head).model_copy(update={"data": rows})


EMBED = Endpoint("embedder", "embed", EmbedRequest, Vectors, "Turn texts into unit vectors.")
