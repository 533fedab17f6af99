"""A team's inputs at one moment, and all that can be read from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from sembus_core.cortex.aggregation import Aggregation, CortexState, aggregate, feedback
from sembus_core.cortex.attention import Projections
from sembus_core.cortex.packets import TransferType
from sembus_core.cortex.settings import CortexSettings
from sembus_core.cortex.state import AgentState, Input, fold
from sembus_core.cortex.vectors import Array


@dataclass(frozen=True, eq=False)
class Member:
    """An agent's last inputs, oldest first, out of `count` in all."""

    inputs: Sequence[Input] = ()
    count: int = 0
    influence: float = 1.0

    def state(self, automatic: Array | None = None) -> AgentState:
        vector, coherence = fold(self.inputs, automatic)
        return AgentState(
            state_vector=vector,
            local_coherence=coherence,
            global_influence=self.influence,
            interaction_count=self.count,
            last_update_time=max((step.time for step in self.inputs), default=None),
        )

    @cached_property
    def own_state(self) -> AgentState:
        """The state with no automatic feedback, which depends on no other agent."""
        return self.state()


@dataclass(frozen=True, eq=False)
class Team:
    members: Mapping[str, Member]
    settings: CortexSettings
    projections: Projections | None
    model: str | None
    dimension: int | None

    def state(self, aggregation: Aggregation = "attention", at: datetime | None = None) -> CortexState:
        at = at or datetime.now(UTC)
        states = {name: member.own_state for name, member in self.members.items()}
        if self.settings.enable_feedback:
            for name, member in self.members.items():
                if member.inputs:
                    states[name] = member.state(self.feedback(name, aggregation, at))
        whole = aggregate(states, aggregation, projections=self.projections, settings=self.settings, at=at)
        return whole.model_copy(update={"model": self.model})

    def feedback(
        self, agent: str, aggregation: Aggregation = "attention", at: datetime | None = None
    ) -> Array:
        return feedback(
            {name: member.own_state for name, member in self.members.items()},
            agent,
            aggregation,
            projections=self.projections,
            settings=self.settings,
            at=at,
            dimension=self.dimension,
        )

    def fit(self, attention_dim: int) -> Projections:
        histories = [
            [step.vector for step in member.inputs if step.kind is TransferType.MEMORY_FRAGMENT]
            for _, member in sorted(self.members.items())
        ]
        return Projections.fit(histories, attention_dim, self.model)
