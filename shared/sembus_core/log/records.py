"""Reading one message of the log, with no regard to the others."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, partial
from urllib.parse import unquote

from sembus_core.errors import InvalidInput
from sembus_core.log.codec import HEADERS, decode_fields, decode_payload, header_value
from sembus_core.log.entries import Brief, Entry, Event, Forgotten, Published, Rejected
from sembus_core.nats import MESSAGE_ID, Stored
from sembus_core.nats.store import BATCH_COMMIT, BATCH_ID, BATCH_SEQUENCE
from sembus_core.nats.streams import subject_parts, time_of
from sembus_core.protocol.artifacts import StoredArtifact, ref_of, ref_of_digest
from sembus_core.protocol.base import VERSION_HEADER, check_version
from sembus_core.protocol.names import check_name, is_name, is_type

REF_HEADER = "Sembus-Ref"
NO_AGENT = "_"  # owns what was published under a name that no agent can have
_DIGEST = re.compile(rb"[0-9a-f]{32}")
_ID = HEADERS["id"]
_KEY = HEADERS["idempotency_key"]
_PLAIN_HEADERS = frozenset({MESSAGE_ID, _ID, _KEY, BATCH_ID, BATCH_SEQUENCE, BATCH_COMMIT})
_PLAIN_VALUE = re.compile(r"[!-$&-~]{1,256}")


@dataclass(frozen=True, slots=True)
class Staged:
    """A document that counts only once its batch is committed."""

    batch: str  # "<agent>.<token>"
    entry: Published | Rejected
    time_ns: int


@dataclass(frozen=True, slots=True)
class Commit:
    sequence: int
    batch: str
    time_ns: int
    subject: str


LogRecord = Entry | Staged | Commit


def read_record(message: Stored, epoch: str, limit: int) -> LogRecord:
    """Never fails: what cannot be read is a `Rejected` with the reason."""
    kind, agent, rest = subject_parts(message.subject)
    if kind == "publish":
        return _read_artifact(message, epoch, limit, agent, rest)
    token, _, type = rest.partition(".")
    if kind == "stage" and is_name(agent) and is_name(token):
        entry = _read_artifact(message, epoch, limit, agent, type)
        return Staged(f"{agent}.{token}", entry, message.time_ns)
    try:
        check_version(header_value(message.headers, VERSION_HEADER))
        check_name(agent)
        if kind == "event":
            ref = message.headers.get(REF_HEADER)
            if ref is not None and not _DIGEST.fullmatch(ref.encode(errors="replace")):
                ref = None  # it names no artifact, so there is none to erase it with
            # An event's subject has its topic where the others have their agent.
            return Event(message.sequence, ref, topic=agent, agent=rest, body=message.body, time=message.time)
        if kind == "forget":
            if not _DIGEST.fullmatch(message.body):
                raise InvalidInput("a tombstone's body is the first 32 hex digits of the SHA-256 of the id")
            return Forgotten(message.sequence, ref_of_digest(agent, message.body.decode()))
        batch = f"{agent}.{check_name(token)}"
        return Commit(message.sequence, batch, _time_ns(message), message.subject)
    except InvalidInput as error:
        return _rejected(message, epoch, agent, error)


def _read_artifact(message: Stored, epoch: str, limit: int, agent: str, type: str) -> Published | Rejected:
    try:
        if _is_plain(message, limit) and _are_names(agent, type):
            return _read_plain(message, epoch, agent, type)
        fields = decode_fields(message.body, message.headers, limit)
        fields.setdefault("id", derived_id(epoch, message.sequence))
        fields.setdefault("created_at", message.time)
        artifact = StoredArtifact.checked(type=type, producer=agent, revision=message.sequence, **fields)
    except InvalidInput as error:
        return _rejected(message, epoch, agent, error)
    if artifact.delay is not None:
        due = message.time + timedelta(seconds=artifact.delay) if artifact.delay else None
        artifact = artifact.model_copy(update={"delay": None, "deliver_at": due})
    return Published(message.sequence, ref_of(agent, artifact.id), artifact, _time_ns(message))


def known_artifact(message: Stored, epoch: str, limit: int, type: str) -> StoredArtifact | None:
    """The artifact in a message that was found valid before."""
    if _is_plain(message, limit):
        _, agent, _ = subject_parts(message.subject)
        brief = _brief(message, epoch, agent, type)
        return _plain_artifact(brief, message.body, message.time_ns)
    record = read_record(message, epoch, limit)
    entry = record.entry if isinstance(record, Staged) else record
    return entry.artifact if isinstance(entry, Published) else None


def _is_plain(message: Stored, limit: int) -> bool:
    """Whether its headers are valid as they stand: at most an id and a key, with nothing escaped."""
    headers = message.headers
    if not headers.keys() <= _PLAIN_HEADERS or len(message.body) > limit:
        return False
    return all(map(_PLAIN_VALUE.fullmatch, headers.values()))


@lru_cache(maxsize=4096)
def _are_names(agent: str, type: str) -> bool:
    return is_name(agent) and is_type(type)


def _read_plain(message: Stored, epoch: str, agent: str, type: str) -> Published:
    decode_payload(message.body)  # only to check it: as bytes it takes less memory, and no garbage collection
    brief = _brief(message, epoch, agent, type)
    build = partial(_plain_artifact, brief, message.body, message.time_ns)
    return Published.deferred(ref_of(agent, brief.id), _time_ns(message), brief, build)


def _brief(message: Stored, epoch: str, agent: str, type: str) -> Brief:
    id = message.headers.get(_ID) or derived_id(epoch, message.sequence)
    return Brief(type, agent, id, message.sequence, message.headers.get(_KEY))


def _plain_artifact(brief: Brief, body: bytes, time_ns: int) -> StoredArtifact:
    key = {"idempotency_key": brief.idempotency_key} if brief.idempotency_key else {}
    return StoredArtifact(
        type=brief.type,
        payload=decode_payload(body, check=False),
        producer=brief.producer,
        id=brief.id,
        revision=brief.revision,
        created_at=time_of(time_ns),
        **key,
    )


def _time_ns(message: Stored) -> int:
    """In whole microseconds, as a message that is fetched by its sequence has it."""
    return message.time_ns - message.time_ns % 1000


def derived_id(epoch: str, sequence: int) -> str:
    """The id of an artifact that was published without one."""
    return f"{epoch}-{sequence}"


def _rejected(message: Stored, epoch: str, agent: str, error: InvalidInput) -> Rejected:
    producer = agent if is_name(agent) else NO_AGENT
    id = unquote(header_value(message.headers, _ID) or derived_id(epoch, message.sequence))
    return Rejected(
        message.sequence, ref_of(producer, id), producer, id, message.subject, message.body, str(error)
    )
