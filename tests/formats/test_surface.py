"""Programs depend on every line of released.txt, which is surface.txt as of the last release.

After an addition: python -m tests.formats.test_surface
"""

import inspect
import re
import typing
from pathlib import Path

from pydantic import BaseModel

import sembus
import sembus.cortex
import sembus.testing
from sembus._cli.root import build
from sembus_core.settings import Settings
from sembus_embedder.settings import EmbedderSettings
from sembus_gateway.access import Policy
from sembus_gateway.app import application
from sembus_gateway.asyncapi import document
from sembus_gateway.settings import GatewaySettings

RECORDED = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]


def public_classes():
    bus, cortex = sembus.Bus(), sembus.cortex
    client = [
        sembus.Bus,
        sembus.Subscription,
        sembus.Delivery,
        *map(type, (bus.notes, bus.cortex, bus.consensus)),
    ]
    return [*client, cortex.LocalCortex, cortex.Projections, cortex.StateVectorPacket]


def parameters(function):
    """Those that can be given by position carry it, and `**keywords` are spelt out."""
    named = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(named):
        if typing.get_origin(each.annotation) is typing.Unpack:
            yield from typing.get_args(each.annotation)[0].__annotations__
        else:
            yield each.name + (f" at {position}" if each.kind <= each.POSITIONAL_OR_KEYWORD else "")


def python_names():
    for module in (sembus, sembus.cortex, sembus.testing):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
            if isinstance(value := getattr(module, name), type) and issubclass(value, BaseModel):
                yield from (f"field {name}.{field}" for field in value.model_fields)
    classes = public_classes()
    for owner in classes:
        for name, member in inspect.getmembers(owner):
            if name in dir(BaseModel) and name != "__init__":
                continue
            if not name.startswith("_") or (name == "__init__" and owner in (sembus.Bus, classes[6])):
                yield f"python {owner.__name__}.{name}"
                if inspect.isfunction(member) or inspect.ismethod(member):
                    yield from (f"python {owner.__name__}.{name}: {each}" for each in parameters(member))
    yield from (f"python Bus.{name}" for name in vars(sembus.Bus()) if not name.startswith("_"))
    for owner in (sembus.Subscription, sembus.Delivery):
        attributes = re.findall(r"self\.([a-z]\w*)(?:: .+)? = ", inspect.getsource(owner.__init__))
        yield from (f"python {owner.__name__}.{name}" for name in attributes)
    yield from (f"error {getattr(sembus, name).code}" for name in sembus.errors.__all__)


def commands(command, path):
    yield path
    for each in command.params:
        if path == "sembus" or getattr(each, "rich_help_panel", "") != "Common options":
            yield from (f"{path}: {flag}" for flag in [*each.opts, *each.secondary_opts])
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def in_source(pattern):
    files = [*ROOT.glob("shared/**/*.py"), *ROOT.glob("services/**/*.py")]
    return {name for file in files for name in re.findall(pattern, file.read_text(encoding="utf-8"))}


def surface():
    wire, http = document(), application(None, Policy([], True)).openapi()
    schemas = [*wire["components"]["schemas"].items(), *http["components"]["schemas"].items()]
    settings = (Settings, EmbedderSettings, GatewaySettings)
    return sorted(
        {
            *python_names(),
            *commands(build(), "sembus"),
            *(f"setting {name}" for each in settings for name in each.model_fields),
            *(f"http {method} {path}" for path, methods in http["paths"].items() for method in methods),
            *(
                f"http {method} {path}: {each['name']}"
                for path, methods in http["paths"].items()
                for method, operation in methods.items()
                for each in operation.get("parameters", ())
            ),
            *(f"subject {each['address']}" for each in wire["channels"].values() if each["address"]),
            *(
                f"field {re.sub('-(In|Out)put$|^.*__', '', model)}.{field}"
                for model, schema in schemas
                for field in schema.get("properties", ())
            ),
            *(f"header {name}" for name in in_source(r'"((?:Sembus|Nats-Service)-[\w-]+|traceparent)"')),
            *(f"metric {name}" for name in in_source(r'(?:Counter|Gauge|Histogram)\(\s*"(sembus_\w+)"')),
        }
    )


def test_nothing_released_is_gone():
    released = RECORDED.with_name("released.txt").read_text().splitlines()
    assert sorted(set(released) - set(surface())) == []


def test_the_public_surface_is_as_recorded():
    assert surface() == RECORDED.read_text().splitlines()


if __name__ == "__main__":
    RECORDED.write_text("".join(f"{line}\n" for line in surface()))
