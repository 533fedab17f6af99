"""A message with several requests reaches several members."""

from tests.support.messages import drain
from tests.support.tickets import FEE

TWO = "Please refund the fee on my invoice. Also, where is my parcel?"


async def passages(bus, desk):
    return {name: [each.passage.text for each in await drain(bus, one)] for name, one in desk.items()}


async def test_each_request_goes_to_its_member_from_the_change_on(bus, kind, desk):
    await bus.publish(TWO, type=kind)
    await bus.configure_group(kind, winners=2)
    assert sum(map(len, (await passages(bus, desk)).values())) == 1
    await bus.publish_many([TWO, FEE], type=kind)
    got = await passages(bus, desk)
    assert [len(got[name]) for name in ("billing", "access", "shipping")] == [2, 0, 1]
    assert "refund" in got["billing"][0] and "parcel" not in got["billing"][0]
    assert "parcel" in got["shipping"][0] and "refund" not in got["shipping"][0]


async def test_the_thread_stays_with_the_last_request(bus, kind, desk):
    await bus.configure_group(kind, winners=2)
    await bus.publish(TWO, type=kind, thread="t")
    await passages(bus, desk)
    await bus.publish("yes, the second one", type=kind, thread="t")
    assert [name for name, got in (await passages(bus, desk)).items() if got] == ["shipping"]
