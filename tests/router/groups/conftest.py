import pytest

from tests.support.tickets import EXAMPLES


@pytest.fixture
async def desk(bus, kind):
    """A group that is named like its type, as its members by name."""
    return {
        name: await bus.subscribe(name, kind, examples=each, group=kind) for name, each in EXAMPLES.items()
    }
