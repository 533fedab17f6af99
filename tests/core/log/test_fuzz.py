"""Whatever is written to the log, its readers neither fail nor disagree."""

import json
import tracemalloc

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sembus_core.errors import InvalidInput
from sembus_core.filters import compile_filter
from sembus_core.log import Published
from sembus_core.log.codec import encode_artifact
from sembus_core.log.records import Staged, read_record
from sembus_core.nats import Stored
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.text import text_of
from tests.support.hard_input import JSON, MESSAGES, extremes, sampled

LIMIT = 1 << 20
FILTER = compile_filter(
    {"$or": [{"a": {"$gt": 1}}, {"a.a": {"$in": [1, {"$date": "2030-01-01"}]}}, {"$text": "x"}]}
)


def read(subject, body, headers):
    record = read_record(Stored(9, 10**18, f"sembus.{subject}", body, headers), "epoch", LIMIT)
    return record.entry if isinstance(record, Staged) else record


def use(artifact):
    """As the services do."""
    assert StoredArtifact.decode(artifact.encode()) == artifact
    text = text_of(artifact.payload, artifact.text_fields)
    assert len(text.passage(0, 1000).encode()) < 100_000
    FILTER.matches(artifact.payload, artifact.envelope())


@given(MESSAGES)
@settings(max_examples=400, suppress_health_check=list(HealthCheck))
def test_any_message_is_read_and_the_short_way_agrees_with_the_long(message):
    subject, body, headers = message
    entry = read(subject, body, headers)
    assert entry == read(subject, body, headers | {"Unknown": "takes the long way"})
    if isinstance(entry, Published):
        use(entry.artifact)


@given(st.dictionaries(st.sampled_from("ab"), JSON))
@settings(max_examples=100)
def test_any_filter_is_refused_or_decides(where):
    try:
        decide = compile_filter(where).matches
    except InvalidInput:
        return
    assert decide(json.loads(json.dumps(where))) in (True, False)


def test_the_largest_messages_take_bounded_memory():
    for name, (subject, body, headers) in extremes(scale=0.1).items():
        tracemalloc.start()
        entry = read(subject, body, headers)
        assert isinstance(entry, Published), (name, entry.reason)
        use(entry.artifact)
        encode_artifact(entry.artifact, 8 * LIMIT)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000_000, name


async def test_all_readers_of_any_log_agree(own):
    first = await own.reader()
    for number, message in enumerate(sampled(600)):
        await own.write(*message)
        if number == 300:
            await own.stop(await own.reader("halfway"))
    entries = await own.entries(first)
    assert len({type(entry) for entry in entries}) == 4
    for other in (await own.reader(), await own.resumed(), await own.reader("halfway")):
        assert await own.entries(other) == entries
