"""Messages, and the requests that services answer."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from types import UnionType
from typing import Any, Generic, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticSerializationError

from sembus_core import errors
from sembus_core.errors import InvalidInput, SembusError, TooLarge

FORMAT_VERSION = 1
VERSION_HEADER = "Sembus-Version"

_ERRORS: dict[str, type[SembusError]] = {
    kind.code: kind for kind in (getattr(errors, name) for name in errors.__all__)
}


def _problems(error: ValidationError | list[ErrorDetails]) -> list[ErrorDetails]:
    return error if isinstance(error, list) else error.errors(include_url=False, include_input=False)


def describe(error: ValidationError | list[ErrorDetails]) -> str:
    """One line on what is wrong, which does not quote the input."""
    problems = [_describe_one(problem) for problem in _problems(error)]
    more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
    return "; ".join(problems[:3]) + more


def _describe_one(problem: ErrorDetails) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    where = ".".join(str(part) for part in problem["loc"])
    return f"{where}: {message}" if where else message


def refusal(error: ValidationError | list[ErrorDetails]) -> InvalidInput:
    past_limit = any(
        problem["type"].endswith("too_long") or isinstance(problem.get("ctx", {}).get("error"), TooLarge)
        for problem in _problems(error)
    )
    return (TooLarge if past_limit else InvalidInput)(describe(error))


def unknown(what: str, name: str, known: Iterable[str]) -> InvalidInput:
    """The error for a name that is probably a slip of the keyboard."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(choices)}"
    return InvalidInput(f"unknown {what} {name[:80]!r}; {remedy}")


def type_name(kind: Any) -> Any:
    """The artifact type that a class stands for: `Event[int]` is Event.int. Any other value stays."""
    return ".".join(_name_parts(kind)) if isinstance(kind, type) else kind


def _name_parts(annotation: Any) -> list[str]:
    generic = getattr(annotation, "__pydantic_generic_metadata__", {})
    origin = generic.get("origin") or get_origin(annotation) or annotation
    if origin is UnionType:
        origin = Union  # so that both ways to write one give the same name
    parts = [str(getattr(origin, "__name__", origin))]
    for argument in generic.get("args") or get_args(annotation):
        if argument is not ...:
            parts += _name_parts(argument)
    return parts


def check_version(version: str | None) -> None:
    if version is None:
        return
    if not (version.isascii() and version.isdigit() and len(version) < 9 and int(version) >= 1):
        raise InvalidInput(f"{VERSION_HEADER} must be a whole number from 1; leave it out for version 1")
    if int(version) > FORMAT_VERSION:
        raise InvalidInput(
            f"format version {version} is newer than {FORMAT_VERSION}, the latest known here; upgrade sembus"
        )


class Message(BaseModel):
    """Immutable and sent as JSON. Unknown fields are ignored, so that a newer service can add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, /, **fields: Any) -> Self:
        """Build one from a user's values, raising the bus's own error."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise refusal(error) from None

    def encode(self) -> bytes:
        try:
            return self.__pydantic_serializer__.to_json(self)
        except PydanticSerializationError as error:
            raise InvalidInput(f"cannot be sent as JSON: {error}") from None

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            return cls.model_validate_json(data or b"{}")
        except ValidationError as error:
            raise refusal(error) from None


class Request(Message):
    """What a user writes. Here an unknown key is a mistake, and ignoring it would hide that."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _suggest_key(cls, data: Any) -> Any:
        stray = data.keys() - cls.model_fields.keys() if isinstance(data, dict) else None
        if stray:
            raise unknown("key", min(map(str, stray)), cls.model_fields)
        return data


class Empty(Message):
    """No arguments, or no result."""


class Failure(Message):
    """An error on the wire."""

    code: str
    message: str

    def error(self) -> SembusError:
        return _ERRORS.get(self.code, SembusError)(self.message)


RequestT = TypeVar("RequestT", bound=Message)
ResponseT = TypeVar("ResponseT", bound=Message)


@dataclass(frozen=True)
class Endpoint(Generic[RequestT, ResponseT]):
    """A request that `service` answers on <namespace>.api.<service>.<name>.<calling agent>."""

    service: str
    name: str
    request: type[RequestT]
    response: type[ResponseT]
    summary: str
