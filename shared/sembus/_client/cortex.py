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
    """The team's shared view of its work, as `bus.cortex`."""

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
        """Replace the settings, for the whole bus. What is not given returns to its default.

        Args:
            max_instances: How many agents may be registered.
            enable_feedback: Whether the other agents' aggregate is blended into every input.
            feedback_strength: The length of a feedback vector, from 0 to 1.
            min_coherence_threshold: An agent whose coherence is under this is `drifting`.
            idle_after: The seconds without input until an agent is inactive.
            beta_global: The sharpness of attention's softmax.

        Raises:
            Forbidden: The caller is no operator.
        """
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
        """Read the settings.

        Returns:
            Those in force.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
        return await self._call(wire.SETTINGS, Empty())

    async def register(self, agent: str) -> bool:
        """Have an agent's state follow what it publishes from now on.

        Args:
            agent: Its name.

        Returns:
            False if it is registered already.

        Raises:
            InvalidInput: `max_instances` agents are registered.
            Forbidden: It is another agent, and the caller is no operator.
        """
        return (await self._call(wire.REGISTER, wire.AgentRequest.checked(agent=agent))).changed

    async def remove(self, agent: str) -> bool:
        """Drop an agent and its state.

        Args:
            agent: Its name.

        Returns:
            False if it was not registered.

        Raises:
            Forbidden: It is another agent, and the caller is no operator.
        """
        return (await self._call(wire.REMOVE, wire.AgentRequest.checked(agent=agent))).changed

    async def set_influence(self, agent: str, weight: float) -> None:
        """Weigh an agent in the global state, and in proposals at the level `weighted_vote`.

        Args:
            agent: Its name.
            weight: Any positive number. An agent starts with 1.

        Raises:
            Forbidden: The caller is no operator.
            NotFound: The agent is not registered.
        """
        await self._call(wire.INFLUENCE, wire.InfluenceRequest.checked(agent=agent, weight=weight))

    async def observe(
        self,
        text: str | None = None,
        global_feedback: "ArrayLike | None" = None,
        *,
        vector: "ArrayLike | None" = None,
    ) -> AgentState:
        """Give this agent one input without publishing it.

        Args:
            text: The input. Only its vector is kept.
            global_feedback: A vector from `feedback`, to blend into this input.
            vector: The input as a vector, in place of `text`.

        Returns:
            This agent's new state.

        Raises:
            NotFound: This agent is not registered.
        """
        request = wire.ObserveRequest.checked(text=text, vector=vector, global_feedback=global_feedback)
        return (await self._call(wire.OBSERVE, request)).state

    async def state(self, aggregation: str = "attention", *, at: datetime | None = None) -> CortexState:
        """Say what the team is working on.

        Args:
            aggregation: "attention", or "weighted" for the mean by influence.
            at: The time at which idleness is judged; by default now.

        Returns:
            The global state, its coherence, and each agent's state.

        Raises:
            InvalidInput: The aggregation is unknown.
        """
        return await self._call(wire.STATE, wire.StateRequest.checked(aggregation=aggregation, at=at))

    async def feedback(
        self, agent: str, aggregation: str = "attention", *, at: datetime | None = None
    ) -> Array:
        """Say what the other agents are working on, as a vector for `observe`.

        Args:
            agent: The agent to leave out.
            aggregation: "attention" or "weighted".
            at: The time at which idleness is judged; by default now.

        Returns:
            The others' aggregate, times `feedback_strength`.

        Raises:
            NotFound: The agent is not registered.
        """
        request = wire.FeedbackRequest.checked(agent=agent, aggregation=aggregation, at=at)
        return (await self._call(wire.FEEDBACK, request)).vector

    async def context(self, aggregation: str = "attention", *, at: datetime | None = None) -> str:
        """Describe the team in words.

        Args:
            aggregation: "attention" or "weighted".
            at: The time at which idleness is judged; by default now.

        Returns:
            A paragraph for a system prompt.

        Raises:
            InvalidInput: The aggregation is unknown.
        """
        request = wire.StateRequest.checked(aggregation=aggregation, at=at)
        return (await self._call(wire.CONTEXT, request)).text

    async def who_knows(self, query: str, limit: int = 10) -> list[wire.Expert]:
        """Find the agents that have published on a topic.

        Args:
            query: The topic, in plain words.
            limit: How many agents.

        Returns:
            The registered agents, best first, each with its artifact that is closest to the query.

        Raises:
            Unavailable: The retrieval service or the embedder does not answer.
        """
        request = wire.WhoKnowsRequest.checked(query=query, limit=limit)
        return (await self._call(wire.WHO_KNOWS, request)).experts

    async def fit(self, attention_dim: int = ATTENTION_DIM) -> Projections:
        """Fit attention's projections on the agents' inputs, and use them from now on.

        Args:
            attention_dim: How many directions the projections keep.

        Returns:
            The new projections.

        Raises:
            InvalidInput: The agents have too few inputs, or inputs with nothing in common.
            Forbidden: The caller is no operator.
        """
        saved = await self._call(wire.FIT, wire.FitRequest.checked(attention_dim=attention_dim))
        return Projections.deserialize(saved.data or b"")

    async def projections(self) -> Projections | None:
        """Read attention's projections.

        Returns:
            Those in use; None is the identity.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
        saved = await self._call(wire.PROJECTIONS, Empty())
        return None if saved.data is None else Projections.deserialize(saved.data)

    async def load(self, projections: Projections | None) -> None:
        """Use these projections from now on.

        Args:
            projections: From `fit` or `Projections.load`. None returns to the identity.

        Raises:
            InvalidInput: They are of another model.
            Forbidden: The caller is no operator.
        """
        if not isinstance(projections, Projections | None):
            raise InvalidInput("`load` takes projections; read a file with `Projections.load(path)`")
        data = None if projections is None else projections.serialize()
        await self._call(wire.LOAD, wire.SavedProjections(data=data))

    async def send(self, packet: StateVectorPacket) -> None:
        """Store a packet until its target receives it.

        Args:
            packet: The vector, with its source and target.

        Raises:
            InvalidInput: The packet is corrupt, or of another model.
            Forbidden: Its source is another agent, and the caller is no operator.
        """
        await self._call(wire.SEND, _serialized(packet))

    async def receive(self, timeout: float = 0) -> StateVectorPacket | None:
        """Take this agent's oldest packet.

        Args:
            timeout: The seconds to wait for one.

        Returns:
            The packet, or None if none came.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
        deadline = time.monotonic() + timeout
        while (received := await self._call(wire.RECEIVE, Empty())).packet is None:
            left = deadline - time.monotonic()
            if not left > 0:
                return None
            await asyncio.sleep(min(_POLL, left))
        # Then it comes a second time, which `apply` ignores.
        with suppress(Unavailable):
            await self._call(wire.ACK, wire.AckRequest(sequence=received.sequence))
        return StateVectorPacket.deserialize(received.packet)

    async def apply(self, packet: StateVectorPacket) -> AgentState:
        """Change the state of the packet's target as its `TransferType` says. A repeat has no effect.

        Args:
            packet: As `receive` gave it.

        Returns:
            The target's new state.

        Raises:
            InvalidInput: The packet is corrupt, or of another model.
            NotFound: Its target is not registered.
            Forbidden: Its target is another agent, and the caller is no operator.
        """
        return (await self._call(wire.APPLY, _serialized(packet))).state


def _serialized(packet: Any) -> wire.Packet:
    if not isinstance(packet, StateVectorPacket):
        raise InvalidInput("this is not a StateVectorPacket; read bytes with `StateVectorPacket.deserialize`")
    return wire.Packet(packet=packet.serialize().decode())
