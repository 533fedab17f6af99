"""What a server with an account for each agent holds for them."""

import asyncio
import json

import pytest

from sembus._auth.accounts import secured_accounts
from sembus._auth.roster import Roster
from sembus_core.nats import Connection
from sembus_core.nats.pull import Puller
from sembus_core.protocol.base import Empty
from sembus_core.protocol.names import shard_of
from sembus_core.protocol.progress import STATUS
from sembus_core.settings import Settings
from tests.support.stack import Stack, eventually, http_get

ROSTER = Roster("sembus").changed(["ann"], [], [])


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    env = {"SEMBUS_EMBEDDER": "none", **ROSTER.services_settings()}
    with Stack(
        tmp_path_factory.mktemp("bus"), ["router"], env, server_config=secured_accounts(ROSTER)
    ) as stack:
        yield stack


@pytest.fixture
async def ann(secured):
    connection = await Connection.connect(
        Settings(url=secured.url, agent="ann", password=ROSTER.passwords["ann"])
    )
    yield connection
    await connection.close()


def ways_back(stack):
    """The reply subjects that the server keeps, at 0.85 kB each."""
    account = json.loads(http_get(f"{stack.http_url('nats')}/accountz?acc=SEMBUS"))["account_detail"]
    return len(account.get("responses", ()))


async def test_the_server_forgets_a_request_once_it_is_answered(secured, ann):
    for _ in range(3):
        await asyncio.gather(*(ann.call(STATUS["router"], Empty()) for _ in range(100)))
    await eventually(lambda: ways_back(secured) < 10, timeout=10)


async def test_the_server_holds_a_bounded_number_of_pulls(secured, ann):
    async with secured.bus("ann", password=ROSTER.passwords["ann"]) as bus:
        await bus.subscribe("s", "T")
        puller = Puller(ann, ann.subjects.delivery_stream("ann", shard_of("s")), "s")
        for _ in range(1100):
            assert not await puller.pull(1, 0)
        await eventually(lambda: ways_back(secured) < 550, timeout=10)
        await bus.publish("still heard", type="T")
        assert await puller.pull(1, 30)
