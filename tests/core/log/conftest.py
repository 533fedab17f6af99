import pytest

from sembus_core.nats import Connection
from sembus_core.settings import Settings
from tests.support.log import OwnLog
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("server"), services=()) as stack:
        yield stack


@pytest.fixture
async def own(server, unique, tmp_path):
    connection = await Connection.connect(Settings.load(url=server.url, namespace=unique("log")))
    await connection.ensure_stream(connection.streams.log)
    async with OwnLog(connection, tmp_path) as own:
        yield own
    await connection.close()
