"""What all clients share: their connections, their artifacts, and the history that they write."""

import asyncio
import itertools
import random
import time
import traceback
from contextlib import contextmanager, suppress

from sembus import Artifact, SembusError, StoreFull, Unavailable
from sembus_core.protocol.working import Token
from tests.chaos.history import History, Publish, Received

WORD = "request"  # in every text, so that the index can be listed by it
BUCKET = 80  # serials that one search can list
ACK_WAIT = 5
HANDED_BACK = 0.02  # of the deliveries


def secret_of(id):
    return f"secret{id.replace('-', 'x')}end"


class Workload:
    def __init__(self, stack, buses, seed):
        self.stack = stack
        self.buses = buses
        self.history = History()
        self.stopping = asyncio.Event()
        self.acknowledged = 0
        self.spared = set()  # ids that are not to be forgotten
        self._seed = seed
        self._serials = itertools.count()

    def rng(self, name):
        return random.Random(f"{self._seed}-{name}")

    @contextmanager
    def trying(self):
        """A fault may refuse a call. Any other error is a finding, and the run goes on."""
        try:
            yield
        except (Unavailable, StoreFull):
            pass
        except SembusError as error:
            call = traceback.extract_tb(error.__traceback__)[1].line
            self.history.incidents.append(f"`{call}` raised {error!r}")

    async def pause(self, seconds):
        """False once the run is to stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), max(seconds, 0.001))
        return not self.stopping.is_set()

    def draft(self, type, must_reach, *, id=None, text=WORD, payload=None, **facts):
        """An artifact, and its entry in the history."""
        serial = next(self._serials)
        publish = Publish(
            serial, id or f"id-{serial}", type, set(must_reach), started=time.monotonic(), **facts
        )
        self.history.publishes[serial] = publish
        payload = {
            "text": text,
            "serial": serial,
            "third": serial % 3,
            "bucket": serial // BUCKET,
            "note": secret_of(publish.id),
            "key": publish.key,
            "fatal": publish.fatal,
        } | (payload or {})
        delay = {"delay": publish.delay} if publish.delay else {}
        return publish, Artifact(type=type, id=publish.id, payload=payload, text_fields=["text"], **delay)

    async def publish(self, bus, *drafts):
        """The receipts, or none."""
        publishes, artifacts = zip(*drafts, strict=True)
        receipts = []
        with self.trying():
            receipts = await bus.publish_many(artifacts)
        self.note(publishes, [receipt.revision for receipt in receipts])
        return receipts

    def note(self, publishes, revisions):
        for publish, revision in itertools.zip_longest(publishes, revisions):
            publish.revision, publish.ended = revision, time.monotonic()
        self.acknowledged += len(revisions)

    async def forget(self, bus, id):
        self.history.forgets[id] = False
        with self.trying():
            await bus.forget(id)
            self.history.forgets[id] = True
        return self.history.forgets[id]

    async def deliveries(self, subscription):
        while True:
            deliveries = []
            with self.trying():
                deliveries = await subscription.fetch(200, timeout=2)
            if not deliveries:
                await asyncio.sleep(0.01)
            for delivery in deliveries:
                yield delivery

    async def receive(self, subscription, **facts):
        rng = self.rng(f"hand-backs-{subscription.name}")
        async for delivery in self.deliveries(subscription):
            if rng.random() < HANDED_BACK:
                self.history.received += seen(delivery, acked=False, **facts)
                with self.trying():
                    await delivery.nak()
            else:
                await self.acknowledge(delivery, **facts)

    async def acknowledge(self, delivery, **facts):
        self.history.received += seen(delivery, **facts)
        with self.trying():
            await delivery.ack()


def seen(delivery, joined=False, **facts):
    """The history's entries for a delivery: one for each member."""
    artifacts = delivery.artifacts if joined else [delivery.artifact]
    serials = tuple(artifact.payload["serial"] for artifact in artifacts)
    if joined:
        facts |= {"members": serials, "partial": delivery.partial}
    facts |= {"time": time.monotonic(), "place": Token.parse(delivery.token).sequence}
    return [
        Received(delivery.subscription, serial, delivery.id, revision=artifact.revision, **facts)
        for serial, artifact in zip(serials, artifacts, strict=True)
    ]
