"""docs/api.md is made from signatures and docstrings.

After a change: python -m tests.docs.test_api_reference
"""

import dataclasses
import enum
import inspect
import re
import types
import typing
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

import sembus

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
INTRODUCTION = """# Python API

Made from the source by `python -m tests.docs.test_api_reference`. [Routing](routing.md) explains the
keywords of publishing and subscribing, [the cortex](cortex.md) the module `sembus.cortex`, and the
[reference](reference.md#errors) the errors.
"""
WIDTH = 110


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("sembus")


def is_record(owner):
    return issubclass(owner, BaseModel | enum.Enum) or dataclasses.is_dataclass(owner)


def spelt(annotation):
    """A type as a user would write it."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return spelt(parts[0])
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(spelt, parts)))
    if origin is typing.Literal:
        return " | ".join(map(repr, parts))
    if origin is np.ndarray:  # whose parameters differ between its versions
        return "ndarray"
    if origin:
        return f"{spelt(origin)}[{', '.join(map(spelt, parts))}]" if parts else spelt(origin)
    if isinstance(annotation, list):
        return f"[{', '.join(map(spelt, annotation))}]"
    if isinstance(annotation, typing.ForwardRef):
        return annotation.__forward_arg__
    named = {type(None): "None", ...: "..."}
    return named.get(annotation) or getattr(annotation, "__name__", None) or str(annotation)


def parameter(each):
    if typing.get_origin(each.annotation) is typing.Unpack:
        keywords = typing.get_args(each.annotation)[0].__annotations__
        return [f"{name}: {spelt(kind)} = ..." for name, kind in keywords.items()]
    stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
    default = each.default.value if isinstance(each.default, enum.Enum) else each.default
    return [
        f"{stars}{each.name}: {spelt(each.annotation)}" + ("" if default is each.empty else f" = {default!r}")
    ]


def signature(name, function):
    found = inspect.signature(function)
    parts = []
    for each in found.parameters.values():
        if each.kind >= each.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts += [] if parameter(each)[0].startswith("**") else ["*"]
        if each.name != "self":
            parts += parameter(each)
    start = f"await {name}(" if inspect.iscoroutinefunction(function) else f"{name}("
    end = ")" if found.return_annotation in (None, found.empty) else f") -> {spelt(found.return_annotation)}"
    line = start + ", ".join(parts) + end
    return line if len(line) <= WIDTH else "\n".join([start, *(f"    {part}," for part in parts), end])


def members(owner):
    """The public methods and properties that the project wrote, in the order of the source."""
    for parent in reversed([each for each in owner.__mro__ if is_ours(each)]):
        for name, member in vars(parent).items():
            if isinstance(member, property | cached_property):
                yield name, member.fget if isinstance(member, property) else member.func, False
            elif inspect.isroutine(member) and not (is_record(owner) and parent is not owner):
                yield name, getattr(owner, name), True


def public_members(owner):
    return [each for each in members(owner) if not each[0].startswith("_")]


def fields(owner):
    if issubclass(owner, BaseModel):
        return [(name, each.annotation, each.description) for name, each in owner.model_fields.items()]
    if dataclasses.is_dataclass(owner):
        return [(each.name, each.type, None) for each in dataclasses.fields(owner) if each.name[0] != "_"]
    return [(name, kind, None) for name, kind in inspect.get_annotations(owner).items() if name[0] != "_"]


def named_in(annotation):
    if is_ours(annotation):
        yield annotation
    for part in typing.get_args(annotation):
        yield from named_in(part)


def classes():
    """The exports but the errors, and every class that their calls and fields lead to."""
    exported = [getattr(sembus, name) for name in sembus.__all__]
    found = [each for each in exported if is_ours(each) and not issubclass(each, BaseException)]
    found.sort(key=is_record)
    for owner in found:
        results = [inspect.signature(each).return_annotation for _, each, _ in public_members(owner)]
        for annotation in [*results, *(kind for _, kind, _ in fields(owner))]:
            found += [each for each in dict.fromkeys(named_in(annotation)) if each not in found]
    found = [each for each in found if not each.__module__.startswith("sembus_core.cortex")]
    return sorted(found, key=lambda each: (is_record(each), is_record(each) and each.__name__))


def section(owner):
    yield f"## {owner.__name__}"
    if text := vars(owner).get("__doc__"):
        yield inspect.cleandoc(text)
    if issubclass(owner, enum.Enum):
        yield ", ".join(f"`{each.value}`" for each in owner)
    if rows := fields(owner):
        cells = [(f"`{name}`", f"`{spelt(kind)}`", meaning or "") for name, kind, meaning in rows]
        lines = [" | ".join(cell.replace("|", r"\|") for cell in row).rstrip() for row in cells]
        yield "\n".join(["| Field | Type | |", "|---|---|---|", *(f"| {line} |" for line in lines)])
    if owner is sembus.Bus:
        yield f"```text\n{signature('Bus', owner.__init__)}\n```"
        yield inspect.getdoc(owner.__init__)
    for name, function, called in public_members(owner):
        result = spelt(inspect.signature(function).return_annotation)
        yield f"### {owner.__name__}.{name}"
        yield f"```text\n{signature(name, function) if called else f'{name}: {result}'}\n```"
        if text := inspect.getdoc(function):
            yield text


def page():
    found = classes()
    clients = ", ".join(
        f"[{each.__name__}](#{each.__name__.lower()})" for each in found if not is_record(each)
    )
    opening = f"{INTRODUCTION}\nCalls are on {clients}. The records that they take and return follow."
    return "\n\n".join([opening, *(part for owner in found for part in section(owner))]) + "\n"


def test_every_public_method_has_a_docstring():
    bare = [
        f"{owner.__name__}.{name}"
        for owner in classes()
        for name, function, _ in public_members(owner)
        if not (is_record(owner) or inspect.getdoc(function))
    ]
    assert bare == []


def test_keywords_are_spelt_out():
    text = page()
    assert "Unpack" not in text
    assert all(re.search(rf"^    {each}: ", text, re.MULTILINE) for each in ("semantic_match", "visible_to"))
    assert "await nak(delay: " in text


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
