"""The client, put together from its parts."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from sembus._client.asking import Questions
from sembus._client.consensus import Consensus
from sembus._client.coordination import Schedules
from sembus._client.embedding import Embeddings
from sembus._client.groups import Groups
from sembus._client.handlers import Handlers
from sembus._client.history import History
from sembus._client.notes import Notes
from sembus._client.publishing import Publisher
from sembus._client.quality import Reviewing
from sembus._client.queues import Queues
from sembus._client.reading import Reading
from sembus._client.retention import Retention
from sembus._client.searching import Search
from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus._client.teaching import Teaching
from sembus_core.protocol.names import check_name
from sembus_core.settings import Settings

if TYPE_CHECKING:
    from sembus._client.cortex import Cortex

P = ParamSpec("P")
R = TypeVar("R")


def _offer(method: Callable[Concatenate[Any, P], R]) -> "Callable[Concatenate[Bus, P], R]":
    """A part's method as the bus's own."""
    part = method.__qualname__.partition(".")[0]

    def call(self: "Bus", /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return method(self._parts[part], *args, **kwargs)

    async def awaited(self: "Bus", /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return await call(self, *args, **kwargs)

    return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else call)  # type: ignore[return-value]


class Bus:
    """An agent's connection to the bus: `async with Bus(agent="triage") as bus`.

    Beside the errors that it lists, any call raises `InvalidInput` for a wrong argument, `TooLarge` past a
    limit, and `Unavailable` when the server or a service does not answer. A call that writes raises
    `StoreFull` when there is no room. A duration is seconds, a `timedelta`, or a text such as "90s" or "4h".

    Attributes:
        notes: What this agent writes down, for itself and for others.
        cortex: The team's shared view of its work.
        consensus: Proposals and votes.
    """

    notes: Notes
    consensus: Consensus

    def __init__(
        self,
        url: str | None = None,
        agent: str | None = None,
        *,
        namespace: str | None = None,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        credentials: str | Path | None = None,
        tls_ca: str | Path | None = None,
        tls_cert: str | Path | None = None,
        tls_key: str | Path | None = None,
    ) -> None:
        """Make a client, which is not yet connected.

        Whatever is not given comes from the SEMBUS_* variable of the same name.

        Args:
            url: The NATS server, or several with commas. By default port 4222 of this machine.
            agent: The name under which it publishes and subscribes; by default "local".
            namespace: Which bus, where several share a server.
            user: The NATS user; by default the agent.
            password: The password that `sembus auth` made for the agent.
            token: A NATS token, in place of a password.
            credentials: A NATS `.creds` file, in place of a password.
            tls_ca: The PEM file of the authority that signed the server's certificate.
            tls_cert: The PEM file of this client's certificate.
            tls_key: The PEM file of this client's key.

        Raises:
            InvalidInput: A setting is wrong.
        """
        settings = Settings.load(
            url=url,
            agent=agent,
            namespace=namespace,
            user=user,
            password=password,
            token=token,
            credentials=credentials,
            tls_ca=tls_ca,
            tls_cert=tls_cert,
            tls_key=tls_key,
        )
        self._assemble(Session(settings))

    def _assemble(self, session: Session) -> None:
        self._session = session
        subscriptions = Subscriptions(session)
        publisher = Publisher(session, subscriptions)
        self._handlers = Handlers(session, publisher, subscriptions)
        search = Search(session, publisher)
        parts = [subscriptions, publisher, self._handlers, search, Questions(session, publisher)]
        parts.append(Schedules(session, subscriptions))
        parts.append(Groups(session, subscriptions))
        parts.append(Reviewing(session))
        parts += [part(session) for part in (Reading, Retention, Queues, History, Teaching, Embeddings)]
        self._parts: dict[str, Any] = {type(part).__name__: part for part in parts}
        self.notes = Notes(session.agent, publisher, search)
        self.consensus = Consensus(session)

    @functools.cached_property
    def cortex(self) -> "Cortex":
        """The team's shared view of its work."""
        from sembus._client.cortex import Cortex  # with NumPy, which most programs never need

        return Cortex(self._session)

    @property
    def agent(self) -> str:
        """The name under which it publishes and subscribes."""
        return self._session.agent

    async def connect(self) -> Self:
        """Connect now. From then on the client reconnects by itself, without limit.

        Returns:
            This bus.

        Raises:
            Unavailable: No server answers.
        """
        await self._session.connect()
        return self

    async def close(self) -> None:
        """Stop the handlers, hand back unacknowledged deliveries, and disconnect."""
        await self._handlers.stop()
        await self._session.close()

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def acting_as(self, agent: str) -> "Bus":
        """Act as another agent on this open connection, where the credentials allow that name.

        Args:
            agent: The other agent's name.

        Returns:
            That agent's client.

        Raises:
            InvalidInput: The name is not valid.
        """
        connection, other = self._session.connection.acting_as(check_name(agent)), Bus.__new__(Bus)
        other._assemble(Session(connection.settings, connection))
        return other

    publish = _offer(Publisher.publish)
    publish_many = _offer(Publisher.publish_many)
    forget = _offer(Publisher.forget)
    settle = _offer(Publisher.settle)
    get = _offer(Reading.get)
    list = _offer(Reading.list)
    count = _offer(Reading.count)
    retain = _offer(Retention.retain)
    retention = _offer(Retention.retention)
    subscribe = _offer(Subscriptions.subscribe)
    subscription = _offer(Subscriptions.subscription)
    subscriptions = _offer(Subscriptions.subscriptions)
    update = _offer(Subscriptions.update)
    pause = _offer(Subscriptions.pause)
    resume = _offer(Subscriptions.resume)
    peek = _offer(Subscriptions.peek)
    unsubscribe = _offer(Subscriptions.unsubscribe)
    queue = _offer(Queues.queue)
    count_queue = _offer(Queues.count_queue)
    retry = _offer(Queues.retry)
    discard = _offer(Queues.discard)
    trace = _offer(History.trace)
    assign = _offer(History.assign)
    schedule = _offer(Schedules.schedule)
    schedules = _offer(Schedules.schedules)
    unschedule = _offer(Schedules.unschedule)
    ask = _offer(Questions.ask)
    ask_all = _offer(Questions.ask_all)
    stream = _offer(Questions.stream)
    follow = _offer(Questions.follow)
    cancel = _offer(Questions.cancel)
    thread = _offer(Questions.thread)
    consumes = _offer(Handlers.consumes)
    handles = _offer(Handlers.handles)
    run = _offer(Handlers.run)
    teach = _offer(Teaching.teach)
    configure_group = _offer(Groups.configure_group)
    groups = _offer(Groups.groups)
    admit = _offer(Teaching.admit)
    expel = _offer(Teaching.expel)
    taught = _offer(Teaching.taught)
    unteach = _offer(Teaching.unteach)
    learn = _offer(Teaching.learn)
    unlearn = _offer(Teaching.unlearn)
    explain = _offer(Teaching.explain)
    backtest = _offer(Teaching.backtest)
    review = _offer(Reviewing.review)
    answer_review = _offer(Reviewing.answer_review)
    undo_review = _offer(Reviewing.undo_review)
    reviews = _offer(Reviewing.reviews)
    quality = _offer(Reviewing.quality)
    search = _offer(Search.search)
    context = _offer(Search.context)
    ingest = _offer(Search.ingest)
    reindex = _offer(Search.reindex)
    index_status = _offer(Search.index_status)
    embed = _offer(Embeddings.embed)
    embed_batch = _offer(Embeddings.embed_batch)
    similarity = _offer(Embeddings.similarity)
    semantic_available = _offer(Embeddings.semantic_available)
    _unknown = _offer(Search.unknown)
