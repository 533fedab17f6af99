"""Going through the cases of a review one at a time."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sembus._client.quality import Reviewing
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.reviews import MAX_SKIPPED, ReviewCase, Reviewed
from sembus_core.text import text_of

if TYPE_CHECKING:
    from sembus._client.bus import Bus

_AT_ONCE = 10  # then the order is worked out again, by what the answers have taught


@dataclass(frozen=True)
class Case:
    reviewing: Reviewing
    asked: ReviewCase

    @property
    def text(self) -> str:
        return text_of(self.asked.artifact.payload, self.asked.artifact.text_fields).joined

    @property
    def choices(self) -> list[Verdict]:
        return self.asked.choices

    async def answer(self, owner: str | None) -> Reviewed:
        return await self.reviewing.answer_review(self.asked, owner)


async def cases(
    bus: "Bus", limit: int, group: str | None = None, *, sample: bool = False, all_agents: bool = False
) -> AsyncIterator[Case]:
    """Each is given once, whether or not it gets an answer."""
    reviewing = Reviewing(bus._session)
    asked: list[int] = []
    while len(asked) <= MAX_SKIPPED:
        found = await reviewing.review(
            group, sample=sample, limit=_AT_ONCE, skip=asked, all_agents=all_agents
        )
        if not found:
            return
        for case in found:
            asked.append(case.artifact.revision)
            yield Case(reviewing, case)
            if len(asked) == limit:
                return
