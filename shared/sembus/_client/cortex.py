"""The team's shared view of its work. `sembus.cortex` has the same arithmetic with no bus."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sembus._client.session import Session
from sembus_core.cortex import AgentState, CortexSettings, CortexState, Projections, StateVectorPacket
from sembus_core.cortex.attention import ATTENTION_DIM
from sembus_core.cortex.vectors import Array
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.base import Empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_POLL = 0.1


class Cortex:
    def __init__(self, session: Session) -> None:
        self._call = session.call

    async def configure(
        self,
        max_instances: int = 10,
        enable_feedback: bool = False,
        feedback_strength: float = 0.3,
        min_coherence_threshold: float = 0.3,
        *,
        idle_after: float = 3600,
        beta_global: float = 8,
    ) -> None:
        """Replace the settings, for the whole bus. What is not given returns to its default."""
        settings = wire.Configuration.checked(
            max_instances=max_instances,
            enable_feedback=enable_feedback,
            feedback_strength=feedback_strength,
            min_coherence_threshold=min_coherence_threshold,
            idle_after=idle_after,
            beta_global=beta_global,
        )
        await self._call(wire.CONFIGURE, settings)

    async def settings(self) -> CortexSettings:
        """The settings in force."""
        return await self._call(wire.SETTINGS, Empty())

    async def register(self, agent: str) -> bool:
        """From now on the agent's state follows what it publishes. False if it is registered already."""
        return (await self._call(wire.REGISTER, wire.AgentRequest.checked(agent=agent))).changed

    async def remove(self, agent: str) -> bool:
        """Drop an agent and its state. False if it was not registered."""
        return (await self._call(wire.REMOVE, wire.AgentRequest.checked(agent=agent))).changed

    async def set_influence(self, agent: str, weight: float) -> None:
        """Weigh an agent in the global state, and in proposals at the level `weighted_vote`."""
        await self._call(wire.INFLUENCE, wire.InfluenceRequest.checked(agent=agent, weight=weight))

    async def observe(
        self,
        text: str | None = None,
        global_feedback: "ArrayLike | None" = None,
        *,
        vector: "ArrayLike | None" = None,
    ) -> AgentState:
        """Give this agent one input without publishing it, and return its state."""
        request = wire.ObserveRequest.checked(text=text, vector=vector, global_feedback=global_feedback)
        return (await self._call(wire.OBSERVE, request)).state

    async def state(self, aggregation: str = "attention", *, at: datetime | None = None) -> CortexState:
        """What the team is working on, by "attention" or "weighted". Idleness is judged `at` that time."""
        return await self._call(wire.STATE, wire.StateRequest.checked(aggregation=aggregation, at=at))

    async def feedback(
        self, agent: str, aggregation: str = "attention", *, at: datetime | None = None
    ) -> Array:
        """The aggregate of the other agents, times `feedback_strength`."""
        request = wire.FeedbackRequest.checked(agent=agent, aggregation=aggregation, at=at)
        return (await self._call(wire.FEEDBACK, request)).vector

    async def context(self, aggregation: str = "attention", *, at: datetime | None = None) -> str:
        """A paragraph on the team, for a system prompt."""
        request = wire.StateRequest.checked(aggregation=aggregation, at=at)
        return (await self._call(wire.CONTEXT, request)).text

    async def who_knows(self, query: str, limit: int = 10) -> list[wire.Expert]:
        """The registered agents, best first, each by its artifact that is closest to the query."""
        request = wire.WhoKnowsRequest.checked(query=query, limit=limit)
        return (await self._call(wire.WHO_KNOWS, request)).experts

    async def fit(self, attention_dim: int = ATTENTION_DIM) -> Projections:
        """Fit attention's projections on the agents' inputs, and use them from now on."""
        saved = await self._call(wire.FIT, wire.FitRequest.checked(attention_dim=attention_dim))
        return Projections.deserialize(saved.data or b"")

    async def projections(self) -> Projections | None:
        """The projections in use; None is the identity."""
        saved = await self._call(wire.PROJECTIONS, Empty())
        return None if saved.data is None else Projections.deserialize(saved.data)

    async def load(self, projections: Projections | None) -> None:
        """Use these projections from now on; None returns to the identity."""
        if not isinstance(projections, Projections | None):
            raise InvalidInput("`load` takes projections; read a file with `Projections.load(path)`")
        data = None if projections is None else projections.serialize()
        await self._call(wire.LOAD, wire.SavedProjections(data=data))

    async def send(self, packet: StateVectorPacket) -> None:
        """Store a packet until its target receives it."""
        await self._call(wire.SEND, _serialized(packet))

    async def receive(self, timeout: float = 0) -> StateVectorPacket | None:
        """Take this agent's oldest packet; None if there is none within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while (received := await self._call(wire.RECEIVE, Empty())).packet is None:
            if not (left := deadline - time.monotonic()) > 0:
                return None
            await asyncio.sleep(min(_POLL, left))
        # Then it comes a second time, which `apply` ignores.
        with suppress(Unavailable):
            await self._call(wire.ACK, wire.AckRequest(sequence=received.sequence))
        return StateVectorPacket.deserialize(received.packet)

    async def apply(self, packet: StateVectorPacket) -> AgentState:
        """Change the state of the packet's target as its `TransferType` says. A repeat has no effect."""
        return (await self._call(wire.APPLY, _serialized(packet))).state


def _serialized(packet: Any) -> wire.Packet:
    if not isinstance(packet, StateVectorPacket):
        raise InvalidInput("this is not a StateVectorPacket; read bytes with `StateVectorPacket.deserialize`")
    return wire.Packet(packet=packet.serialize().decode())
