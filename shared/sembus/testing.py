"""Pytest fixtures that give a test a throwaway bus.

Enable them with `pytest_plugins = ["sembus.testing"]` in the top conftest.py. They need the `server`
extra and nats-server, and honour SEMBUS_EMBEDDER, SEMBUS_MODEL and the provider's settings.
"""

from collections.abc import Iterator

import pytest

from sembus._local.bus import throwaway
from sembus._local.services import CONNECTION_SETTINGS

__all__ = ["sembus_session_url", "sembus_url"]


@pytest.fixture
def sembus_url(monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """Start an empty bus that ends with the test. Meanwhile a plain `Bus()` connects to it.

    Yields:
        Its NATS address.
    """
    yield from _bus(monkeypatch)


@pytest.fixture(scope="session")
def sembus_session_url() -> Iterator[str]:
    """Start one bus that all tests share, which saves the seconds that each start takes.

    Yields:
        Its NATS address.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield from _bus(monkeypatch)


def _bus(monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    with throwaway() as bus:
        # Settings meant for a real bus must not send the code under test there.
        for name in (*CONNECTION_SETTINGS, "SEMBUS_NAMESPACE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("SEMBUS_URL", bus.url)
        yield bus.url
