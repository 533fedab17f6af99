import pytest

from tests.retrieval.inprocess import InProcess
from tests.support.stack import Stack


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("server"), services=()) as server:
        yield server


@pytest.fixture
def services(server, tmp_path):
    with InProcess(server.url, tmp_path) as services:
        yield services
