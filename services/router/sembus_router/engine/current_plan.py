"""The plan of all subscriptions as they stand now."""

from contextlib import suppress

from sembus_core.errors import Unavailable
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.plan import plan_for
from sembus_router.subscriptions.follower import SubscriptionFollower


class CurrentPlan:
    def __init__(self, follower: SubscriptionFollower) -> None:
        self._follower = follower
        self._state = follower.state
        self._prepared: tuple[int, PreparedPlan] | None = None

    def get(self) -> PreparedPlan:
        if self._prepared is None or self._prepared[0] != self._state.version:
            self._prepared = self._state.version, PreparedPlan(plan_for(self._state.members.values()))
        return self._prepared[1]

    async def keep_fitted(self, engine: MatchEngine) -> None:
        """Fit once a burst of changes is over, so that the next artifact need not wait for it."""
        while True:
            version = await self._follower.wait_for_pause()
            if engine.semantic and self.get().plan.phrases():
                with suppress(Unavailable):  # then whoever needs the fit makes it
                    await self.get().scorer(engine)
            await self._follower.position.until(lambda: self._state.version != version, None)  # noqa: B023
