import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters import compile_filter
from sembus_core.log import Event, Rejected
from sembus_core.log.codec import encode_artifact, fitting_causes
from sembus_core.log.records import read_record
from sembus_core.nats import Stored
from sembus_core.protocol.artifacts import Artifact, Receipt

LIMIT = 1 << 20
PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
CAUSE = Receipt(producer="bob", id="T 1 ✓", revision=3)


def read(body=b"text", headers=None, subject="sembus.publish.ann.T"):
    return read_record(Stored(7, 10**18, subject, body, headers or {}), "epoch", LIMIT)


def stored(payload="text", **envelope):
    return read(*encode_artifact(Artifact.checked(type="T", payload=payload, **envelope), LIMIT)).artifact


def test_the_envelope_arrives_as_it_was_sent():
    due = datetime(2030, 1, 1, tzinfo=UTC)
    artifact = stored(caused_by=CAUSE, reply_to=CAUSE, supersedes=[CAUSE], question=True, deliver_at=due)
    assert (artifact.caused_by, artifact.reply_to, artifact.deliver_at) == ([CAUSE], CAUSE, due)
    assert artifact.question and artifact.supersedes[0].ref == CAUSE.ref
    assert compile_filter({"@caused_by": CAUSE.id}).matches({}, artifact.envelope())
    assert stored(caused_by=artifact).caused_by == [Receipt(producer="ann", id="epoch-7", revision=7)]


def test_unused_fields_stay_out_of_the_content_that_keys_are_made_from():
    assert list(json.loads(Artifact(type="T", payload="text").model_dump_json()))[-3:] == [
        "traceparent",
        "origin",
        "depth",
    ]


def test_a_delay_counts_from_the_streams_time():
    artifact = stored(delay=timedelta(minutes=10))
    assert (artifact.delay, artifact.deliver_at) == (None, artifact.created_at + timedelta(minutes=10))
    with pytest.raises(InvalidInput, match="one of them"):
        stored(delay=1, deliver_at=artifact.deliver_at)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sembus-Delay": "-1"},
        {"Sembus-Delay": "1e300"},
        {"Sembus-Caused-By": "T-1"},
        {"Sembus-Caused-By": '["T-1"]'},
        {"Sembus-Reply-To": "[]"},
        {"Sembus-Reply-To": json.dumps({"producer": "a", "id": "b", "revision": 2**63})},
    ],
)
def test_a_wrong_header_is_rejected(headers):
    assert isinstance(read(headers=headers), Rejected)


@pytest.mark.parametrize("parent", ["junk", PARENT.upper(), PARENT + "-x", "00-" + "0" * 32 + PARENT[35:]])
def test_a_malformed_traceparent_is_discarded_with_its_state(parent):
    for artifact in (
        read(headers={"traceparent": parent, "tracestate": "a=1"}).artifact,
        stored(traceparent=parent),
    ):
        assert artifact.traceparent is artifact.tracestate is None


def test_tracestate_is_forwarded_as_it_is_and_cut_at_an_entry():
    assert stored(traceparent=PARENT, tracestate="a=%ff, b=2").tracestate == "a=%ff, b=2"
    headers = {"traceparent": PARENT, "tracestate": "a=1,b=" + "2" * 30_000}
    assert read(headers=headers).artifact.tracestate == "a=1"


def test_as_many_causes_as_fit_can_be_published():
    causes = fitting_causes([CAUSE] * 5000)
    assert stored(caused_by=causes, id="x" * 16_000).caused_by == causes
    with pytest.raises(TooLarge, match="fewer causes"):
        stored(caused_by=[*causes, CAUSE])


def test_a_decimal_is_a_number_to_filters():
    artifact = stored({"total": Decimal(250)})
    assert compile_filter({"total": {"$gt": 100}}).matches(artifact.payload, artifact.envelope())


def test_an_event_with_a_bad_ref_is_read_without_it():
    event = read(b"{}", {"Sembus-Ref": "zz"}, "sembus.event.subscription.ann")
    assert isinstance(event, Event) and event.ref is None
