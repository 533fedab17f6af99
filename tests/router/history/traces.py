from tests.support.stack import eventually


async def states(bus, receipt):
    return [each.state for each in (await bus.trace(receipt)).deliveries]


async def becomes(bus, receipt, expected):
    async def reached():
        return await states(bus, receipt) == expected

    await eventually(reached)
