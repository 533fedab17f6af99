"""The messages that a person's answer would teach most about."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sembus_core.errors import NotFound
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.history import ASSIGN, AssignRequest
from sembus_core.protocol.learning import MAX_SKIPPED, REVIEW, ReviewRequest
from sembus_core.text import text_of

if TYPE_CHECKING:
    from sembus._client.bus import Bus

_AT_ONCE = 10  # then the order is worked out again, by what the answers have taught
_CHOICES = 5
_ON_MEANING = ("semantic_match", "examples", "counter_examples", "group")


@dataclass(frozen=True)
class Case:
    bus: "Bus"
    artifact: StoredArtifact
    choices: list[Verdict]

    @property
    def text(self) -> str:
        return text_of(self.artifact.payload, self.artifact.text_fields).joined

    async def answer(self, owner: str | None) -> None:
        """Assign it to its owner. Whoever else takes it, or else comes nearest, is taught not to."""
        session = self.bus._session
        if owner:
            await session.call(ASSIGN, AssignRequest(name=owner, artifact=session.name_of(self.artifact)))
        wrong = [choice for choice in self.choices if choice.matched and choice.subscription != owner]
        for choice in wrong if owner or wrong else self.choices[:1]:
            await self.bus.teach(choice.subscription, self.artifact, belongs=False)


async def cases(bus: "Bus", limit: int) -> AsyncIterator[Case]:
    """First what the router finds most worth asking, then what is left of the `unmatched` queue."""
    asked: list[int] = []
    for source in (_doubtful, _unmatched):
        async for case in source(bus, asked):
            asked.append(case.artifact.revision)
            yield case
            if len(asked) == limit:
                return


async def _doubtful(bus: "Bus", asked: list[int]) -> AsyncIterator[Case]:
    while len(asked) <= MAX_SKIPPED:
        found = (await bus._session.call(REVIEW, ReviewRequest(limit=_AT_ONCE, skip=asked))).cases
        if not found:
            return
        for case in found:
            yield Case(bus, case.artifact, case.choices)


async def _unmatched(bus: "Bus", asked: list[int]) -> AsyncIterator[Case]:
    after = 0
    while entries := await bus.queue("unmatched", after=after):
        after = entries[-1].sequence
        for artifact in [each.artifact for each in entries if each.artifact and not each.resolved]:
            if artifact.revision in asked:
                continue
            try:
                verdicts = await bus.explain(artifact)
            except NotFound:  # forgotten meanwhile, or not this agent's to see
                continue
            choices = [verdict for verdict in verdicts if verdict.check in _ON_MEANING][:_CHOICES]
            if choices and not choices[0].matched and choices[0].check != "counter_examples":
                yield Case(bus, artifact, choices)
