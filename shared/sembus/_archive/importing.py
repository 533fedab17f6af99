"""Writing the lines of an export into an empty bus."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from urllib.parse import quote

from pydantic_core import to_json, to_jsonable_python

from sembus._archive.lines import Line, Original
from sembus._client.bus import Bus
from sembus_core.errors import InvalidInput, SembusError, TooLarge
from sembus_core.log.codec import HEADERS, decode_fields, encode_artifact, header_value, payload_limit
from sembus_core.log.records import REF_HEADER
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol import changes, cortex, reviews
from sembus_core.protocol.artifacts import Receipt, StoredArtifact
from sembus_core.protocol.base import check_version
from sembus_core.protocol.consensus_records import ConsensusRecord, ResumeRecord
from sembus_core.protocol.subscriptions import SUBSCRIBE

_MESSAGES_PER_WRITE = 1000
_REF = re.compile("[0-9a-f]{32}")


async def import_lines(
    bus: Bus, read: Callable[[], Iterable[str]], advance: Callable[[int], None]
) -> Counter[str]:
    """`read` gives the file's lines from its start. All are checked before any is stored."""
    connection = bus._session.connection
    counts: Counter[str] = Counter()
    subscribers: set[str] = set()
    revisions: dict[int, int] = {}
    declared = 0  # the lines up to the last change to a subscription
    for line, _ in _messages(connection, read(), revisions):
        counts[line.kind or ""] += 1
        if line.subscription and line.agent:
            subscribers.add(line.agent)
            declared = counts.total()
    for stream in (connection.streams.log, connection.streams.consensus):
        if (await connection.jetstream.ensure_stream(stream, adjust=False)).end:
            raise InvalidInput("this bus is not empty; import into a new data folder, or a new --namespace")
    await bus.subscriptions()  # fails now, and not midway, if the router is away
    try:
        messages = (message for _, message in _messages(connection, read(), revisions))
        await _store(connection, islice(messages, declared), advance)
        # Declaring a subscription as it stands gives it its consumer, which the timers that follow need.
        for agent in sorted(subscribers):
            for info in await bus.acting_as(agent).subscriptions():
                await connection.acting_as(agent).call(SUBSCRIBE, info.spec)
        await _store(connection, messages, advance)
        await connection.store(_to_consensus(connection, ResumeRecord()))
    except SembusError as error:
        raise type(error)(f"the import stopped midway, so repeat it on another empty bus: {error}") from None
    return counts


async def _store(
    connection: Connection, messages: Iterator[Outgoing], advance: Callable[[int], None]
) -> None:
    while True:
        window = list(islice(messages, _MESSAGES_PER_WRITE))
        if not window:
            return
        await connection.store_many(window, advance)


def _messages(
    connection: Connection, texts: Iterable[str], revisions: dict[int, int]
) -> Iterator[tuple[Line, Outgoing]]:
    """`revisions` is filled: from each exported number to the new one, which is its place in the log."""
    count = None  # of the lines between the first and the last; None before the first
    end = None  # the count that the last line states
    place = 0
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
                if not line.consensus:  # votes go to a stream of their own
                    place += 1
                if line.artifact:
                    revisions[line.artifact.revision] = place
                yield line, _message(connection, line, revisions)
        except InvalidInput as error:
            raise type(error)(f"line {number}: {error}") from None
    if end is None or end != count:
        raise InvalidInput("the file is not whole: its last line does not count the others; export it again")


def _message(connection: Connection, line: Line, revisions: dict[int, int]) -> Outgoing:
    log = connection.streams.log
    subjects = connection.subjects
    artifact = line.artifact
    if artifact:
        limit = payload_limit(connection.nc.max_payload)
        body, headers = _encoded(_renumbered(artifact, revisions), line.original, limit)
        return Outgoing(log, subjects.publish(artifact.producer, artifact.type), body, headers)
    if line.consensus:
        return _to_consensus(connection, line.consensus)
    topic, body = _event_in(line, revisions)
    if line.agent is None:
        raise InvalidInput("a change needs an `agent`")
    if line.about is not None and not _REF.fullmatch(line.about):
        raise InvalidInput("`about` is not a ref, which has 32 hex digits")
    headers = {REF_HEADER: line.about} if line.about else {}
    return Outgoing(log, subjects.event(topic, line.agent), body, headers)


def _event_in(line: Line, revisions: dict[int, int]) -> tuple[str, bytes]:
    """The topic and the body."""
    if line.cortex:
        return cortex.TOPIC, line.cortex.encode()
    change = line.subscription
    if change:
        if change.subscribe:  # it has had its replay
            from_now = change.subscribe.model_copy(update={"start": "now"})
            change = change.model_copy(update={"subscribe": from_now})
        return changes.TOPIC, change.encode()
    if line.event is None:
        raise InvalidInput("it is no artifact, change or vote")
    body = line.event.body.encode()
    if line.event.topic == reviews.TOPIC:
        review = reviews.ReviewChange.decode(body)
        revision = revisions.get(review.revision, review.revision)
        body = review.model_copy(update={"revision": revision}).encode()
    return line.event.topic, body


def _renumbered(artifact: StoredArtifact, revisions: dict[int, int]) -> StoredArtifact:
    def anew(receipt: Receipt) -> Receipt:
        return receipt.model_copy(update={"revision": revisions.get(receipt.revision, receipt.revision)})

    causes = [anew(cause) for cause in artifact.caused_by]
    question = anew(artifact.reply_to) if artifact.reply_to else None
    return artifact.model_copy(update={"caused_by": causes, "reply_to": question})


def _encoded(artifact: StoredArtifact, original: Original | None, limit: int) -> tuple[bytes, dict[str, str]]:
    """A bare client's message may be shorter than ours: it need not escape text, nor give an id or a time."""
    try:
        return encode_artifact(artifact, limit)
    except TooLarge:
        original = original or _shortest(artifact, limit)
    body = original.body.encode()
    headers = dict(original.headers)
    for name, value in (("id", artifact.id), ("created_at", artifact.created_at.isoformat())):
        if header_value(headers, HEADERS[name]) is None:
            headers[HEADERS[name]] = value
    if artifact.deliver_at and header_value(headers, HEADERS["delay"]):  # it would count from now
        headers = {name: value for name, value in headers.items() if name.lower() != HEADERS["delay"].lower()}
        headers[HEADERS["deliver_at"]] = artifact.deliver_at.isoformat()
    fields = decode_fields(body, headers, limit)
    given = StoredArtifact.checked(
        type=artifact.type, producer=artifact.producer, revision=artifact.revision, **fields
    )
    if (given.payload, given.id, given.visible_to) != (artifact.payload, artifact.id, artifact.visible_to):
        raise TooLarge("the artifact is too large, and its `original` differs from it; export it again")
    return body, headers


def _shortest(artifact: StoredArtifact, limit: int) -> Original:
    """For exports that hold no originals."""
    headers = {}
    for name, header in HEADERS.items():
        value = getattr(artifact, name)
        if value != StoredArtifact.model_fields[name].get_default(call_default_factory=True):
            value = to_jsonable_python(value)
            text = value if isinstance(value, str) else to_json(value).decode()
            headers[header] = re.sub(r"%|[\r\n]|^\s|\s$", lambda found: quote(found[0]), text)
    body = to_json(artifact.payload).decode()
    is_text_alone = artifact.payload.keys() == {"text"} and isinstance(artifact.payload["text"], str)
    if is_text_alone and len(body.encode()) > limit:
        body = artifact.payload["text"]
    return Original(body=body, headers=headers)


def _to_consensus(connection: Connection, record: ConsensusRecord) -> Outgoing:
    return Outgoing(
        connection.streams.consensus, connection.subjects.consensus(), record.encode(), record.headers
    )
