"""Users' pydantic models as payloads and back, and their fields' names as the payload spells them."""

import functools
import typing
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, to_json

from sembus_core.errors import InvalidInput
from sembus_core.filters import as_json, decimal_paths
from sembus_core.protocol.artifacts import check_payload
from sembus_core.protocol.base import describe

Model = type[BaseModel]

_UNCHECKED = 'or publish `item.model_dump(mode="json")` with a `type`'


def is_model(value: object) -> typing.TypeGuard[Model]:
    return isinstance(value, type) and issubclass(value, BaseModel)


def models_in(annotation: Any) -> list[Model]:
    """The models that an annotation, or a list of types, names at any depth."""
    if is_model(annotation):
        return [annotation]
    annotation = getattr(annotation, "__value__", annotation)  # of a `type` statement
    parts = annotation if isinstance(annotation, list | tuple) else typing.get_args(annotation)
    return [model for part in parts if not hasattr(part, "__value__") for model in models_in(part)]


def payload_of(item: BaseModel) -> dict[str, Any]:
    """The item as JSON, or an error if a handler would read something else back."""
    name = type(item).__name__
    try:
        payload = item.model_dump(mode="json", by_alias=True, warnings=False)
    except (PydanticSerializationError, ValueError, TypeError) as error:
        raise InvalidInput(f"this {name} cannot be written as JSON: {error}") from None
    if not isinstance(payload, dict):
        raise InvalidInput(f"a {name} is not written as a JSON object; put it in a field of another model")
    check_payload(payload)
    try:
        changed = next(_changes(item, as_model(type(item), payload), name), None)
    except ValidationError as error:
        raise InvalidInput(
            f"a handler could not read this {name} back ({describe(error)}); mend the model, {_UNCHECKED}"
        ) from None
    except PydanticSerializationError as error:
        raise InvalidInput(f"this {name} cannot be written as JSON in UTF-8: {error}") from None
    if changed:
        path, value = changed
        if isinstance(value, Secret | SecretStr | SecretBytes):
            raise InvalidInput(f"{path} is a secret, and would arrive as asterisks; make it a plain field")
        raise InvalidInput(
            f"{path} would not arrive as the {type(value).__name__} that it is; annotate it with its exact "
            f"type and do not exclude it, {_UNCHECKED}"
        )
    return payload


def decimal_fields_of(item: BaseModel) -> list[str] | None:
    """JSON carries a Decimal as text, so filters must be told which texts are numbers."""
    return decimal_paths(item.model_dump(by_alias=True, warnings=False)) or None


def as_model(model: Model, payload: dict[str, Any]) -> BaseModel:
    readable = _readable(payload, model) if _is_written_otherwise(model) else payload
    # Through JSON, so that strict models read dates and tuples back as they wrote them.
    return model.model_validate_json(to_json(readable), by_alias=True, by_name=True)


def _changes(sent: Any, read: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Where two values differ. Private attributes are no part of a message."""
    try:
        if sent == read:
            return
    except (ValueError, AttributeError):  # arrays compare by element, and a bare BaseModel not at all
        if hasattr(sent, "tolist") and hasattr(read, "tolist") and sent.tolist() == read.tolist():
            return
    if type(sent) is not type(read):
        yield path, sent
    elif isinstance(sent, BaseModel):
        yield from _changes(dict(BaseModel.__iter__(sent)), dict(BaseModel.__iter__(read)), path)
    elif isinstance(sent, dict) and sent.keys() == read.keys():
        for key, value in sent.items():
            yield from _changes(value, read[key], f"{path}.{key}")
    elif isinstance(sent, list | tuple) and len(sent) == len(read):
        for index, value in enumerate(sent):
            yield from _changes(value, read[index], f"{path}.{index}")
    # In the hour that a zone repeats, a time never equals one of another zone.
    elif not (isinstance(sent, datetime) and sent.tzinfo and sent.astimezone(UTC) == read):
        yield path, sent


def _written(name: str, field: FieldInfo) -> str:
    return field.serialization_alias or name


def _read(name: str, field: FieldInfo) -> str:
    return field.validation_alias if isinstance(field.validation_alias, str) else name


@functools.lru_cache(maxsize=1024)
def _is_written_otherwise(model: Model) -> bool:
    """Whether it, or a model inside it, writes keys that it does not read."""
    reached = [model]
    for each in reached:
        fields = each.model_fields
        if each.model_computed_fields or any(_written(*pair) != _read(*pair) for pair in fields.items()):
            return True
        inside = models_in([field.annotation for field in fields.values()])
        reached += [other for other in inside if other not in reached]
    return False


def _readable(value: Any, annotation: Any) -> Any:
    """The value with the keys that its models read, in place of those that they write."""
    models = models_in(annotation)
    if not models or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_readable(item, annotation) for item in value]
    inner = _value_type(annotation)
    if inner is not None:
        return {key: _readable(item, inner) for key, item in value.items()}
    model = min(models, key=lambda model: len(value.keys() ^ _keys(model)))
    if model.__pydantic_root_model__:
        return _readable(value, model.model_fields["root"].annotation)
    rest = {key: item for key, item in value.items() if key not in _computed(model)}
    fields = {}
    for name, field in model.model_fields.items():
        key = _written(name, field)
        if key in rest:
            fields[_read(name, field)] = _readable(rest.pop(key), field.annotation)
    return rest | fields


def _value_type(annotation: Any) -> Any:
    """Of a mapping, which may be optional or stand in a list."""
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return parts[-1]
    for part in parts:
        found = _value_type(part)
        if found is not None:
            return found
    return None


def _computed(model: Model) -> set[str]:
    return {field.alias or name for name, field in model.model_computed_fields.items()}


def _keys(model: Model) -> set[str]:
    return {_written(*pair) for pair in model.model_fields.items()} | _computed(model)


def wire_path(types: Any, path: str) -> str:
    """A dotted path into these models, with each field's alias in place of its Python name."""
    return _follow(types, path)[0]


def _follow(annotation: Any, path: str) -> tuple[str, Any]:
    """The path as the payload spells it, and the annotation of what it reaches."""
    keys = []
    for part in path.split("."):
        inner = _value_type(annotation)
        if inner is not None:
            key = part
            annotation = inner
        elif part.isdecimal():
            key = part
        else:
            key, annotation = _field(models_in(annotation), part)
        keys.append(key)
    return ".".join(keys), annotation


def _field(models: Sequence[Model], part: str) -> tuple[str, Any]:
    found: dict[str, list[Any]] = {}
    for model in models:
        fields = model.model_fields.items()
        by_written_name = [(name, field) for name, field in fields if part == _written(name, field)]
        by_other_name = [(name, field) for name, field in fields if part in (name, _read(name, field))]
        for name, field in by_written_name or by_other_name:
            found.setdefault(_written(name, field), []).append(field.annotation)
        computed = model.model_computed_fields.get(part)
        if computed and not by_written_name:
            found.setdefault(computed.alias or part, []).append(computed.return_type)
    if len(found) > 1:
        spellings = " and ".join(map(repr, found))
        raise InvalidInput(
            f"these types write {part!r} as {spellings}; give the types by name, and use those"
        )
    key, annotations = next(iter(found.items()), (part, []))
    return key, annotations[0] if len(annotations) == 1 else annotations


def wire_filter(types: Any, where: Any) -> Any:
    """A filter on these models as JSON, with each field's alias in place of its Python name."""
    if not isinstance(where, Mapping):
        return where
    return _respelt(as_json(where), types) if models_in(types) else as_json(where)


def _respelt(where: Any, annotation: Any) -> Any:
    if isinstance(where, list | tuple):
        return [_respelt(each, annotation) for each in where]
    if not isinstance(where, Mapping):
        return where
    respelt = {}
    for key, value in where.items():
        path, reached = (key, annotation) if key.startswith("$") else _follow(annotation, key)
        if path in respelt:
            raise InvalidInput(f"the filter names {path!r} by both its name and its alias; use one")
        respelt[path] = _respelt(value, reached)
    return respelt
