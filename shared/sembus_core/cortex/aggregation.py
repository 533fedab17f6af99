"""From the states of agents to the state of the team."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from sembus_core.cortex.attention import Projections, attend
from sembus_core.cortex.settings import CortexSettings
from sembus_core.cortex.state import AgentState
from sembus_core.cortex.vectors import Array, Vector, VectorModel, as_direction, unit
from sembus_core.errors import InvalidInput, NotFound
from sembus_core.times import zoned

Aggregation = Literal["attention", "weighted"]
States = Mapping[str, AgentState | ArrayLike]


class CortexState(VectorModel):
    """What the team is working on. `global_state` is None while no agent is active."""

    global_state: Vector | None
    global_coherence: float = Field(description="The mean cosine of the active agents to the global state")
    network_resonance: float = Field(description="The mean cosine of pairs of active agents")
    active_instances: int
    update_count: int = Field(description="The inputs of all agents")
    beta_global: float
    agents: dict[str, AgentState]
    aggregation: Aggregation
    fitted: bool = Field(description="Attention has projections other than the identity")
    model: str | None = Field(None, description="The embedding model, where it is known")


def aggregate(
    states: States,
    aggregation: Aggregation = "attention",
    *,
    projections: Projections | None = None,
    settings: CortexSettings | None = None,
    at: datetime | None = None,
) -> CortexState:
    """Work out the team's state from states that you store.

    Args:
        states: Each agent's `AgentState` or bare vector, by its name.
        aggregation: "attention", or "weighted" for the mean by influence.
        projections: Attention's; by default the identity.
        settings: By default those of a new cortex.
        at: The time at which idleness is judged; by default now.

    Returns:
        The global state, its coherence, and each agent's share.

    Raises:
        InvalidInput: The aggregation is unknown, or the vectors differ in length.
    """
    if aggregation not in get_args(Aggregation):
        raise InvalidInput(f"unknown aggregation {aggregation!r}; use 'attention' or 'weighted'")
    settings = settings or CortexSettings()
    agents = _judged(states, settings, at)
    active = [name for name, agent in agents.items() if agent.active]
    centre = None
    coherence = 0.0
    resonance = 0.0
    if active:
        vectors = unit(np.array([agents[name].state_vector for name in active]))
        influences = np.array([agents[name].global_influence for name in active])
        # Scaled first, because the sum of finite weights can overflow.
        shares = influences / influences.max()
        shares /= shares.sum()
        total = shares @ vectors
        if aggregation == "attention":
            shares, total = attend(vectors, shares, settings.beta_global, projections)
        centre = unit(total)
        coherence = float(np.clip((vectors @ centre).mean(), -1, 1))
        resonance = _mean_pairwise_cosine(vectors)
        for name, share in zip(active, shares.tolist(), strict=True):
            agents[name] = agents[name].model_copy(update={"share": share})
    return CortexState(
        global_state=centre,
        global_coherence=coherence,
        network_resonance=resonance,
        active_instances=len(active),
        update_count=sum(agent.interaction_count for agent in agents.values()),
        beta_global=settings.beta_global,
        agents=agents,
        aggregation=aggregation,
        fitted=projections is not None,
    )


def feedback(
    states: States,
    agent: str,
    aggregation: Aggregation = "attention",
    *,
    projections: Projections | None = None,
    settings: CortexSettings | None = None,
    at: datetime | None = None,
    dimension: int | None = None,
) -> Array:
    """Work out what the other agents are working on, from states that you store.

    Args:
        states: Each agent's `AgentState` or bare vector, by its name.
        agent: The agent to leave out.
        aggregation: "attention" or "weighted".
        projections: Attention's; by default the identity.
        settings: By default those of a new cortex.
        at: The time at which idleness is judged; by default now.
        dimension: The vectors' length, which is needed only while no agent has a state.

    Returns:
        The others' aggregate times `feedback_strength`, or zeros if none of them is active.

    Raises:
        NotFound: The agent is not in `states`.
    """
    if agent not in states:
        raise unregistered(agent)
    settings = settings or CortexSettings()
    others = {name: state for name, state in states.items() if name != agent}
    centre = aggregate(others, aggregation, projections=projections, settings=settings, at=at).global_state
    if centre is not None:
        return centre * settings.feedback_strength
    known = [state.state_vector for state in _judged(states, settings, at).values()]
    dimension = next((vector.size for vector in known if vector is not None), dimension)
    if dimension is None:
        raise InvalidInput("no agent has a state, so there is no feedback yet; observe something first")
    return np.zeros(dimension)


def unregistered(agent: str) -> NotFound:
    return NotFound(f"agent {agent!r} is not in the cortex; register it first")


def _judged(states: States, settings: CortexSettings, at: datetime | None) -> dict[str, AgentState]:
    at = zoned(at) if at else datetime.now(UTC)
    agents = {}
    dimension = None
    # Sorted, so that sums are rounded alike however the states were stored.
    for name, given in sorted(states.items()):
        what = f"the state of {name!r}"
        state = given if isinstance(given, AgentState) else AgentState(state_vector=as_direction(given, what))
        if state.state_vector is not None:
            dimension = as_direction(state.state_vector, what, dimension).size
        updated = state.last_update_time
        idle = updated is not None and (at - updated).total_seconds() > settings.idle_after
        agents[name] = state.model_copy(
            update={
                "active": state.state_vector is not None and not idle,
                "drifting": state.local_coherence < settings.min_coherence_threshold,
                "share": 0.0,
            }
        )
    return agents


def _mean_pairwise_cosine(vectors: Array) -> float:
    count = len(vectors)
    if count == 1:
        return 1.0
    total = vectors.sum(axis=0)
    return float(np.clip((total @ total - count) / (count * (count - 1)), -1, 1))
