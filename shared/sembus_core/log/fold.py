"""What each record of the log adds to those before it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_BATCH_BYTES, MAX_BATCH_DOCUMENTS
from sembus_core.log import expiry, links
from sembus_core.log.codec import seen_in
from sembus_core.log.database import State
from sembus_core.log.entries import Brief, Entry, Event, Forgotten, Published, Rejected
from sembus_core.log.records import Commit, LogRecord, Staged
from sembus_core.log.revisions import Head, RevisionIndex
from sembus_core.nats import Stored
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
    if isinstance(entry, Published):
        entry.sequence, entry.time_ns = position, time_ns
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
        fits = batch.documents <= MAX_BATCH_DOCUMENTS and batch.size <= MAX_BATCH_BYTES
        return bool(batch.first) and batch.committed is None and fits

    def doubted(self, record: LogRecord) -> int | None:
        """The revision that a record seems to repeat, if it may have expired in a part that was not read."""
        if not isinstance(record, Published) or record.brief.idempotency_key is None:
            return None
        if not self._index.gap or not expiry.has_had_rules(self._index):
            return None
        head, key, _ = self._head_for(record)
        return head.sequence if head and head.key == key and head.position < self._index.gap else None

    def add_all(self, run: list[tuple[LogRecord, Stored]]) -> bool:
        """The usual case in two statements: new artifacts with no key. For others it returns False."""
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
        index, size = self._index, len(message.body)
        if isinstance(record, Published | Event) and self._is_overtaken(record, message):
            self._void(record, message)
            return
        match record:
            case Published():
                self._admit(record, size, repeatable)
                return
            case Staged(entry=entry):
                headers = sum(map(len, message.headers.values()))
                index.stage(
                    record.batch, entry.sequence, record.time_ns, size + max(0, headers - _FREE_HEADER_BYTES)
                )
                index.mention((entry.sequence, entry.sequence), State.STAGED, entry.ref, size)
                return
            case Commit():
                batch, due = index.batch(record.batch), self.is_due(record)
                if batch.first and batch.committed is None:
                    index.commit(record.batch, record.sequence)
                    if not due:
                        yield from self.add(oversize(record), message)
                return
            case Forgotten():
                index.forget(record.ref, record.sequence)
            case Rejected():
                place = record.sequence, message.sequence
                index.mention(place, State.OTHER, record.ref, size, message.time_ns, _type_in(record.subject))
            case Event():
                state = State.LASTING if record.topic == changes.TOPIC else State.OTHER
                index.mention((record.sequence, record.sequence), state, record.ref, size)
                if record.ref is None:
                    index.note_change(record.topic, record.sequence)
                yield from self._retain(record, message.time_ns)
        self.entries.append(record)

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
        """The revision that it would replace or repeat, its key and its alias."""
        artifact = entry.brief
        if artifact.idempotency_key is None:
            return self._index.head(bytes.fromhex(entry.ref)), None, None
        key = bytes.fromhex(digest(artifact.idempotency_key))
        if artifact.id != f"{self._epoch}-{artifact.revision}":
            return self._index.head(bytes.fromhex(entry.ref)), key, None
        alias = bytes.fromhex(ref_of(f"{artifact.producer} {artifact.type}", artifact.idempotency_key))
        return self._index.head_by_alias(alias) or self._index.head(bytes.fromhex(entry.ref)), key, alias

    def _admit(self, entry: Published, size: int, repeatable: bool) -> None:
        index, ref = self._index, bytes.fromhex(entry.ref)
        head, key, alias = self._head_for(entry)
        if head and key and head.key == key and repeatable:
            index.add(entry, head.ref, State.REPEAT.value, size)
            return
        if head and head.sequence > entry.brief.revision:  # staged before that one, and committed after
            index.add(entry, ref, entry.sequence, size, key)
        else:
            if head:
                index.replace(head, entry.sequence)
            index.add(entry, ref, State.CURRENT.value, size, key, alias)
        self.entries.append(entry)

    def _retain(self, event: Event, time_ns: int) -> Iterator[None]:
        """A record that cannot be read removes nothing."""
        try:
            if event.topic == retention.TOPIC:
                expiry.change_rule(self._index, retention.RuleChange.decode(event.body))
            if event.topic == retention.INHERITED_TOPIC:
                recorded = retention.InheritedCorrections.decode(event.body).refs
                links.note_recorded(
                    self._index.db, (links.Inherited(*map(bytes.fromhex, r)) for r in recorded)
                )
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


def _type_in(subject: str) -> str | None:
    """So that what cannot be read expires with its type."""
    _, kind, _, rest = [*subject.split(".", 3), ""][:4]
    return {"publish": rest, "stage": rest.partition(".")[2]}.get(kind)
