"""A cortex in one process's memory."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from numpy.typing import ArrayLike

from sembus_core.cortex.aggregation import Aggregation, CortexState, unregistered
from sembus_core.cortex.attention import ATTENTION_DIM, Projections
from sembus_core.cortex.packets import StateVectorPacket
from sembus_core.cortex.settings import CortexSettings, as_influence
from sembus_core.cortex.state import WINDOW, AgentState, Input
from sembus_core.cortex.team import Member, Team
from sembus_core.cortex.vectors import Array
from sembus_core.errors import InvalidInput


class LocalCortex:
    """The arithmetic of `bus.cortex` with no bus."""

    def __init__(
        self,
        embedder: Any = None,
        *,
        settings: CortexSettings | None = None,
        projections: Projections | None = None,
        model: str | None = None,
    ) -> None:
        """Make an empty cortex. The first vector sets its dimension.

        Args:
            embedder: A function from a text to a vector, or an object with such a method named `embed`,
                `embed_query` or `encode`. Without one, observe vectors.
            settings: By default those of a new cortex.
            projections: Attention's; by default the identity.
            model: The embedder's name, against which packets and projections are checked.

        Raises:
            InvalidInput: The embedder cannot embed, or the projections are of another model.
        """
        self._embed = None if embedder is None else _embedding_function(embedder)
        if projections and None not in (projections.model, model) and projections.model != model:
            raise InvalidInput(
                f"the projections are of the model {projections.model!r}; fit them on {model!r}"
            )
        self._members: dict[str, Member] = {}
        self._applied: set[tuple[str, str]] = set()
        dimension = projections.dimension if projections else None
        self._team = Team(self._members, settings or CortexSettings(), projections, model, dimension)

    def register(self, agent: str) -> bool:
        """Add an agent.

        Args:
            agent: Its name.

        Returns:
            False if it is known.

        Raises:
            InvalidInput: `max_instances` agents are registered.
        """
        if agent in self._members:
            return False
        if len(self._members) >= self._team.settings.max_instances:
            raise full(self._team.settings)
        self._members[agent] = Member()
        return True

    def remove(self, agent: str) -> bool:
        """Drop an agent and its state.

        Args:
            agent: Its name.

        Returns:
            False if it is unknown.
        """
        self._applied = {applied for applied in self._applied if applied[0] != agent}
        return self._members.pop(agent, None) is not None

    def set_influence(self, agent: str, weight: float) -> None:
        """Weigh an agent in the global state.

        Args:
            agent: Its name.
            weight: Any positive number. An agent starts with 1.

        Raises:
            NotFound: The agent is not registered.
        """
        self._members[agent] = replace(self._member(agent), influence=as_influence(weight))

    def observe(
        self,
        agent: str,
        text: str | None = None,
        global_feedback: ArrayLike | None = None,
        *,
        vector: ArrayLike | None = None,
    ) -> AgentState:
        """Give an agent one input.

        Args:
            agent: Its name.
            text: The input.
            global_feedback: A vector from `feedback`, to blend into this input.
            vector: The input as a vector, in place of `text`.

        Returns:
            The agent's new state.

        Raises:
            NotFound: The agent is not registered.
            InvalidInput: There is not exactly one of `text` and `vector`, or a text and no embedder.
        """
        self._member(agent)
        if text is not None and text.strip() and vector is None:
            if self._embed is None:
                raise InvalidInput("this cortex has no embedder; give it one, or pass vector=")
            vector = self._embed(text)
        elif text is not None or vector is None:
            raise InvalidInput("an input is either text that is not blank or a vector; pass one of them")
        self._add(agent, Input.observed(vector, global_feedback, datetime.now(UTC), self._team.dimension))
        return self.state().agents[agent]

    def apply(self, packet: StateVectorPacket) -> AgentState:
        """Apply a packet to its target, once however often it is given.

        Args:
            packet: The vector, and what it does to the target's state.

        Returns:
            The target's new state.

        Raises:
            NotFound: The target is not registered.
            InvalidInput: The packet is corrupt, or of another model.
        """
        step = Input.applied(packet, datetime.now(UTC), self._team.model, self._team.dimension)
        agent = packet.target_instance
        if (agent, packet.checksum) not in self._applied:
            self._add(agent, step)
            self._applied.add((agent, packet.checksum))
        return self.state().agents[agent]

    def state(self, aggregation: Aggregation = "attention", *, at: datetime | None = None) -> CortexState:
        """Say what the team is working on.

        Args:
            aggregation: "attention", or "weighted" for the mean by influence.
            at: The time at which idleness is judged; by default now.

        Returns:
            The global state, its coherence, and each agent's state.
        """
        return self._team.state(aggregation, at)

    def feedback(
        self, agent: str, aggregation: Aggregation = "attention", *, at: datetime | None = None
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
        return self._team.feedback(agent, aggregation, at)

    def fit(self, attention_dim: int = ATTENTION_DIM) -> Projections:
        """Fit attention's projections on the agents' inputs, and use them from now on.

        Args:
            attention_dim: How many directions the projections keep.

        Returns:
            The new projections.

        Raises:
            InvalidInput: The agents have too few inputs, or inputs with nothing in common.
        """
        projections = self._team.fit(attention_dim)
        self._team = replace(self._team, projections=projections)
        return projections

    def _member(self, agent: str) -> Member:
        if agent not in self._members:
            raise unregistered(agent)
        return self._members[agent]

    def _add(self, agent: str, step: Input) -> None:
        member = self._member(agent)
        self._members[agent] = Member([*member.inputs, step][-WINDOW:], member.count + 1, member.influence)
        self._team = replace(self._team, dimension=step.vector.size)


def full(settings: CortexSettings) -> InvalidInput:
    return InvalidInput(
        f"the cortex is full at {settings.max_instances} agents; remove one, or raise max_instances"
    )


def _embedding_function(embedder: Any) -> Callable[[str], ArrayLike]:
    # Methods come first, since calling a PyTorch model runs its forward pass instead.
    methods = [getattr(embedder, name, None) for name in ("embed", "embed_query", "encode")]
    function = next((method for method in [*methods, embedder] if callable(method)), None)
    if function is None or isinstance(embedder, str):
        raise InvalidInput("the embedder cannot embed; pass a function from a text to a vector")
    return function  # type: ignore[no-any-return]
