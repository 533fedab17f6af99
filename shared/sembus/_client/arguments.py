"""What a handler's parameters ask for, by their annotations."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Any

from pydantic import ValidationError

from sembus._client.delivery import Delivery
from sembus._client.models import as_model, models_in
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact, StoredArtifact
from sembus_core.protocol.base import type_name
from sembus_core.protocol.subscriptions import SubscriptionSpec

Argument = Callable[[Delivery], Any]
Reader = Callable[[StoredArtifact], Any]

_UNSAID = (Parameter.empty, Any, object)
_LISTS = (list, Sequence, Iterable)


def arguments_of(function: Callable[..., Any], spec: SubscriptionSpec, types: Any) -> list[Argument]:
    """How to fill each parameter: by its annotation, else as subscribed. `types` may hold models."""
    parameters = _parameters(function, types)
    required = [each for each in parameters if each.default is each.empty]
    if len(required) == 1 and required[0].annotation is Delivery:
        return [_itself]
    if spec.join:
        return _of_join(parameters, spec, types)
    if not 1 <= len(required) <= 2:
        what = "a list of artifacts" if spec.batch else "the artifact"
        raise InvalidInput(f"a handler takes {what}, and optionally the Delivery after it")
    first = required[0]
    rest = [_itself for _ in required[1:]]
    if first.annotation is Delivery:
        return [_itself, *rest]
    is_list = _kind(first.annotation) in _LISTS
    if not spec.batch:
        if is_list:
            raise InvalidInput(
                f"`{first.name}` is a list, and {spec.name!r} has no batch; add batch=Batch(...)"
            )
        read = _reader(first.annotation, types)
        return [lambda delivery: read(_alone(delivery)), *rest]
    if not (is_list or first.annotation in _UNSAID):
        raise InvalidInput(f"the handler of a batch gets a list; annotate `{first.name}` as list[...]")
    read = _reader(next(iter(typing.get_args(first.annotation)), Any), types)
    return [lambda delivery: [read(artifact) for artifact in delivery.artifacts], *rest]


def _itself(delivery: Delivery) -> Delivery:
    return delivery


def _alone(delivery: Delivery) -> StoredArtifact:
    """The subscription may have been changed since the handler was checked against it."""
    if len(delivery.artifacts) > 1:
        raise InvalidInput("this is a join or a batch, and the handler takes one artifact; change either")
    return delivery.artifact


def _kind(annotation: Any) -> Any:
    """Without its arguments, and without None as an alternative."""
    parts = typing.get_args(annotation)
    if len(parts) == 2 and type(None) in parts and typing.get_origin(annotation) is not dict:
        annotation = next(part for part in parts if part is not type(None))
    return typing.get_origin(annotation) or annotation


def _parameters(function: Callable[..., Any], types: Any) -> list[Parameter]:
    """With annotations evaluated. One in a string may name a subscribed class that is local to a function."""
    names = {each.__name__: each for each in (Delivery, Artifact, *models_in(types))}
    scope = dict(getattr(inspect.unwrap(function), "__globals__", {})) | {
        each.__name__: each for each in models_in(types)
    }
    found = []
    for each in inspect.signature(function).parameters.values():
        holder = type("holder", (), {"__annotations__": {"it": each.annotation}})
        try:
            found.append(each.replace(annotation=typing.get_type_hints(holder, names | scope, {})["it"]))
        except (NameError, TypeError, SyntaxError, AttributeError):
            found.append(each.replace(annotation=each.empty))
    return found


def _is_payload(annotation: Any) -> bool:
    return _kind(annotation) in (dict, Mapping) or typing.is_typeddict(_kind(annotation))


def _reader(annotation: Any, types: Any) -> Reader:
    if _is_payload(annotation):
        return lambda artifact: artifact.payload
    models = models_in(annotation) or ([] if isinstance(types, list | tuple) else models_in(types))
    if not models or any(issubclass(model, Artifact) for model in models):
        return lambda artifact: artifact
    # Under the annotation of a base class, each subscribed model arrives as itself.
    exact = [model for model in models_in(types) if issubclass(model, tuple(models))]
    by_type = {type_name(model): model for model in (*exact, *models)}

    def read(artifact: StoredArtifact) -> Any:
        *others, last = [by_type[artifact.type]] if artifact.type in by_type else models
        for model in others:
            with suppress(ValidationError):
                return as_model(model, artifact.payload)
        return as_model(last, artifact.payload)

    return read


def _of_join(parameters: list[Parameter], spec: SubscriptionSpec, types: Any) -> list[Argument]:
    """A parameter takes the type that its model names, and the others take the other types in order."""
    joined = list(spec.type or ())
    misfit = f"the handler of this join takes one parameter for each of {', '.join(joined)}"
    members = parameters[: len(joined)]
    extra = parameters[len(joined) :]
    extra = [each for each in extra if each.default is each.empty or _kind(each.annotation) is Delivery]
    if (
        len(members) < len(joined)
        or any(each.kind > each.POSITIONAL_OR_KEYWORD or each.name == "delivery" for each in members)
        or [_kind(each.annotation) in (Delivery, *_UNSAID) for each in extra] not in ([], [True])
    ):
        raise InvalidInput(f"{misfit}, and optionally the Delivery after them")
    named = [
        next((kind for kind in map(type_name, models_in(each.annotation)) if kind in joined), None)
        for each in members
    ]
    others = iter(kind for kind in joined if kind not in named)
    subscribed = {type_name(model): model for model in models_in(types)}
    arguments = []
    for position, (each, own) in enumerate(zip(members, named, strict=True)):
        kind = own or next(others)
        if kind in named[:position] or not (own or _fits(each.annotation, subscribed.get(kind), any(named))):
            raise InvalidInput(f"{misfit}; the annotation of `{each.name}` does not fit")
        optional = type(None) in typing.get_args(each.annotation) or each.default is None
        partial = optional or bool(spec.join and spec.join.on_timeout == "deliver")
        arguments.append(_member(kind, _reader(each.annotation, subscribed.get(kind)), partial))
    return [*arguments, *[_itself for _ in extra]]


def _fits(annotation: Any, subscribed: Any, by_name: bool) -> bool:
    """For a parameter whose annotation names no type of the join, while with `by_name` another's does."""
    if annotation in _UNSAID or _is_payload(annotation):
        return True
    models = tuple(models_in(annotation))
    if not models or _kind(annotation) in _LISTS:
        return False
    if any(issubclass(model, Artifact) for model in models):
        return True
    return issubclass(subscribed, models) if subscribed else not by_name


def _member(kind: str, read: Reader, optional: bool) -> Argument:
    def argument(delivery: Delivery) -> Any:
        for artifact in delivery.artifacts:
            if artifact.type == kind:
                return read(artifact)
        if not optional:
            raise InvalidInput(
                f"the join's {kind} is missing: it was forgotten, has expired, or is now hidden"
            )
        return None

    return argument
