from functools import partial

import pytest

from tests.support.cli import sembus
from tests.support.tickets import EXAMPLES


@pytest.fixture
async def desk(bus, kind):
    """A group with the name of its type."""
    return {
        name: await bus.subscribe(name, kind, examples=each, group=kind) for name, each in EXAMPLES.items()
    }


@pytest.fixture
def run(stack, bus):
    return partial(sembus, url=stack.url, agent=bus.agent)
