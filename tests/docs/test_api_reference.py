"""docs/api.md is made from signatures and docstrings.

After a change: make generated
"""

import dataclasses
import enum
import inspect
import re
import textwrap
import types
import typing
from functools import cached_property
from pathlib import Path

import numpy as np
import numpy.typing as npt
from pydantic import BaseModel

import sembus
import sembus.cortex
import sembus.testing

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
INTRODUCTION = """# Python API

Made from the docstrings by `make generated`. The [reference](reference.md#errors) lists the errors.
"""
WIDTH = 110
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S+): (.+(?:\n .+)*)", re.MULTILINE)
FUNCTIONS = {
    f"{module.__name__}.{name}": inspect.unwrap(getattr(module, name))
    for module in (sembus.cortex, sembus.testing)
    for name in module.__all__
    if not inspect.isclass(getattr(module, name))
}
# These use the bus, and raise none of its errors.
NEVER_RAISE = {"Bus.close", "Bus.semantic_available", "Subscription.close"}


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("sembus")


def is_record(owner):
    return issubclass(owner, BaseModel | enum.Enum) or dataclasses.is_dataclass(owner)


def is_wire(owner):
    """Its methods serve the protocol, and are no public calls."""
    return issubclass(owner, BaseModel)


def spelt(annotation):
    """A type as a user would write it."""
    if annotation is npt.ArrayLike:
        return "ArrayLike"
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
    named = {type(None): "None", ...: "...", types.EllipsisType: "..."}
    return named.get(annotation) or getattr(annotation, "__name__", None) or str(annotation)


def parameter(each):
    if typing.get_origin(each.annotation) is typing.Unpack:
        keywords = typing.get_args(each.annotation)[0].__annotations__
        return [f"{name}: {spelt(kind)} = ..." for name, kind in keywords.items()]
    stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
    default = each.default.value if isinstance(each.default, enum.Enum) else each.default
    value = "" if default is each.empty else " = ..." if default is ... else f" = {default!r}"
    return [f"{stars}{each.name}: {spelt(each.annotation)}{value}"]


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
            elif inspect.isroutine(member) and not is_wire(owner):
                yield name, getattr(owner, name), True


def public_members(owner):
    found = [each for each in members(owner) if not each[0].startswith("_")]
    return [each for each in found if inspect.getdoc(each[1]) or not is_wire(owner)]


def constructor(owner):
    """The `__init__` of a class that users make themselves. The bus hands out the others."""
    is_made = owner.__name__ in ("Bus", "LocalCortex", "RetryAfter", "StateVectorPacket")
    return owner.__init__ if is_made else None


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
    exported = [getattr(module, name) for module in (sembus, sembus.cortex) for name in module.__all__]
    found = [each for each in dict.fromkeys(exported) if is_ours(each)]
    found = [each for each in found if not issubclass(each, sembus.SembusError)]
    found.append(type(sembus.Bus().cortex))  # it is imported only when used, so its annotation is a string
    found.sort(key=is_record)
    for owner in found:
        results = [inspect.signature(each).return_annotation for _, each, _ in public_members(owner)]
        for annotation in [*results, *(kind for _, kind, _ in fields(owner))]:
            found += [each for each in dict.fromkeys(named_in(annotation)) if each not in found]
    return sorted(found, key=lambda each: (is_record(each), is_record(each) and each.__name__))


def sections_of(docstring):
    """The opening paragraphs, and each section's text by its title."""
    opening, *rest = SECTION.split(inspect.cleandoc(docstring or "") + "\n")
    texts = [textwrap.dedent(text).strip() for text in rest[1::2]]
    return opening.strip(), dict(zip(rest[::2], texts, strict=True))


def entries_of(text):
    return {name: " ".join(meaning.split()) for name, meaning in ENTRY.findall(text)}


def table(
    titles, rows
):  # No way to escape a bar inside code works both on the site and in a repository's viewer.
    lines = [" | ".join(re.sub(r" ?\| ?", " or ", cell) for cell in row).rstrip() for row in [titles, *rows]]
    head, *body = (f"| {line} |" for line in lines)
    return "\n".join([head, "|---" * len(titles) + "|", *body])


def described(docstring):
    opening, sections = sections_of(docstring)
    if opening:
        yield opening
    for title, text in sections.items():
        if title in ("Returns", "Yields"):
            yield f"**{title}:** {' '.join(text.split())}"
        else:
            titles = {"Args": ("Argument", ""), "Attributes": ("Attribute", ""), "Raises": ("Raises", "When")}
            yield table(titles[title], [(f"`{name}`", each) for name, each in entries_of(text).items()])


def call(name, function):
    yield f"```text\n{signature(name, function)}\n```"
    yield from described(function.__doc__)


def section(owner):
    yield f"## {owner.__name__}"
    yield from described(vars(owner).get("__doc__"))
    if issubclass(owner, enum.Enum):
        yield ", ".join(f"`{each.value}`" for each in owner)
    if is_record(owner) and (rows := fields(owner)):
        cells = [(f"`{name}`", f"`{spelt(kind)}`", meaning or "") for name, kind, meaning in rows]
        yield table(("Field", "Type", ""), cells)
    if constructor(owner):
        yield from call(owner.__name__, constructor(owner))
    for name, function, is_called in public_members(owner):
        yield f"### {owner.__name__}.{name}"
        if is_called:
            yield from call(name, function)
        else:
            yield f"```text\n{name}: {spelt(inspect.signature(function).return_annotation)}\n```"
            yield from described(function.__doc__)


def page():
    clients = [each for each in classes() if not is_record(each)]
    records = [each for each in classes() if is_record(each)]
    links = ", ".join(f"[{each.__name__}](#{each.__name__.lower()})" for each in clients)
    parts = [f"{INTRODUCTION}\nCalls are on {links}. The records that they take and return follow."]
    for owner in clients:
        parts += section(owner)
    parts.append("## Functions and pytest fixtures")
    for name, function in FUNCTIONS.items():
        parts.append(f"### {name}")
        parts += described(function.__doc__) if ".testing." in name else call(function.__name__, function)
    for owner in records:
        parts += section(owner)
    return "\n\n".join(parts) + "\n"


def public_calls():
    calls = dict(FUNCTIONS)
    for owner in classes():
        if constructor(owner):
            calls[owner.__name__] = constructor(owner)
        for name, function, is_called in public_members(owner):
            if is_called:
                calls[f"{owner.__name__}.{name}"] = function
    return calls


def faults_of(name, function):
    opening, sections = sections_of(function.__doc__)
    if name.startswith("SyncBus.") and opening.startswith("As `Bus."):
        return  # its tooltip is that call's, through sync.pyi
    if not opening:
        yield "no summary"
    found = inspect.signature(function)
    given = entries_of(sections.get("Args", ""))
    wanted = []
    for each in found.parameters.values():
        if each.name == "self" or ".testing." in name:
            continue
        if each.kind is not each.VAR_KEYWORD:
            wanted.append(each.name)
        elif f"**{each.name}" in given or typing.get_origin(each.annotation) is not typing.Unpack:
            wanted.append(f"**{each.name}")
        else:
            wanted += typing.get_args(each.annotation)[0].__annotations__
    yield from (f"Args: lacks {each}" for each in wanted if each not in given)
    yield from (f"Args: has {each}, which is no parameter" for each in given if each not in wanted)
    if found.return_annotation is not None and not sections.keys() & {"Returns", "Yields"}:
        yield "no Returns:"
    inner = inspect.unwrap(function)
    uses_the_bus = inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)
    if uses_the_bus and "Raises" not in sections and name not in NEVER_RAISE:
        yield "no Raises:"
    for error in entries_of(sections.get("Raises", "")):
        if not hasattr(sembus, error) and error != "TimeoutError":
            yield f"Raises: has {error}, which sembus does not export"


def test_every_public_call_describes_its_arguments_its_result_and_its_errors():
    calls = public_calls()
    assert {"Bus.publish", "Delivery.ack", "Notes.write", "sembus.testing.sembus_url"} < calls.keys()
    assert [f"{name}: {fault}" for name, each in calls.items() for fault in faults_of(name, each)] == []


def test_every_public_class_has_a_docstring():
    assert [each.__name__ for each in classes() if not (is_record(each) or each.__doc__)] == []


def test_keywords_are_spelt_out():
    text = page()
    assert "Unpack" not in text
    assert all(re.search(rf"^    {each}: ", text, re.MULTILINE) for each in ("semantic_match", "visible_to"))
    assert "await nak(delay: " in text


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: make generated"
