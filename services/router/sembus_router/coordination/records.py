"""Stored format: the records of one subscription's joins or batches."""

from collections.abc import Iterator
from itertools import islice, permutations
from typing import Literal, NamedTuple

from sembus_core.log.entries import Published
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.coordination.keys import Key, key_of

_ORDERS_TRIED = 720  # all those of six types

_Paths = str | dict[str, str]


class Terms(NamedTuple):
    """What the declaration asks. Each record repeats it, so the fold needs nothing else."""

    shape: str = ""  # changes with the set of types and the key, and then what is open cannot go on
    types: tuple[str, ...] = ()  # of a join, in the order of a delivery's members
    size: int = 0  # of a batch
    wait_ns: int | None = None
    deliver_late: bool = True


class Arrival(NamedTuple):
    """By way of "replace", it is a revision that did not match and only takes the waiting one out."""

    via: str  # artifacts come in order by each way, so a repeat can be told from a new one
    sequence: int
    revision: int
    ref: str
    slot: int  # its type's place in a join
    key: str | None
    problem: str = ""  # why it has no key
    time_ns: int = 0  # when the log took it; 0 if it comes out of the log's order
    former_key: str | None = None


class CollectorRecord(Whole):
    """Time is the log's, so a router that lags closes nothing early."""

    version: Literal[2, 3] = 3
    terms: Terms
    arrivals: tuple[Arrival, ...] = ()
    removals: tuple[tuple[str, int, str], ...] = ()  # a ref's revisions under this one leave, and why
    until_ns: int = 0  # all that the log took before this time has arrived
    stored: int = 0  # the number of results that are delivered
    written_ns: int = 0  # in version 2, the time of the record's message stands for this


def terms_of(spec: SubscriptionSpec, earlier: Terms) -> Terms:
    """A join that differs from the `earlier` terms only in the order of its types keeps their shape."""
    if spec.batch:
        return Terms(_shape(spec.batch.by), size=spec.batch.size, wait_ns=_nanoseconds(spec.batch.wait))
    if spec.join is None:
        return Terms()
    join = spec.join
    types = tuple(spec.type or ())
    by = join.by if isinstance(join.by, str) else dict(sorted(join.by.items()))
    shape = _shape((tuple(sorted(types)), by))
    # Version 2 made a shape of the types and the paths in their declared order.
    if shape != earlier.shape and set(types) == set(earlier.types):
        as_declared = (_shape((earlier.types, each)) for each in _orders_of(join.by))
        if earlier.shape in as_declared:
            shape = earlier.shape
    return Terms(shape, types, wait_ns=_nanoseconds(join.within), deliver_late=join.on_timeout == "deliver")


def arrival_of(spec: SubscriptionSpec, via: str, entry: Published) -> Arrival:
    artifact = entry.artifact
    types = spec.type or []
    key = Key("")  # a batch without `by` has this one key
    slot = 0
    if spec.join and artifact.type not in types:
        key = Key(None, "its type is not among the join's")
    elif spec.join:
        by = spec.join.by
        key = key_of(artifact, by if isinstance(by, str) else by[artifact.type])
        slot = types.index(artifact.type)
    elif spec.batch and spec.batch.by:
        key = key_of(artifact, spec.batch.by)
    time_ns = entry.time_ns if via == "match" else 0
    return Arrival(
        via, entry.sequence, artifact.revision, entry.ref, slot, key.digest, key.problem, time_ns, key.former
    )


def _shape(declared: object) -> str:
    return digest(repr(declared))[:8]


def _nanoseconds(seconds: float | None) -> int | None:
    return None if seconds is None else int(seconds * 1e9)


def _orders_of(by: _Paths) -> Iterator[_Paths]:
    if isinstance(by, str):
        return iter([by])
    return map(dict, islice(permutations(by.items()), _ORDERS_TRIED))
