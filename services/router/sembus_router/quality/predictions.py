"""What a scope would make of artifacts today."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.candidate import Candidate, read
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import plan_for
from sembus_router.quality.routings import ON_MEANING
from sembus_router.subscriptions.state import Subscription


class Prediction(NamedTuple):
    candidate: Candidate
    matcher: Matcher

    def likeliest(self, limit: int) -> list[Decision]:
        """Those that would take it come first."""
        found = [each for each in self.matcher.nearest(self.candidate, limit) if each.check in ON_MEANING]
        return sorted(found, key=lambda each: not each.matched)


async def predict(
    engine: MatchEngine, members: Sequence[Subscription], artifacts: Sequence[StoredArtifact]
) -> list[Prediction]:
    plan = await asyncio.to_thread(plan_for, members)
    candidates = await asyncio.to_thread(lambda: [read(plan, each) for each in artifacts])
    matcher = await engine.matcher(PreparedPlan(plan), candidates, "bulk")
    return [Prediction(each, matcher) for each in candidates]
