"""Which records make delayed artifacts due."""

from contextlib import aclosing

import pytest

from sembus_core.protocol.changes import DUE_TOPIC, Due
from sembus_router.sharing.due import DueLog


@pytest.mark.parametrize("leader_lags", [False, True])
async def test_of_two_records_from_one_place_the_first_counts(own_log, monkeypatch, leader_lags):
    connection, log = own_log
    for revisions in ([7], [7, 8]):
        end = await log.append(DUE_TOPIC, "router", Due(seen=0, revisions=revisions))
    async with aclosing(log.events(DUE_TOPIC, until=end)) as found:
        events = [event async for event in found]
    answers, real = [None] * leader_lags, connection.jetstream.next

    async def lagging(*arguments):
        return answers.pop() if answers else await real(*arguments)

    monkeypatch.setattr(connection.jetstream, "next", lagging)
    due = DueLog(connection, log, pytest.fail)
    assert [await due.revisions(event) for event in events] == [[7], []]
