"""Requests that add examples to a subscription, list them and take them back."""

from sembus_core.errors import InvalidInput, NotFound, TooLarge
from sembus_core.limits import MAX_EXAMPLES
from sembus_core.log import LogReader
from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import StoredArtifact, digest, ref_of
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import TOPIC, SubscriptionChange, Untaught
from sembus_core.protocol.changes import Taught as StoredTeaching
from sembus_core.protocol.subscriptions import SubscriptionInfo
from sembus_core.protocol.teaching import (
    Owned,
    Taught,
    TaughtList,
    TeachManyRequest,
    TeachRequest,
    UnteachRequest,
)
from sembus_router.api.subscriptions import info_of
from sembus_router.learning.training_texts import common_field
from sembus_router.matching.excerpts import WINDOW, as_example, text_in
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription, Teaching


class TeachApi:
    def __init__(self, connection: Connection, log: LogReader, follower: SubscriptionFollower) -> None:
        self._connection = connection
        self._log = log
        self._follower = follower

    async def teach(self, request: TeachRequest, agent: str) -> SubscriptionInfo:
        subscription = await self._owned(request, agent)
        _check_teachable(subscription, 1)
        if request.artifact is None:
            await self._append(subscription, request.text or "", request.belongs)
        else:
            for reader in dict.fromkeys((agent, subscription.agent)):
                artifact = await self._log.get(request.artifact, reader, request.revision)
            if not await self.teach_artifact(subscription, artifact, request.belongs):
                field = self._field(subscription)
                lacks = f"no text in {field[:80]!r}, the field that examples read" if field else "no text"
                raise InvalidInput(f"the artifact has {lacks}; teach another, or give a text")
        return info_of(self._follower.member(*subscription.key))

    async def teach_many(self, request: TeachManyRequest, agent: str) -> Empty:
        subscription = await self._owned(request, agent)
        known = {e.text: (e.belongs, e.by_model) for e in subscription.teachings if e.ref is None}
        wanted = {each.text: (each.belongs, each.by_model) for each in request.teachings}
        new = {text: word for text, word in wanted.items() if known.get(text) != word}
        _check_teachable(subscription, len(new))
        for text, (belongs, by_model) in new.items():
            await self._append(subscription, text, belongs, by_model=by_model)
        return Empty()

    async def teach_artifact(
        self,
        subscription: Subscription,
        artifact: StoredArtifact,
        belongs: bool = True,
        by_model: bool = False,
    ) -> bool:
        """For a caller that is known to be allowed. False where there is nothing to teach, or no room."""
        text = as_example(text_in(artifact, self._field(subscription)))
        if not text.strip() or not subscription.teachable or len(subscription.teachings) >= MAX_EXAMPLES:
            return False
        await self._append(subscription, text, belongs, artifact, by_model)
        return True

    async def taught(self, request: Owned, agent: str) -> TaughtList:
        latest: dict[str, Teaching] = {}
        for teaching in (await self._owned(request, agent)).teachings:
            if teaching.by_model and teaching.text in latest and not latest[teaching.text].by_model:
                continue
            latest.pop(teaching.text, None)
            latest[teaching.text] = teaching
        return TaughtList(
            teachings=[
                Taught(
                    text=None if self._is_hidden(each, agent) else each.text,
                    belongs=each.belongs,
                    from_artifact=each.ref is not None,
                    by_model=each.by_model,
                )
                for each in latest.values()
            ]
        )

    async def unteach(self, request: UnteachRequest, agent: str) -> Empty:
        subscription = await self._owned(request, agent)
        if request.artifact:
            texts = {each.text for each in subscription.teachings if each.ref == request.artifact.ref}
        else:
            asked = (request.text or "")[:WINDOW].split()
            texts = {each.text for each in subscription.teachings if each.text[:WINDOW].split() == asked}
        if not texts and request.text in (*subscription.spec.examples, *subscription.spec.counter_examples):
            raise NotFound(f"that text is in the declaration of {request.name!r}; remove it with `update`")
        if not texts:
            raise NotFound(f"{request.name!r} was not taught that; see `sembus taught {request.name}`")
        for text in texts:
            await self._take_back(subscription, text, request.artifact.ref if request.artifact else None)
        return Empty()

    async def _owned(self, request: Owned, agent: str) -> Subscription:
        if request.owner not in (None, agent):
            self._connection.settings.require_operator(agent, "see or change what another agent has taught")
        await self._follower.catch_up()
        return self._follower.member(request.owner or agent, request.name)

    def _field(self, subscription: Subscription) -> str | None:
        return common_field([subscription, *self._follower.rivals(subscription)])

    def _is_hidden(self, teaching: Teaching, agent: str) -> bool:
        """A teaching outlives an artifact that expires, which then hides nothing."""
        ref = teaching.ref
        return ref is not None and self._log.current(ref) is not None and not self._log.is_visible(ref, agent)

    async def _append(
        self,
        subscription: Subscription,
        text: str,
        belongs: bool,
        source: StoredArtifact | None = None,
        by_model: bool = False,
    ) -> None:
        ref = ref_of(source.producer, source.id) if source else None
        teaching = StoredTeaching(name=subscription.spec.name, text=text, belongs=belongs, by_model=by_model)

        def decide() -> SubscriptionChange:
            if source and self._log.is_forgotten(ref, source.revision):
                raise NotFound(f"{source.id[:80]!r} was forgotten meanwhile, so nothing was taught")
            _check_teachable(self._as_it_is_now(subscription), 1)
            return SubscriptionChange(teach=teaching)

        position = self._follower.position
        await self._log.conditional.event(TOPIC, subscription.agent, decide, follower=position, about=ref)

    async def _take_back(self, subscription: Subscription, text: str, ref: str | None) -> None:
        """With a `ref`, what other artifacts of the same text taught stays."""

        def decide() -> SubscriptionChange:
            name = self._as_it_is_now(subscription).spec.name
            return SubscriptionChange(unteach=Untaught(name=name, digest=digest(text)))

        position = self._follower.position
        await self._log.conditional.event(TOPIC, subscription.agent, decide, follower=position, about=ref)

    def _as_it_is_now(self, subscription: Subscription) -> Subscription:
        """One of that name that was declared since is another subscription."""
        now = self._follower.state.by_id.get(subscription.id)
        if now is None:
            raise NotFound(f"{subscription.spec.name!r} ended meanwhile; see `sembus subscriptions`")
        return now


def _check_teachable(subscription: Subscription, count: int) -> None:
    name = subscription.spec.name
    if not subscription.teachable:
        raise InvalidInput(
            f"{name!r} does not match by meaning; give it a description, examples or a semantic_match first"
        )
    if len(subscription.teachings) + count > MAX_EXAMPLES:
        raise TooLarge(f"{name!r} can be taught {MAX_EXAMPLES:,} times; take some back with `sembus unteach`")
