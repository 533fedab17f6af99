from contextlib import AsyncExitStack

import pytest

from tests.support.stack import Stack


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A bus with the consensus service and no other, since voters are shared by a whole bus."""
    with Stack(tmp_path_factory.mktemp("consensus"), ["consensus"]) as stack:
        yield stack


@pytest.fixture
async def voters_of():
    """`await voters_of(stack, a=1, b=2)` makes those the only voters, and returns a client for each."""
    async with AsyncExitStack() as clients:

        async def connect(stack, **weights):
            admin = await clients.enter_async_context(stack.bus())
            for voter in await admin.consensus.voters():
                await admin.consensus.remove(voter.agent)
            for agent, weight in weights.items():
                await admin.consensus.register(agent, weight)
            return [await clients.enter_async_context(stack.bus(agent)) for agent in weights]

        yield connect
