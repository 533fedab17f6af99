import pytest


@pytest.fixture
async def bus(own):
    async with own.bus() as bus:
        yield bus
