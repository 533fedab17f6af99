import pytest

from sembus_router.learning.descriptions import read_description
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
    await bus.publish_many(
        ["I was charged twice", "Where is my parcel?", "I want a refund", SOUP, "ok"], type=kind
    )
    assert await texts(bus, desk["billing"]) == ["I was charged twice", "I want a refund"]
    assert await texts(bus, desk["shipping"]) == ["Where is my parcel?"]


async def test_a_lone_subscription_does_not_get_what_its_description_disclaims(bus, kind):
    shipping = await bus.subscribe("shipping", kind, description=DESCRIPTIONS["shipping"])
    await bus.publish_many(["Track my parcel", "I want a refund", SOUP], type=kind)
    assert await texts(bus, shipping) == ["Track my parcel"]


@pytest.mark.parametrize(
    ("description", "disclaimed"),
    [
        ("Tracks parcels. Does not handle refunds, invoices or returns.", ("refunds", "invoices", "returns")),
        ("Tracks parcels, but not refunds.", ("refunds",)),
        ("Tracks parcels and doesn\u2019t deal with refunds.", ("refunds",)),
        ("You track parcels. You do not handle refunds.", ("refunds",)),
        ("The desk for parcels cannot issue refunds.", ("refunds",)),
        ("For parcels in lockers that do not give a code.", ()),
        ("Helps when customers cannot process their parcels.", ()),
        ("All about parcels except refunds.", ("refunds",)),
        ("Tracks parcels (not refunds). Do not use this tool for invoices.", ("refunds", "invoices")),
        ("Tracks parcels. Refunds are handled elsewhere.", ("Refunds",)),
        ("For parcels that do not arrive, and users who cannot log in.", ()),
        ("Problems: lost parcels, cannot log in, no email received.", ()),
    ],
)
def test_what_a_description_disclaims_is_none_of_its_topics(description, disclaimed):
    read = read_description(description)
    assert read.disclaimed == disclaimed
    assert "parcels" in read.topics[0] and not any(each in " ".join(read.topics) for each in disclaimed)


async def test_a_disclaimer_that_names_the_members_own_topic_keeps_only_its_case_out(bus, kind):
    description = "Tracks late and lost parcels. Does not handle refunds for late parcels."
    shipping = await bus.subscribe("shipping", kind, description=description)
    await bus.publish_many(["My parcel is late", "I want a refund for my late parcel"], type=kind)
    assert await texts(bus, shipping) == ["My parcel is late"]


async def test_an_example_adds_to_a_description(bus, kind):
    billing = await bus.subscribe("billing", kind, description=DESCRIPTIONS["billing"])
    await bus.teach("billing", text="What is your VAT number?")
    await bus.publish_many(["I was charged twice", "Your VAT number, please", SOUP], type=kind)
    assert await texts(bus, billing) == ["I was charged twice", "Your VAT number, please"]
