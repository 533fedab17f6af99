"""Mistakes that are refused when a handler is defined, with no bus."""

from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

from sembus import Artifact, Batch, Bus, Delivery, InvalidInput, Join
from sembus._client.conditions import spec_of
from sembus_core.protocol.durations import seconds, spelt


class A(BaseModel):
    order_id: int = Field(alias="orderId")


class B(BaseModel):
    order_id: int


class C(BaseModel):
    pass


def one(a: A): ...
def three(a: A, b: B, c: C): ...
def stranger(a: A, c: C): ...
def twice(a: A, again: A): ...
def scalar(a: A, b: int): ...
def short(a: A, delivery): ...
def listed(items: list[A]): ...
def both(b: B, a: A, delivery: Delivery): ...
def optional(a: A | None = None, b: B | None = None): ...
def plain(a: dict, b: Artifact, delivery): ...
def whole(delivery: Delivery): ...


JOINED = {"type": [A, B], "join": Join(by="order_id")}


@pytest.mark.parametrize("handler", [one, three, stranger, twice, scalar, short, listed])
def test_a_handler_that_does_not_fit_its_join_is_refused(handler):
    with pytest.raises(InvalidInput, match="one parameter for each of A, B"):
        Bus().consumes(**JOINED)(handler)


@pytest.mark.parametrize("handler", [both, optional, plain, whole])
def test_a_handler_that_fits_its_join_stays_the_function_that_it_was(handler):
    assert Bus().consumes(**JOINED)(handler) is handler


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        (lambda bus: bus.consumes(A, join=Join(by="x"))(one), "2 to 16 different types"),
        (lambda bus: bus.consumes([A, B], join=Join(by={A: "x"}))(both), "exactly its types"),
        (lambda bus: bus.consumes([A, B], join="order_id")(both), "takes a Join"),
        (lambda bus: Join(by=["a", "b"]), "by"),
        (lambda bus: Join(by=lambda each: each.id), "by"),
        (lambda bus: Batch(size=0), "size"),
        (lambda bus: Batch(size=2, wait="soon"), "not a duration"),
        (lambda bus: bus.consumes(**JOINED, batch=Batch(size=2))(both), "not both"),
        (lambda bus: bus.consumes(A, batch=Batch(size=2))(one), "gets a list"),
        (lambda bus: bus.consumes(A)(listed), "has no batch"),
        (lambda bus: bus.consumes(A, batch=Batch(size=2), where=bool)(listed), "as a filter"),
        (lambda bus: bus.consumes(A, escalate_to="leads")(one), "needs a deadline"),
        (lambda bus: bus.consumes(A, deadline=1, escalate_to="one")(one), "circle, from one to one"),
        (lambda bus: bus.handles(one), "name of a subscription"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(define, cause):
    with pytest.raises(InvalidInput, match=cause):
        define(Bus())


def test_a_joins_key_follows_each_models_alias():
    assert spec_of("s", [A, B], {"join": Join(by="order_id")}).join.by == {"A": "orderId", "B": "order_id"}


def test_replacing_a_different_handler_is_pointed_out(caplog):
    bus = Bus()
    for model in (A, A, B):
        assert caplog.text == ""
        bus.consumes(model, name="same")(lambda given: None)
    assert "same is replaced by a different one" in caplog.text


@pytest.mark.parametrize("duration", [5400, "5400", "90m", "1.5h", "1h 30m", timedelta(minutes=90)])
def test_a_duration_has_many_spellings(duration):
    assert seconds(duration) == 5400 and spelt(seconds(duration)) == "90m"


@pytest.mark.parametrize("duration", ["", "h", "4 hours", "1M", "-4h", None])
def test_what_is_no_duration_is_refused(duration):
    with pytest.raises(InvalidInput, match="such as 90s"):
        seconds(duration)
