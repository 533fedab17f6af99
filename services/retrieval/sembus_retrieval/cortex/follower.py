"""Follows the log for the cortex. Vectors are fetched when a state is read, so publishing pays nothing."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

import numpy as np

from sembus_core.cortex.state import Input
from sembus_core.cortex.team import Member, Team
from sembus_core.cortex.vectors import unit
from sembus_core.embedder_client import embed
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.log import Entry, Event, Forgotten, LogReader, Published
from sembus_core.nats import Connection
from sembus_core.position import Position
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.text import text_of
from sembus_retrieval.cortex.state import AgentInputs, CortexMembers
from sembus_retrieval.storage.vectors.models import Model

_AT_ONCE = 32  # artifacts in memory, each of which may be large


class CortexFollower:
    def __init__(
        self, connection: Connection, log: LogReader, unreadable: Callable[[str, str], None]
    ) -> None:
        self.membership = CortexMembers()
        self._connection = connection
        self._log = log
        self._unreadable = unreadable
        self._position = Position("the cortex")
        self._model: Model | None = None
        self._reading = asyncio.Lock()
        self._inputs: dict[int, Input] = {}  # of the present windows, by sequence
        self._members: dict[str, tuple[object, Member]] = {}

    async def run(self) -> None:
        if not self._position.value:
            self._position.advance(await self._start())
        async for page in self._log.pages(self._position.value):
            for entry in page.entries:
                self._take_in(entry)
            self._position.advance(page.position)

    async def catch_up(self) -> int:
        end = await self._log.end()
        await self._position.reach(end)
        return end

    async def record(self, agent: str, change: wire.CortexChange) -> int:
        sequence = await self._log.append(wire.TOPIC, agent, change)
        await self._position.reach(sequence)
        return sequence

    async def decide(self, agent: str, decide: Callable[[], wire.CortexChange | None]) -> bool:
        """Record a change that rests on the membership as it stands. Return whether there was one."""
        return bool(await self._log.conditional.event(wire.TOPIC, agent, decide, follower=self._position))

    async def embed(self, text: str) -> np.ndarray:
        return np.asarray((await embed(self._connection, [text], kind="document")).matrix[0])

    async def team(self) -> Team:
        async with self._reading:
            await self._notice_model()
            membership = self.membership
            seen = {name: (t.window(), t.count, t.influence) for name, t in membership.agents.items()}
            await self._load({key: step for window, _, _ in seen.values() for key, step in window})
            dimension = self._model.dimension if self._model else _first_dimension(membership.agents)
            members = {}
            for name, (window, count, influence) in seen.items():
                # Kept while nothing changes, because a member remembers its own fold.
                mark = ([sequence for sequence, _ in window], count, influence)
                if name in self._members and self._members[name][0] == mark:
                    members[name] = self._members[name]
                else:
                    steps = [self._inputs[sequence] for sequence, _ in window if sequence in self._inputs]
                    members[name] = (
                        mark,
                        Member([s for s in steps if s.vector.size == dimension], count, influence),
                    )
            self._members = members
            model = self._model.name if self._model else None
            projections = membership.projections
            if projections and (projections.dimension != dimension or projections.model not in (None, model)):
                projections = None  # of another model
            current = {name: member for name, (_, member) in members.items()}
            return Team(current, membership.settings, projections, model, dimension)

    async def _start(self) -> int:
        """Nothing before the cortex's first record concerns it."""
        end = await self._log.end()
        async with aclosing(self._log.events(wire.TOPIC, until=end)) as events:
            async for event in events:
                return event.sequence - 1
        return end

    def _take_in(self, entry: Entry) -> None:
        if isinstance(entry, Published):
            if entry.brief.producer in self.membership.agents:  # so that the others' are not decoded
                self.membership.published(entry.artifact)
        elif isinstance(entry, Forgotten) and self.membership.agents:
            self.membership.forgotten(self._log.revisions.records(entry.ref, entry.sequence))
        elif isinstance(entry, Event) and entry.topic == wire.TOPIC:
            try:
                self.membership.changed(entry)
            except InvalidInput as error:
                self._unreadable(f"the cortex's change at {entry.sequence}", str(error))

    async def _notice_model(self) -> None:
        if self._connection.settings.embedder == "none" or not self.membership.agents:
            return
        try:
            vectors = await embed(self._connection, [])
        except Unavailable:
            if self._model is None:
                raise
        else:
            model = Model(vectors.model, vectors.dimension)
            if model != self._model:
                self._model = model
                self._inputs = {}
                self._members = {}

    async def _load(self, wanted: dict[int, wire.Observed | None]) -> None:
        model = self._model
        inputs = {sequence: self._inputs[sequence] for sequence in wanted.keys() & self._inputs.keys()}
        revisions = []
        for sequence in wanted.keys() - inputs.keys():
            observed = wanted[sequence]
            if observed is None:
                revisions.append(sequence)
            elif model is None or observed.model in (None, model.name):
                inputs[sequence] = _input_of(observed)
        for start in range(0, len(revisions) if model else 0, _AT_ONCE):
            found = await asyncio.gather(*map(self._log.artifact, revisions[start : start + _AT_ONCE]))
            inputs |= await self._embedded([artifact for artifact in found if artifact])
        self._inputs = inputs

    async def _embedded(self, artifacts: list[StoredArtifact]) -> dict[int, Input]:
        """A text that the model refuses is no input, and does not keep the team's state from being read."""
        texts = [text_of(artifact.payload, artifact.text_fields).joined for artifact in artifacts]
        try:
            vectors = await embed(self._connection, texts, kind="document")
        except InvalidInput:
            alone = [await self._embedded([each]) for each in artifacts] if len(artifacts) > 1 else []
            return {revision: step for found in alone for revision, step in found.items()}
        if self._model is None or vectors.model != self._model.name:
            raise Unavailable("the embedder changed its model; try again")
        pairs = zip(artifacts, unit(vectors.matrix.astype(np.float64)) if texts else (), strict=True)
        return {artifact.revision: Input(vector, artifact.created_at) for artifact, vector in pairs}


def _input_of(observed: wire.Observed) -> Input:
    assert observed.at
    feedback = None if observed.feedback is None else np.frombuffer(observed.feedback, "<f8")
    return Input(np.frombuffer(observed.vector, "<f8"), observed.at, feedback, observed.kind)


def _first_dimension(agents: dict[str, AgentInputs]) -> int | None:
    """With no embedder, the oldest observation in any window says how long vectors are."""
    observed = [(at, len(step.vector) // 8) for t in agents.values() for at, step in t.window() if step]
    return min(observed)[1] if observed else None
