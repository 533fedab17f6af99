"""Who is in the cortex, and which inputs each has had: a pure fold over the log."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from sembus_core.cortex import CortexSettings, Projections
from sembus_core.cortex.state import WINDOW
from sembus_core.log import Event
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import refusal
from sembus_core.text import text_of

_CHANGE: TypeAdapter[wire.AnyChange] = TypeAdapter(wire.AnyChange)


@dataclass(eq=False)
class AgentInputs:
    """An agent's inputs by sequence. An artifact is only named, so that it can leave when it is forgotten."""

    since: int
    influence: float = 1.0
    inputs: dict[int, wire.Observed | None] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)
    _observed: deque[int] = field(default_factory=deque)

    @property
    def count(self) -> int:
        return len(self.inputs) + len(self.keys) - len(self._observed)

    def window(self) -> list[tuple[int, wire.Observed | None]]:
        return list(islice(reversed(self.inputs.items()), WINDOW))[::-1]

    def observe(self, sequence: int, observed: wire.Observed) -> None:
        if observed.key not in self.keys:
            self.keys.add(observed.key)
            self.inputs[sequence] = observed
            self._observed.append(sequence)
            # Observations are never forgotten, so one with a full window of them after it cannot return.
            if len(self._observed) > WINDOW:
                del self.inputs[self._observed.popleft()]


class CortexMembers:
    def __init__(self) -> None:
        self.settings = CortexSettings()
        self.projections: Projections | None = None
        self.agents: dict[str, AgentInputs] = {}

    def published(self, artifact: StoredArtifact) -> None:
        inputs = self.agents.get(artifact.producer)
        if inputs and artifact.visible_to is None and text_of(artifact.payload, artifact.text_fields).joined:
            inputs.inputs[artifact.revision] = None

    def forgotten(self, revisions: Iterable[int]) -> None:
        for revision in revisions:
            for inputs in self.agents.values():
                inputs.inputs.pop(revision, None)

    def changed(self, event: Event) -> None:
        """Raises InvalidInput, and changes nothing, if the event cannot be read."""
        try:
            change = _CHANGE.validate_json(event.body)
        except ValidationError as error:
            raise refusal(error) from None
        match change:
            case wire.Configured():
                self.settings = CortexSettings.model_construct(**dict(change.settings))
            case wire.Projected():
                self.projections = None if change.data is None else Projections.deserialize(change.data)
            # The limit is decided here, because two replicas can race for the last place.
            case wire.Registered() if len(self.agents) < self.settings.max_instances:
                self.agents.setdefault(change.agent, AgentInputs(event.sequence))
            case wire.Removed():
                self.agents.pop(change.agent, None)
            case wire.Influenced() if change.agent in self.agents:
                self.agents[change.agent].influence = change.weight
            case wire.Observed() if change.agent in self.agents:
                timed = change.model_copy(update={"at": change.at or event.time})
                self.agents[change.agent].observe(event.sequence, timed)
