"""What a handler's parameters ask for, by their annotations."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from sembus._client.delivery import Delivery
from sembus._client.models import Model, as_model, models_in
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact, StoredArtifact
from sembus_core.protocol.subscriptions import SubscriptionSpec

Argument = Callable[[Delivery], Any]
Reader = Callable[[StoredArtifact], Any]


def arguments_of(function: Callable[..., Any], spec: SubscriptionSpec, types: Any) -> list[Argument]:
    """How to fill each required parameter: by its annotation, else the first as subscribed."""
    wanted = _annotations(function, models_in(types))
    if not 1 <= len(wanted) <= 2:
        raise InvalidInput("a handler takes the artifact, and optionally the Delivery after it")
    read = _reader(wanted[0], types)
    first = _itself if wanted[0] is Delivery else lambda delivery: read(delivery.artifact)
    return [first, *[_itself for _ in wanted[1:]]]


def _itself(delivery: Delivery) -> Delivery:
    return delivery


def _annotations(function: Callable[..., Any], subscribed: Sequence[Model]) -> list[Any]:
    """Of the required parameters. One in a string may name a class that is local to a function."""
    names = {each.__name__: each for each in (Delivery, Artifact, *subscribed)}
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    found = []
    for each in inspect.signature(function).parameters.values():
        if each.default is each.empty:
            holder = type("holder", (), {"__annotations__": {"it": each.annotation}})
            try:
                found.append(typing.get_type_hints(holder, names | scope, {})["it"])
            except (NameError, TypeError, SyntaxError):
                found.append(each.empty)
    return found


def _reader(annotation: Any, types: Any) -> Reader:
    kind = typing.get_origin(annotation) or annotation
    if kind in (dict, Mapping) or typing.is_typeddict(kind):
        return lambda artifact: artifact.payload
    models = models_in(annotation) or ([] if isinstance(types, list | tuple) else models_in(types))
    if not models or any(issubclass(model, Artifact) for model in models):
        return lambda artifact: artifact
    # Under the annotation of a base class, each subscribed model arrives as itself.
    exact = [model for model in models_in(types) if issubclass(model, tuple(models))]
    by_type = {model.__name__: model for model in (*exact, *models)}

    def read(artifact: StoredArtifact) -> Any:
        *others, last = [by_type[artifact.type]] if artifact.type in by_type else models
        for model in others:
            with suppress(ValidationError):
                return as_model(model, artifact.payload)
        return as_model(last, artifact.payload)

    return read
