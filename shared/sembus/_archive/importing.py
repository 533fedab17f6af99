"""Writing the lines of an export into an empty bus."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from sembus._archive.lines import Line
from sembus._client.bus import Bus
from sembus_core.errors import InvalidInput, SembusError
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.log.records import REF_HEADER
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol import changes, consensus, cortex
from sembus_core.protocol.base import check_version
from sembus_core.protocol.subscriptions import SUBSCRIBE

_WINDOW = 1000


async def import_lines(
    bus: Bus, read: Callable[[], Iterable[str]], advance: Callable[[int], None]
) -> Counter[str]:
    """`read` gives the file's lines from its start. All are checked before any is stored."""
    connection = bus._session.connection
    counts = Counter(kind for kind, _ in _messages(connection, read()))
    for stream in (connection.streams.log, connection.streams.consensus):
        if (await connection.jetstream.ensure_stream(stream, adjust=False)).end:
            raise InvalidInput("this bus is not empty; import into a new data folder, or a new --namespace")
    await bus.subscriptions(all_agents=True)  # fails now, and not midway, if the router is away
    try:
        messages = (message for _, message in _messages(connection, read()))
        while window := list(islice(messages, _WINDOW)):
            await connection.store_many(window, advance)
        await connection.store(_to_consensus(connection, consensus.ResumeRecord()))
        # Declaring a subscription as it stands changes nothing, but gives it its consumer.
        for info in await bus.subscriptions(all_agents=True):
            await connection.acting_as(info.agent).call(SUBSCRIBE, info.spec)
    except SembusError as error:
        raise type(error)(f"the import stopped midway, so repeat it on another empty bus: {error}") from None
    return counts


def _messages(connection: Connection, texts: Iterable[str]) -> Iterator[tuple[str, Outgoing]]:
    count = end = None
    for number, text in enumerate(texts, 1):
        if not text.strip():
            continue
        try:
            line = Line.decode(text.encode())
            if count is None:
                if line.sembus_export is None:
                    raise InvalidInput("this is no file of `sembus export`; for rows use `sembus publish`")
                check_version(str(line.sembus_export))
                count = 0
            elif line.end is not None:
                end = line.end
            else:
                count += 1
                yield line.kind or "", _message(connection, line)
        except InvalidInput as error:
            raise type(error)(f"line {number}: {error}") from None
    if end is None or end != count:
        raise InvalidInput("the file is not whole: its last line does not count the others; export it again")


def _message(connection: Connection, line: Line) -> Outgoing:
    log, subjects = connection.streams.log, connection.subjects
    if artifact := line.artifact:
        body, headers = encode_artifact(artifact, payload_limit(connection.nc.max_payload))
        return Outgoing(log, subjects.publish(artifact.producer, artifact.type), body, headers)
    if line.consensus:
        return _to_consensus(connection, line.consensus)
    if line.cortex and line.agent:
        return Outgoing(log, subjects.event(cortex.TOPIC, line.agent), line.cortex.encode())
    if (change := line.subscription) and line.agent:
        if change.subscribe:  # it has had its replay
            change = changes.SubscriptionChange(
                subscribe=change.subscribe.model_copy(update={"start": "now"})
            )
        if line.about and not line.about.isalnum():
            raise InvalidInput("`about` is not a ref")
        headers = {REF_HEADER: line.about} if line.about else {}
        return Outgoing(log, subjects.event(changes.TOPIC, line.agent), change.encode(), headers)
    raise InvalidInput("it is no artifact, change or vote")


def _to_consensus(connection: Connection, record: consensus.ConsensusRecord) -> Outgoing:
    return Outgoing(connection.streams.consensus, connection.subjects.consensus(), record.encode())
