"""Programs depend on every line of surface.txt. A release may add lines, and never remove one.

After an addition: python -m tests.formats.test_surface > tests/formats/surface.txt
"""

import inspect
from pathlib import Path

import sembus
import sembus.cortex
import sembus.testing
from sembus._cli.root import build
from sembus._client.consensus import Consensus
from sembus._client.cortex import Cortex
from sembus._client.notes import Notes
from sembus._settings import Settings
from sembus_embedder.settings import EmbedderSettings
from sembus_gateway.access import Policy
from sembus_gateway.app import application
from sembus_gateway.asyncapi import document
from sembus_gateway.settings import GatewaySettings


def python_names():
    for module in (sembus, sembus.cortex, sembus.testing):
        yield f"python {module.__name__}: {' '.join(module.__all__)}"
    cortex = sembus.cortex
    classes = [sembus.Bus, sembus.Subscription, sembus.Delivery, Notes, Cortex, Consensus]
    for owner in [*classes, cortex.LocalCortex, cortex.Projections, cortex.StateVectorPacket]:
        for name, function in inspect.getmembers(
            owner, lambda each: inspect.isfunction(each) or inspect.ismethod(each)
        ):
            if not name.startswith("_") or (name == "__init__" and owner not in classes[1:]):
                named = " ".join(each for each in inspect.signature(function).parameters if each != "self")
                yield f"python {owner.__name__}.{name}: {named}".rstrip()
    yield "errors: " + " ".join(getattr(sembus, name).code for name in sembus.errors.__all__)


def commands(command, path):
    flags = [each.opts for each in command.params if getattr(each, "rich_help_panel", "") != "Common options"]
    yield f"{path}: {' '.join(flag for opts in flags for flag in opts)}".rstrip()
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def surface():
    wire = document()
    settings = [name for each in (Settings, EmbedderSettings, GatewaySettings) for name in each.model_fields]
    paths = application(None, Policy([], True)).openapi()["paths"]
    return sorted(
        [
            *python_names(),
            *commands(build(), "sembus"),
            f"settings: {' '.join(settings)}",
            *(f"http {path}: {' '.join(methods)}" for path, methods in paths.items()),
            *(f"subject {each['address']}" for each in wire["channels"].values() if each["address"]),
        ]
    )


def test_the_public_surface_is_as_recorded():
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*surface(), sep="\n")
