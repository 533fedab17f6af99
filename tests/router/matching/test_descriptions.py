from tests.support.messages import texts
from tests.support.tickets import SOUP

DESCRIPTIONS = {
    "billing": "Handles refunds, invoices and charges.",
    "shipping": "Tracks parcels and deliveries. Does not handle refunds.",
}


async def test_descriptions_are_enough_for_a_group(bus, kind):
    desk = {
        name: await bus.subscribe(name, kind, group=kind, description=description)
        for name, description in DESCRIPTIONS.items()
    }
    await bus.publish_many(["I was charged twice", "Where is my parcel?", "I want a refund", SOUP], type=kind)
    assert await texts(bus, desk["billing"]) == ["I was charged twice", "I want a refund"]
    assert await texts(bus, desk["shipping"]) == ["Where is my parcel?"]


async def test_a_lone_subscription_does_not_get_what_its_description_disclaims(bus, kind):
    shipping = await bus.subscribe("shipping", kind, description=DESCRIPTIONS["shipping"])
    await bus.publish_many(["Track my parcel", "I want a refund", SOUP], type=kind)
    assert await texts(bus, shipping) == ["Track my parcel"]
