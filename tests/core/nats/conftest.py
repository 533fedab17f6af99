import pytest

from sembus_core.nats import Connection
from sembus_core.settings import Settings
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("server"), services=()) as server:
        yield server


@pytest.fixture
async def connection(server, unique):
    """To a bus of this test's own."""
    connection = await Connection.connect(Settings(url=server.url, namespace=unique()))
    yield connection
    await connection.close()
