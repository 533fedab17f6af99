"""A model reaches its handler equal, or is refused when it is published."""

import enum
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    computed_field,
    create_model,
)
from pydantic.alias_generators import to_camel

from sembus import Delivery, InvalidInput
from sembus._client.arguments import arguments_of
from sembus._client.conditions import spec_of
from sembus._client.drafts import as_artifact
from sembus_core.filters import compile_filter
from sembus_core.log.codec import decode_fields, encode_artifact
from sembus_core.protocol.artifacts import StoredArtifact

LIMIT = 1 << 20


def stored(item):
    """The item after its way through the log."""
    artifact = as_artifact(item, id="1", created_at="2030-01-01")
    fields = decode_fields(*encode_artifact(artifact, LIMIT), LIMIT)
    return StoredArtifact(type=artifact.type, producer="p", revision=1, **fields)


def received(item, handler=lambda given: None, types=None):
    types = types or type(item)
    first, *_ = arguments_of(handler, spec_of("s", types, {}), types)
    artifact = stored(item)
    return first(SimpleNamespace(artifact=artifact, artifacts=[artifact]))


class Colour(enum.Enum):
    RED = "red"


class Inner(BaseModel):
    unit_price: int = Field(default=0, serialization_alias="unitPrice")


@dataclass
class Point:
    x: int


inner = st.builds(Inner, unit_price=st.integers())
SURE = [
    (str, st.text()),
    (int | None, st.none() | st.integers()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (datetime, st.datetimes()),
    (date, st.dates()),
    (timedelta, st.timedeltas(timedelta(-999), timedelta(999))),
    (UUID, st.uuids()),
    (Colour, st.just(Colour.RED)),
    (tuple[int, str], st.tuples(st.integers(), st.text())),
    (set[int], st.sets(st.integers())),
    (dict[int, str], st.dictionaries(st.integers(), st.text())),
    (Point, st.builds(Point, st.integers())),
    (Inner | None, st.none() | inner),
    (list[Inner], st.lists(inner)),
    (dict[str, list[Inner]] | None, st.dictionaries(st.text(), st.lists(inner))),
]
DOUBTFUL = [
    (SecretStr, st.builds(SecretStr, st.text())),
    (bytes, st.binary()),
    (float, st.floats()),
    (Any, st.integers() | st.dates() | st.tuples(st.integers()) | inner),
    (str | date, st.dates() | st.just("2030-01-01")),
    (BaseModel, inner),
]
NAMINGS = [
    lambda name: {},
    lambda name: {"alias": name.upper()},
    lambda name: {"serialization_alias": name.upper()},
    lambda name: {"validation_alias": f"in_{name}"},
    lambda name: {"validation_alias": f"in_{name}", "serialization_alias": f"out_{name}"},
    lambda name: {"validation_alias": AliasChoices("x" + name, AliasPath("y", name))},
]
CONFIGS = [{}, {"extra": "forbid"}, {"extra": "allow"}, {"strict": True}, {"alias_generator": to_camel}]


@st.composite
def items(draw, kinds, namings):
    fields, values = {}, {}
    for name in ("first_one", "b", "c")[: draw(st.integers(1, 3))]:
        annotation, strategy = draw(st.sampled_from(kinds))
        default = {"default": draw(strategy)} if draw(st.booleans()) else {}
        fields[name] = (annotation, Field(**default, **draw(st.sampled_from(namings))(name)))
        values[name] = draw(strategy)
    model = create_model("Drawn", __config__=ConfigDict(**draw(st.sampled_from(CONFIGS))), **fields)
    return model.model_validate(values, by_alias=False, by_name=True)


@settings(max_examples=150)
@given(items(SURE, NAMINGS))
def test_an_ordinary_model_arrives_equal(item):
    assert received(item) == item


@settings(max_examples=150)
@given(
    items(
        SURE[:2] + DOUBTFUL,
        [*NAMINGS, lambda name: {"exclude": True}, lambda _: {"serialization_alias": "b"}],
    )
)
def test_any_model_arrives_equal_or_is_refused_when_published(item):
    try:
        stored(item)
    except InvalidInput:
        event("refused")
    else:
        assert received(item) == item


def test_a_secret_is_refused_by_its_path_and_never_shown():
    login = create_model("Login", keys=list[SecretStr])(keys=["hunter2"])
    with pytest.raises(InvalidInput, match=r"Login\.keys\.0 is a secret") as raised:
        stored(login)
    assert "hunter2" not in str(raised.value)


def test_computed_fields_private_attributes_and_a_repeated_hour_are_no_obstacle():
    class Shift(BaseModel, extra="forbid"):
        start: datetime
        _lock: object = PrivateAttr(default_factory=object)

        @computed_field
        def hour(self) -> int:
            return self.start.hour

    shift = Shift(start=datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")))
    assert stored(shift).payload["hour"] == 2
    assert received(shift).start.timestamp() == shift.start.timestamp()


class Event(BaseModel):
    order: int


class Paid(Event):
    kind: Literal["paid"] = "paid"


class Failed(Event):
    kind: Literal["failed"] = "failed"


class Refunded(Event):
    pass


def by_union(event: Paid | Failed | Refunded): ...
def by_text(event: "Paid | Failed | Refunded | None", delivery: "Delivery"): ...
def by_base(event: Event): ...
def by_tag(event: Annotated[Paid | Failed, Field(discriminator="kind")] | Refunded): ...


@pytest.mark.parametrize("handler", [by_union, by_text, by_base, by_tag])
@pytest.mark.parametrize("model", [Paid, Failed, Refunded])
def test_of_several_models_a_handler_gets_the_one_that_was_sent(handler, model):
    assert received(model(order=1), handler, [Paid, Failed, Refunded]) == model(order=1)


class Order(BaseModel, alias_generator=to_camel, validate_by_name=True):
    grand_total: Decimal
    order_lines: list[Inner]
    long_note: str = "note"


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        ({"grand_total": {"$gt": 100}}, True),
        ({"grandTotal": {"$gt": Decimal("99.5")}}, True),
        ({"grand_total": {"$gt": 1000}}, False),
        ({"$or": [{"order_lines.0.unit_price": 5}]}, True),
        ({"order_lines": {"$elemMatch": {"unit_price": {"$gte": 5}}}}, True),
        ({"order_lines.unit_price": {"$not": {"$eq": 5}}}, False),
        ({"@type": "Order", "other": {"$exists": False}}, True),
    ],
)
def test_a_filter_takes_python_names_aliases_and_decimals(where, matches):
    artifact = stored(Order(grand_total=250, order_lines=[Inner(unit_price=5)]))
    spec = spec_of("s", Order, {"where": where})
    travelled = type(spec).decode(spec.encode())
    assert compile_filter(travelled.where).matches(artifact.payload, artifact.envelope()) is matches


def test_other_paths_take_python_names_too():
    spec = spec_of("s", Order, {"semantic_match": {"query": "late", "field": "long_note"}})
    order = Order(grand_total=1, order_lines=[])
    assert [spec.semantic_match[0].field] == as_artifact(order, text_fields=["long_note"]).text_fields
    assert spec.semantic_match[0].field == "longNote"


def test_a_name_that_two_models_spell_differently_is_refused():
    with pytest.raises(InvalidInput, match="'longNote' and 'long_note'"):
        spec_of("s", [Order, create_model("Memo", long_note=str)], {"where": {"long_note": "x"}})


T = TypeVar("T")


class Wrapped(BaseModel, Generic[T]):
    data: T


async def test_each_form_of_a_generic_model_is_a_type_of_its_own(bus):
    got = []

    @bus.consumes(Wrapped[int], from_agents=[bus.agent])
    async def numbers(event: Wrapped[int]):
        got.append(event)

    other = await bus.publish(Wrapped[list[str] | None](data=["a"]))
    await bus.publish(Wrapped[int](data=1))
    await bus.settle()
    await bus.run(idle=0.2)
    assert got == [Wrapped[int](data=1)] and await bus.count_queue("dead", agent=bus.agent) == 0
    assert (await bus.get(other)).type == "Wrapped.Union.list.str.NoneType"
