"""The request that adds an example to a subscription."""

import numpy as np

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.limits import MAX_EXAMPLES
from sembus_core.log import LogReader
from sembus_core.protocol.changes import SubscriptionChange, Taught
from sembus_core.protocol.subscriptions import SubscriptionInfo
from sembus_core.protocol.teaching import TeachRequest
from sembus_core.text import text_of
from sembus_router.api.explain import stored_artifact
from sembus_router.api.subscriptions import info_of
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.learning.training_set import closeness
from sembus_router.learning.training_texts import common_field, training_texts
from sembus_router.matching.passages import EXAMPLE_UNITS, split
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription


class TeachApi:
    def __init__(self, log: LogReader, follower: SubscriptionFollower, engine: MatchEngine) -> None:
        self._log = log
        self._follower = follower
        self._engine = engine

    async def teach(self, request: TeachRequest, agent: str) -> SubscriptionInfo:
        await self._follower.catch_up()
        subscription = self._follower.member(agent, request.name)
        if not subscription.teachable:
            raise InvalidInput(
                f"{request.name!r} does not match by meaning; give it a semantic_match or examples first"
            )
        if len(subscription.teachings) >= MAX_EXAMPLES:
            raise TooLarge(f"{request.name!r} has been taught {MAX_EXAMPLES:,} times, which is the limit")
        field = common_field([subscription, *self._follower.rivals(subscription)])
        text = request.text or ""
        if request.artifact:
            artifact = await stored_artifact(self._log, request.artifact, agent, request.revision)
            text = text_of(artifact.payload, [field] if field else artifact.text_fields).joined
        taught = Taught(
            name=request.name,
            text=await self._best_passage(text, subscription, field),
            belongs=request.belongs,
        )
        await self._follower.change(
            agent, SubscriptionChange(teach=taught), request.artifact.ref if request.artifact else None
        )
        return info_of(self._follower.member(agent, request.name))

    async def _best_passage(self, text: str, subscription: Subscription, field: str | None) -> str:
        """A long text is judged by its best passage, so that is the one to learn from."""
        passages = [text[start:end] for start, end in split(text, EXAMPLE_UNITS)]
        if not passages:
            raise InvalidInput("the artifact has no text to learn from; teach another, or give a text")
        if len(passages) == 1:
            return passages[0]
        [training] = training_texts([subscription], field)
        known = [*training.queries, *training.examples]
        rows = (await self._engine.vectors.embed([*passages, *known], "query")).rows
        scores = closeness(*(np.stack([rows[text] for text in texts]) for texts in (passages, known)))
        return passages[int(scores.argmax())]
