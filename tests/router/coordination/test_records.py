"""Joins that format 2 stored go on under today's rules."""

from datetime import UTC, datetime

import pytest

from sembus import Join
from sembus_core.log import Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.coordination.collecting import Collecting
from sembus_router.coordination.records import CollectorRecord, arrival_of, terms_of

# A join of Payment and Order by PATHS, with a Payment waiting for each of KEYS.
PATHS = {"Order": "id", "Payment": "order"}
KEYS = [42, "43", 1.5, True, "A-1"]
STORED = (
    b'{"version":2,"terms":["4028154f",["Payment","Order"],0,null,false],"arrivals":['
    b'["match",1,1,"r1",0,"73475cb40a568e8da8a045ced110137e","",1],'
    b'["match",2,2,"r2",0,"682fb77508916ab0426b360825c7f5bd","",1],'
    b'["match",3,3,"r3",0,"9f29a130438b81170b92a42650f9a942","",1],'
    b'["match",4,4,"r4",0,"3cbc87c7681f34db4617feaa2c880193","",1],'
    b'["match",5,5,"r5",0,"a46e0599cdc7e97dc34c3f7873521716","",1]],'
    b'"removals":[],"until_ns":0,"stored":0}'
)


def opened():
    fold = Collecting()
    fold.apply(CollectorRecord.decode(STORED), 1)
    return fold


def order_arrives(fold, types, paths, key):
    spec = SubscriptionSpec(name="s", type=types, join=Join(by=paths))
    fields = {"producer": "a", "id": "order", "revision": 9, "created_at": datetime.now(UTC)}
    entry = Published(9, "order", StoredArtifact(type="Order", payload={"id": key}, **fields), 2)
    arrivals = [arrival_of(spec, "match", entry)]
    fold.apply(CollectorRecord(terms=terms_of(spec, fold.terms), arrivals=arrivals), 2)
    return [result[:2] for result in fold.results]


@pytest.mark.parametrize(
    ("key", "waiting"),
    [(42, 1), ("42", 1), (43, 2), ("43", 2), (1.5, 3), ("1.5", 3), (True, 4), ("true", 4), ("A-1", 5)],
)
def test_a_stored_member_joins_either_form_of_its_key(key, waiting):
    fold = opened()
    assert order_arrives(fold, ["Payment", "Order"], PATHS, key) == [("whole", [waiting, 9])]
    assert fold.open == len(KEYS) - 1


@pytest.mark.parametrize("paths", [PATHS, dict(reversed(PATHS.items()))])
def test_a_stored_member_outlasts_a_change_of_order(paths):
    assert order_arrives(opened(), ["Order", "Payment"], paths, 42) == [("whole", [9, 1])]


def test_a_stored_member_does_not_outlast_a_change_of_path():
    results = order_arrives(opened(), ["Payment", "Order"], PATHS | {"Payment": "other"}, 42)
    assert results == [("dead", [n]) for n in range(1, 6)]
