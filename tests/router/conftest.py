import asyncio
from contextlib import suppress

import pytest

from sembus_core.log import LogReader
from sembus_core.nats import Connection
from sembus_core.settings import Settings


@pytest.fixture
async def own_log(stack, unique, tmp_path):
    """A connection to a namespace that has no service, and a reader that follows its log."""
    connection = await Connection.connect(Settings(url=stack.url, namespace=unique("bus")))
    log = await LogReader.open(connection, tmp_path)
    following = asyncio.create_task(log.follow())
    yield connection, log
    following.cancel()
    with suppress(asyncio.CancelledError):
        await following
    log.close()
    await connection.close()
