import pytest

from tests.retrieval.inprocess import InProcess
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("server"), services=()) as stack:
        yield stack


@pytest.fixture
def own(server, tmp_path, provider, monkeypatch):
    """A bus of this test's own, with a provider whose vectors it can predict."""
    monkeypatch.setenv("SEMBUS_EMBEDDING_URL", provider.url)
    monkeypatch.setenv("SEMBUS_EMBEDDING_MODEL", "small")
    with InProcess(server.url, tmp_path) as own:
        own.start("router", "embedder", "retrieval")
        yield own
        provider.open.set()
