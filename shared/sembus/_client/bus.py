"""The client, whole."""

from functools import cached_property

from sembus._client.consensus import Consensus
from sembus._client.consuming import Consuming
from sembus._client.cortex import Cortex
from sembus._client.embedding import Embedding
from sembus._client.notes import Notes
from sembus._client.searching import Searching
from sembus._client.teaching import Teaching


class Bus(Consuming, Teaching, Searching, Embedding):
    """An agent's connection to the bus: `async with Bus(url, agent="triage") as bus`."""

    @cached_property
    def notes(self) -> Notes:
        return Notes(self)

    @cached_property
    def cortex(self) -> Cortex:
        return Cortex(self)

    @cached_property
    def consensus(self) -> Consensus:
        return Consensus(self)
