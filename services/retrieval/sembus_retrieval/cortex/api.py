"""The cortex's requests. A change is checked, written to the log, and read back like any other."""

import asyncio
from datetime import UTC, datetime

import numpy as np

from sembus_core.cortex import CortexState, Projections, StateVectorPacket
from sembus_core.cortex.aggregation import unregistered
from sembus_core.cortex.local import full
from sembus_core.cortex.state import Input
from sembus_core.cortex.team import Team
from sembus_core.errors import InvalidInput
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.consensus import Changed
from sembus_core.settings import Settings
from sembus_retrieval.api.search import SearchApi
from sembus_retrieval.cortex.follower import CortexFollower
from sembus_retrieval.cortex.prompt import describe

_NEAREST = 3


class CortexApi:
    def __init__(self, settings: Settings, follower: CortexFollower, index: SearchApi) -> None:
        self._settings = settings
        self._follower = follower
        self._membership = follower.membership
        self._index = index

    async def configure(self, request: wire.Configuration, caller: str) -> Empty:
        self._allow(caller, "configure the cortex")

        def decide() -> wire.Configured:
            count = len(self._membership.agents)
            if request.max_instances < count:
                raise InvalidInput(
                    f"{count} agents are registered; remove some before lowering max_instances"
                )
            return wire.Configured(settings=wire.StoredSettings(**dict(request)))

        await self._follower.decide(caller, decide)
        return Empty()

    async def settings(self, _request: Empty, _caller: str) -> wire.Configuration:
        await self._follower.catch_up()
        return wire.Configuration(**self._membership.settings.model_dump())

    async def register(self, request: wire.AgentRequest, caller: str) -> Changed:
        self._allow(caller, "register another agent", own=request.agent)

        def decide() -> wire.Registered | None:
            if request.agent in self._membership.agents:
                return None
            if len(self._membership.agents) >= self._membership.settings.max_instances:
                raise full(self._membership.settings)
            return wire.Registered(agent=request.agent)

        return Changed(changed=await self._follower.decide(caller, decide))

    async def remove(self, request: wire.AgentRequest, caller: str) -> Changed:
        self._allow(caller, "remove another agent", own=request.agent)

        def decide() -> wire.Removed | None:
            return wire.Removed(agent=request.agent) if request.agent in self._membership.agents else None

        return Changed(changed=await self._follower.decide(caller, decide))

    async def influence(self, request: wire.InfluenceRequest, caller: str) -> Empty:
        self._allow(caller, "set an influence, which also weighs votes")

        def decide() -> wire.Influenced:
            if request.agent not in self._membership.agents:
                raise unregistered(request.agent)
            return wire.Influenced(agent=request.agent, weight=request.weight)

        await self._follower.decide(caller, decide)
        return Empty()

    async def observe(self, request: wire.ObserveRequest, caller: str) -> wire.OneState:
        team = await self._team(caller)
        vector = request.vector if request.text is None else await self._follower.embed(request.text)
        assert vector is not None
        step = Input.observed(vector, request.global_feedback, datetime.now(UTC), team.dimension)
        return await self._add(caller, caller, request.key, step, team)

    async def apply(self, request: wire.Packet, caller: str) -> wire.OneState:
        packet = StateVectorPacket.deserialize(request.packet)
        self._allow(caller, "apply a packet to another agent", own=packet.target_instance)
        team = await self._team(packet.target_instance)
        step = Input.applied(packet, datetime.now(UTC), team.model, team.dimension)
        return await self._add(caller, packet.target_instance, packet.checksum, step, team)

    async def state(self, request: wire.StateRequest, _caller: str) -> wire.State:
        return wire.State(**dict(await self._state(await self._team(), request)))

    async def feedback(self, request: wire.FeedbackRequest, _caller: str) -> wire.Feedback:
        team = await self._team(request.agent)
        return wire.Feedback(vector=team.feedback(request.agent, request.aggregation, request.at))

    async def context(self, request: wire.StateRequest, _caller: str) -> wire.Context:
        end = await self._follower.catch_up()
        state = await self._state(await self._follower.team(), request)
        nearest = []
        if state.global_state is not None and state.model:
            nearest = await self._index.nearest(
                state.global_state, state.model, limit=_NEAREST, producers=list(state.agents), after=end
            )
        return wire.Context(text=describe(state, nearest))

    async def who_knows(self, request: wire.WhoKnowsRequest, _caller: str) -> wire.Experts:
        if not request.query.strip():
            raise InvalidInput("the query is empty; say what to ask about")
        end = await self._follower.catch_up()
        hits = await self._index.best_per_producer(
            request.query, limit=request.limit, producers=list(self._membership.agents) or None, after=end
        )
        return wire.Experts(
            experts=[wire.Expert(agent=h.artifact.producer, score=h.score, artifact=h.artifact) for h in hits]
        )

    async def fit(self, request: wire.FitRequest, caller: str) -> wire.SavedProjections:
        self._allow(caller, "fit attention")
        data = (await asyncio.to_thread((await self._team()).fit, request.attention_dim)).serialize()
        await self._follower.record(caller, wire.Projected(data=data))
        return wire.SavedProjections(data=data)

    async def load(self, request: wire.SavedProjections, caller: str) -> Empty:
        self._allow(caller, "load projections")
        if request.data is not None:
            given = Projections.deserialize(request.data)
            team = await self._team()
            other_model = None not in (given.model, team.model) and given.model != team.model
            if other_model or team.dimension not in (None, given.dimension):
                raise InvalidInput("the projections are of another model; fit them on this bus")
        await self._follower.record(caller, wire.Projected(data=request.data))
        return Empty()

    async def projections(self, _request: Empty, _caller: str) -> wire.SavedProjections:
        await self._follower.catch_up()
        found = self._membership.projections
        return wire.SavedProjections(data=found.serialize() if found else None)

    async def _team(self, member: str | None = None) -> Team:
        await self._follower.catch_up()
        team = await self._follower.team()
        if member is not None and member not in team.members:
            raise unregistered(member)
        return team

    async def _state(self, team: Team, request: wire.StateRequest) -> CortexState:
        return await asyncio.to_thread(team.state, request.aggregation, request.at)

    async def _add(self, caller: str, agent: str, key: str, step: Input, team: Team) -> wire.OneState:
        vector, feedback = (
            None if values is None else np.asarray(values, "<f8").tobytes()
            for values in (step.vector, step.feedback)
        )
        observed = wire.Observed(
            agent=agent, key=key, kind=step.kind, model=team.model, vector=vector or b"", feedback=feedback
        )
        await self._follower.record(caller, observed)
        state = await self._state(await self._team(agent), wire.StateRequest())
        return wire.OneState(state=state.agents[agent])

    def _allow(self, caller: str, action: str, own: str | None = None) -> None:
        if caller != own:
            self._settings.require_operator(caller, action)
