"""What each record of the log adds to those before it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_BATCH_BYTES, MAX_BATCH_DOCUMENTS
from sembus_core.log import expiry, links
from sembus_core.log.codec import seen_in
from sembus_core.log.database import State
from sembus_core.log.entries import Brief, Entry, Event, Forgotten, Published, Rejected
from sembus_core.log.records import Commit, LogRecord, Staged, derived_id
from sembus_core.log.revisions import Batch, Head, RevisionIndex
from sembus_core.nats import Stored
from sembus_core.nats.streams import subject_parts
from sembus_core.protocol import changes, retention
from sembus_core.protocol.artifacts import digest, ref_of

_FREE_HEADER_BYTES = 1024  # of each staged message; the rest counts towards the batch's size


def oversize(commit: Commit) -> Rejected:
    agent, _, token = commit.batch.partition(".")
    reason = (
        f"a batch has at most {MAX_BATCH_DOCUMENTS:,} documents and {MAX_BATCH_BYTES:,} bytes, "
        "so none of this one counts; split it"
    )
    return Rejected(commit.sequence, ref_of(agent, token), agent, token, commit.subject, b"", reason)


def at_commit(entry: Published | Rejected, position: int, time_ns: int) -> Published | Rejected:
    """A staged entry as it takes effect: at the position and the time of its commit."""
    if isinstance(entry, Published):
        entry.sequence = position
        entry.time_ns = time_ns
        return entry
    return replace(entry, sequence=position)


class Fold:
    """One step of the index. Its methods yield now and then, where the caller may let other work run."""

    def __init__(self, index: RevisionIndex, epoch: str, passed: Callable[[], int]) -> None:
        self.entries: list[Entry] = []
        self.expired: set[int] = set()  # the sequences of the messages that expired
        self._index = index
        self._epoch = epoch
        self._passed = passed  # how far all readers of pages have come

    def is_due(self, commit: Commit) -> bool:
        """Whether its messages are to be read back: a second commit commits nothing."""
        batch = self._index.batch(commit.batch)
        return batch.is_open and _fits(batch)

    def doubted(self, record: LogRecord) -> int | None:
        """The revision that a record seems to repeat, if it may have expired in a part that was not read."""
        if not isinstance(record, Published) or record.brief.idempotency_key is None:
            return None
        if not self._index.gap or not expiry.has_had_rules(self._index):
            return None
        head, key, _ = self._head_for(record)
        return head.sequence if head and head.key == key and head.position < self._index.gap else None

    def add_all(self, run: list[tuple[LogRecord, Stored]]) -> bool:
        """Add a run in one insert if all are new, public artifacts with no key. Return whether they were."""
        new = [
            (record, len(message.body))
            for record, message in run
            if type(record) is Published and type(record.brief) is Brief and not record.brief.idempotency_key
        ]
        if len(new) < len(run) or not self._index.add_new(new):
            return False
        self.entries += [entry for entry, _ in new]
        return True

    def add(self, record: LogRecord, message: Stored, repeatable: bool = True) -> Iterator[None]:
        """Unless a record is `repeatable`, it is a new revision even if its key is the current one's."""
        if isinstance(record, Published | Event) and self._is_overtaken(record, message):
            self._void(record, message)
            return
        match record:
            case Published():
                self._admit(record, len(message.body), repeatable)
            case Staged():
                self._stage(record, message)
            case Commit():
                self._commit(record, message)
            case Forgotten():
                self._index.forget(record.ref, record.sequence)
                self.entries.append(record)
            case Rejected():
                self._reject(record, message)
            case Event():
                yield from self._add_event(record, message)

    def _stage(self, record: Staged, message: Stored) -> None:
        sequence = record.entry.sequence
        size = len(message.body)
        header_bytes = sum(map(len, message.headers.values()))
        counted_bytes = size + max(0, header_bytes - _FREE_HEADER_BYTES)
        self._index.stage(record.batch, sequence, record.time_ns, counted_bytes)
        self._index.mention((sequence, sequence), State.STAGED, record.entry.ref, size)

    def _commit(self, commit: Commit, message: Stored) -> None:
        """Close a batch. If it was due, the reader has added its documents already."""
        batch = self._index.batch(commit.batch)
        if batch.is_open:
            self._index.commit(commit.batch, commit.sequence)
            if not _fits(batch):
                self._reject(oversize(commit), message)

    def _reject(self, record: Rejected, message: Stored) -> None:
        place = record.sequence, message.sequence
        type = _type_in(record.subject)
        self._index.mention(place, State.OTHER, record.ref, len(message.body), message.time_ns, type)
        self.entries.append(record)

    def _add_event(self, event: Event, message: Stored) -> Iterator[None]:
        state = State.LASTING if event.topic == changes.TOPIC else State.OTHER
        self._index.mention((event.sequence, event.sequence), state, event.ref, len(message.body))
        if event.ref is None:
            self._index.note_change(event.topic, event.sequence)
        yield from self._retain(event, message.time_ns)
        self.entries.append(event)

    def _is_overtaken(self, record: Published | Event, message: Stored) -> bool:
        """Whether it is a conditional write, and what it rests on has changed since its writer read it."""
        seen = seen_in(message.headers)
        if seen is None:
            return False
        position, topic = seen
        if self._index.is_forgotten(record.ref, position):
            return True
        if isinstance(record, Event):
            return self._index.last_change(topic) > position
        head = self._index.head(bytes.fromhex(record.ref))
        return head is not None and head.position > position

    def _void(self, record: Published | Event, message: Stored) -> None:
        place = record.sequence, message.sequence
        self._index.mention(place, State.REPEAT, record.ref, len(message.body))
        if record.ref:
            # Erased at once: it may hold forgotten text, or count for a new reader after its rival expires.
            self._index.remove(record.sequence, "position = ? AND sequence = ?", *place)

    def _head_for(self, entry: Published) -> tuple[Head | None, bytes | None, bytes | None]:
        """The revision that the entry would replace or repeat, the digest of its key, and its alias.

        An artifact that was published with a key and no id is known by an alias: its producer, type and key.
        """
        artifact = entry.brief
        ref = bytes.fromhex(entry.ref)
        if artifact.idempotency_key is None:
            return self._index.head(ref), None, None
        key = bytes.fromhex(digest(artifact.idempotency_key))
        if artifact.id != derived_id(self._epoch, artifact.revision):
            return self._index.head(ref), key, None
        alias = bytes.fromhex(ref_of(f"{artifact.producer} {artifact.type}", artifact.idempotency_key))
        return self._index.head_by_alias(alias) or self._index.head(ref), key, alias

    def _admit(self, entry: Published, size: int, repeatable: bool) -> None:
        index = self._index
        ref = bytes.fromhex(entry.ref)
        head, key, alias = self._head_for(entry)
        if head and key and head.key == key and repeatable:
            index.add(entry, head.ref, State.REPEAT.value, size)
            return
        if head and head.sequence > entry.brief.revision:
            # Staged before the current revision and committed after it, so it is replaced as it arrives.
            index.add(entry, ref, entry.sequence, size, key)
        else:
            if head:
                index.replace(head, entry.sequence)
            index.add(entry, ref, State.CURRENT.value, size, key, alias)
        self.entries.append(entry)

    def _retain(self, event: Event, time_ns: int) -> Iterator[None]:
        """Carry out an event of retention. One that cannot be read removes nothing."""
        try:
            if event.topic == retention.TOPIC:
                expiry.change_rule(self._index, retention.RuleChange.decode(event.body))
            if event.topic == retention.INHERITED_TOPIC:
                recorded = retention.InheritedCorrections.decode(event.body).refs
                inherited = [links.Inherited(*map(bytes.fromhex, refs)) for refs in recorded]
                links.note_recorded(self._index.db, inherited)
            if event.topic != retention.EXPIRY_TOPIC:
                return
            record = retention.Expiry.decode(event.body)
        except InvalidInput:
            return
        yield from expiry.prune(self._index, min(record.erased, self._passed()), time_ns)
        for removed, ended in expiry.expire(self._index, event.sequence, record):
            self.expired.update(removed)
            self.entries += ended
            yield


def _fits(batch: Batch) -> bool:
    return batch.documents <= MAX_BATCH_DOCUMENTS and batch.size <= MAX_BATCH_BYTES


def _type_in(subject: str) -> str | None:
    """The type that a subject names, so that a message that cannot be read expires with its type."""
    kind, _agent, rest = subject_parts(subject)
    if kind == "publish":
        return rest
    if kind == "stage":
        _batch, _, type = rest.partition(".")
        return type
    return None
