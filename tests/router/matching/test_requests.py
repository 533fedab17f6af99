import pytest

from tests.support.messages import drain
from tests.support.tickets import EXAMPLES


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        (
            "I was charged twice, and also my parcel has not arrived",
            {"billing": "I was charged twice", "shipping": "my parcel has not arrived"},
        ),
        (
            "Where is my parcel?\nI forgot my password and cannot log in.",
            {"shipping": "Where is my parcel?", "access": "I forgot my password and cannot log in."},
        ),
        ("I was charged twice and I want a refund", {"billing": "I was charged twice and I want a refund"}),
        ("Not about my parcel. I was charged twice", {"billing": "Not about my parcel. I was charged twice"}),
    ],
)
async def test_each_request_is_the_passage_of_its_own_member(bus, kind, text, passages):
    desk = {
        name: await bus.subscribe(name, kind, examples=each, group=kind) for name, each in EXAMPLES.items()
    }
    await bus.configure_group(kind, winners=2)
    await bus.publish(text, type=kind)
    assert {name: each.passage.text for name in desk for each in await drain(bus, desk[name])} == passages
