"""The messages that a person's answer would teach most about."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sembus_core.errors import NotFound
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.teaching import RECENT, RecentRequest
from sembus_core.text import text_of

if TYPE_CHECKING:
    from sembus._client.bus import Bus

_CHOICES = 5
_RECENT = 500
_CLOSE = 0.1  # to the threshold, or as much short of certainty in a group
_TEACHABLE = ("semantic_match", "examples", "counter_examples", "group")


@dataclass(frozen=True)
class Case:
    bus: "Bus"
    artifact: StoredArtifact
    choices: list[Verdict]

    @property
    def text(self) -> str:
        return text_of(self.artifact.payload, self.artifact.text_fields).joined

    async def answer(self, owner: str | None) -> None:
        """Teach its owner to take it, and whoever else takes it or else comes nearest, not to."""
        if owner:
            await self.bus.teach(owner, self.artifact)
        wrong = [choice for choice in self.choices if choice.matched and choice.subscription != owner]
        for choice in wrong if owner or wrong else self.choices[:1]:
            await self.bus.teach(choice.subscription, self.artifact, belongs=False)


async def cases(bus: "Bus", limit: int) -> AsyncIterator[Case]:
    """Each is judged when its turn comes, so one answer can settle many."""
    seen = set()
    async for artifact, unmatched in _candidates(bus):
        if (artifact.producer, artifact.id) in seen:
            continue
        try:
            verdicts = await bus.explain(artifact)
        except NotFound:  # forgotten meanwhile, or not this agent's to see
            continue
        choices = [verdict for verdict in verdicts if verdict.check in _TEACHABLE][:_CHOICES]
        if not choices or any(choice.check == "counter_examples" for choice in choices[:1]):
            continue
        if not choices[0].matched if unmatched else _doubt(choices[0]) > 0:
            seen.add((artifact.producer, artifact.id))
            yield Case(bus, artifact, choices)
            if len(seen) == limit:
                return


async def _candidates(bus: "Bus") -> AsyncIterator[tuple[StoredArtifact, bool]]:
    after = 0
    while entries := await bus.queue("unmatched", after=after):
        after = entries[-1].sequence
        for entry in entries:
            if entry.artifact:
                yield entry.artifact, True
    recent = (await bus._session.call(RECENT, RecentRequest(limit=_RECENT))).routed
    doubts = [(max(map(_doubt, each.matches), default=0), each.artifact) for each in recent]
    for doubt, artifact in sorted(doubts, key=lambda pair: -pair[0]):
        if doubt > 0:
            yield artifact, False


def _doubt(verdict: Verdict) -> float:
    """Above 0 for a close call."""
    if verdict.score is None or verdict.threshold is None:
        return 0
    unsure = 0 if verdict.probability is None else 1 - verdict.probability - _CLOSE
    return max(_CLOSE - abs(verdict.score - verdict.threshold), unsure)
