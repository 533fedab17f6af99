"""Wire the match engine, and the requests that teach it."""

import asyncio
import sys

from sembus_core.log import LogReader
from sembus_core.protocol.learning import LEARN, LEARN_PROGRESS, UNLEARN
from sembus_core.protocol.teaching import EXPEL, TAUGHT, TEACH, TEACH_MANY, UNTEACH
from sembus_router.api.expel import ExpelApi, Pause
from sembus_router.api.learn import LearnApi
from sembus_router.api.teach import TeachApi
from sembus_router.engine.embeddings import Embeddings
from sembus_router.engine.learned_rows import LearnedRows
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_service import Service

# While a thread reads long texts, the event loop waits this long for the interpreter after every system call.
_SWITCH_SECONDS = 0.0005
_PRUNE_SECONDS = 30


def wire_engine(service: Service, log: LogReader) -> MatchEngine:
    sys.setswitchinterval(_SWITCH_SECONDS)
    learned = LearnedRows(log, service.unreadable)
    service.spawn("following what groups have learned", learned.follow)
    return MatchEngine(Embeddings(service.connection), learned, semantic=service.settings.embedder != "none")


def wire_teaching(
    service: Service, log: LogReader, follower: SubscriptionFollower, engine: MatchEngine, pause: Pause
) -> TeachApi:
    teach = TeachApi(service.connection, log, follower)
    learn = LearnApi(service.settings, log, follower, engine)
    service.spawn("dropping old fits", lambda: _prune(follower, engine))
    service.handle(TEACH, teach.teach)
    service.handle(TEACH_MANY, teach.teach_many)
    service.handle(TAUGHT, teach.taught)
    service.handle(UNTEACH, teach.unteach)
    service.handle(EXPEL, ExpelApi(service.settings, follower, pause).expel)
    service.handle(LEARN, learn.learn, concurrency=2)
    service.handle(LEARN_PROGRESS, learn.progress)
    service.handle(UNLEARN, learn.unlearn)
    return teach


async def _prune(follower: SubscriptionFollower, engine: MatchEngine) -> None:
    while True:
        await asyncio.sleep(_PRUNE_SECONDS)
        names = {each.spec.group or each.key for each in follower.state.members.values()}
        engine.fits.keep_only(names)
        engine.companion_fits.keep_only(names)
