# Written by `python -m tests.client.sync_stub`. Each signature is the async client's own.
# mypy: disable-error-code="overload-overlap"
# ruff: noqa
# fmt: off
import pathlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from sembus._client.bus import Bus
from sembus._client.consensus import Consensus
from sembus._client.cortex import Cortex
from sembus._client.delivery import Delivery
from sembus._client.notes import Notes
from sembus._client.subscription import Subscription
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.subscriptions import SubscriptionSpec

P = ParamSpec("P")
R = TypeVar("R")

@overload
def _sync(call: Callable[Concatenate[Any, P], Coroutine[Any, Any, Subscription]]) -> Callable[Concatenate[Any, P], SyncSubscription]: ...
@overload
def _sync(call: Callable[Concatenate[Any, P], Coroutine[Any, Any, list[Delivery]]]) -> Callable[Concatenate[Any, P], list[SyncDelivery]]: ...
@overload
def _sync(call: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]) -> Callable[Concatenate[Any, P], R]: ...
@overload
def _sync(call: Callable[Concatenate[Any, P], AsyncIterator[R]]) -> Callable[Concatenate[Any, P], Iterator[R]]: ...
@overload
def _sync(call: Callable[Concatenate[Any, P], Bus]) -> Callable[Concatenate[Any, P], SyncBus]: ...
@overload
def _sync(call: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]: ...

class SyncDelivery:
    artifact: StoredArtifact
    artifacts: list[StoredArtifact]
    def __getattr__(self, name: str) -> Any: ...
    ack = _sync(Delivery.ack)
    nak = _sync(Delivery.nak)
    keep_alive = _sync(Delivery.keep_alive)
    fail = _sync(Delivery.fail)
    decline = _sync(Delivery.decline)
    reroute = _sync(Delivery.reroute)
    feedback = _sync(Delivery.feedback)
    history = _sync(Delivery.history)
    send = _sync(Delivery.send)
    reply = _sync(Delivery.reply)

class SyncSubscription:
    name: str
    spec: SubscriptionSpec
    def __iter__(self) -> Iterator[SyncDelivery]: ...
    fetch = _sync(Subscription.fetch)
    delivery = _sync(Subscription.delivery)
    close = _sync(Subscription.close)

class SyncNotes:
    write = _sync(Notes.write)
    update = _sync(Notes.update)
    search = _sync(Notes.search)
    peek = _sync(Notes.peek)

class SyncCortex:
    configure = _sync(Cortex.configure)
    settings = _sync(Cortex.settings)
    register = _sync(Cortex.register)
    remove = _sync(Cortex.remove)
    set_influence = _sync(Cortex.set_influence)
    observe = _sync(Cortex.observe)
    state = _sync(Cortex.state)
    feedback = _sync(Cortex.feedback)
    context = _sync(Cortex.context)
    who_knows = _sync(Cortex.who_knows)
    fit = _sync(Cortex.fit)
    projections = _sync(Cortex.projections)
    load = _sync(Cortex.load)
    send = _sync(Cortex.send)
    receive = _sync(Cortex.receive)
    apply = _sync(Cortex.apply)

class SyncConsensus:
    register = _sync(Consensus.register)
    remove = _sync(Consensus.remove)
    voters = _sync(Consensus.voters)
    propose = _sync(Consensus.propose)
    vote = _sync(Consensus.vote)
    get = _sync(Consensus.get)
    wait = _sync(Consensus.wait)
    list = _sync(Consensus.list)

class SyncBus:
    notes: SyncNotes
    cortex: SyncCortex
    consensus: SyncConsensus
    def __init__(self, url: str | None = None, agent: str | None = None, *, namespace: str | None = None, user: str | None = None, password: str | None = None, token: str | None = None, credentials: str | pathlib.Path | None = None, tls_ca: str | pathlib.Path | None = None, tls_cert: str | pathlib.Path | None = None, tls_key: str | pathlib.Path | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def connect(self) -> Self: ...
    @property
    def agent(self) -> str: ...
    close = _sync(Bus.close)
    acting_as = _sync(Bus.acting_as)
    publish = _sync(Bus.publish)
    publish_many = _sync(Bus.publish_many)
    forget = _sync(Bus.forget)
    settle = _sync(Bus.settle)
    get = _sync(Bus.get)
    list = _sync(Bus.list)
    count = _sync(Bus.count)
    retain = _sync(Bus.retain)
    retention = _sync(Bus.retention)
    subscribe = _sync(Bus.subscribe)
    subscription = _sync(Bus.subscription)
    subscriptions = _sync(Bus.subscriptions)
    update = _sync(Bus.update)
    pause = _sync(Bus.pause)
    resume = _sync(Bus.resume)
    peek = _sync(Bus.peek)
    unsubscribe = _sync(Bus.unsubscribe)
    queue = _sync(Bus.queue)
    count_queue = _sync(Bus.count_queue)
    retry = _sync(Bus.retry)
    discard = _sync(Bus.discard)
    trace = _sync(Bus.trace)
    assign = _sync(Bus.assign)
    schedule = _sync(Bus.schedule)
    schedules = _sync(Bus.schedules)
    unschedule = _sync(Bus.unschedule)
    ask = _sync(Bus.ask)
    ask_all = _sync(Bus.ask_all)
    stream = _sync(Bus.stream)
    follow = _sync(Bus.follow)
    cancel = _sync(Bus.cancel)
    thread = _sync(Bus.thread)
    consumes = _sync(Bus.consumes)
    handles = _sync(Bus.handles)
    run = _sync(Bus.run)
    teach = _sync(Bus.teach)
    configure_group = _sync(Bus.configure_group)
    groups = _sync(Bus.groups)
    admit = _sync(Bus.admit)
    expel = _sync(Bus.expel)
    taught = _sync(Bus.taught)
    unteach = _sync(Bus.unteach)
    learn = _sync(Bus.learn)
    unlearn = _sync(Bus.unlearn)
    explain = _sync(Bus.explain)
    backtest = _sync(Bus.backtest)
    review = _sync(Bus.review)
    answer_review = _sync(Bus.answer_review)
    undo_review = _sync(Bus.undo_review)
    reviews = _sync(Bus.reviews)
    quality = _sync(Bus.quality)
    search = _sync(Bus.search)
    context = _sync(Bus.context)
    ingest = _sync(Bus.ingest)
    reindex = _sync(Bus.reindex)
    index_status = _sync(Bus.index_status)
    embed = _sync(Bus.embed)
    embed_batch = _sync(Bus.embed_batch)
    similarity = _sync(Bus.similarity)
    semantic_available = _sync(Bus.semantic_available)
