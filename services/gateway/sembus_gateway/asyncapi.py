"""The NATS subjects and their messages as an AsyncAPI document. Run it to print docs/asyncapi.json."""

import json
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from pydantic.json_schema import models_json_schema

from sembus_core import protocol
from sembus_core.log.codec import HEADERS
from sembus_core.protocol import deliveries
from sembus_core.protocol.base import VERSION_HEADER, Endpoint, Failure, Message
from sembus_core.protocol.embedding import Vectors
from sembus_core.protocol.names import DELIVERY_SHARDS, Subjects

Json = dict[str, Any]

_SUBJECTS = Subjects("{namespace}")
_PARAMETERS = {
    "namespace": {"description": "Which bus", "default": "sembus"},
    "agent": {"description": "The calling agent"},
    "type": {"description": "The artifact's type, which may hold dots"},
    "batch": {"description": "A random name for the batch"},
    "shard": {"description": f"The CRC-32 of the subscription's name, modulo {DELIVERY_SHARDS}"},
    "subscription": {"description": "The subscription's name"},
}
_ARTIFACT = {
    "description": "Headers are optional, and hold percent-encoded UTF-8; lists are JSON.",
    "payload": {"type": ["object", "string"]},
    "headers": {
        "type": "object",
        "properties": {header: {"type": "string"} for header in [*HEADERS.values(), VERSION_HEADER]},
    },
}
_TOMBSTONE = {"contentType": "text/plain", "payload": {"type": "string", "pattern": "^[0-9a-f]{32}$"}}
_STORED = {
    "description": "JetStream's answer, if one was asked for. `seq` is the artifact's revision.",
    "payload": {
        "type": "object",
        "properties": {
            "stream": {"type": "string"},
            "seq": {"type": "integer"},
            "duplicate": {"type": "boolean"},
            "error": {"type": "object", "description": "Nothing was stored; has `code` and `description`"},
        },
    },
}
_VECTORS = {
    "description": "One line of JSON (the schema Vectors), then a row of little-endian float32 a text.",
    "contentType": "application/octet-stream",
    "payload": {"type": "string", "format": "binary"},
}


def endpoints() -> list[Endpoint[Any, Any]]:
    """All that the protocol's modules declare, by themselves or as the values of a dict."""
    modules = [import_module(f"{protocol.__name__}.{each.name}") for each in iter_modules(protocol.__path__)]
    values = [value for module in modules for value in vars(module).values()]
    values += [item for value in values if isinstance(value, dict) for item in value.values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Endpoint)))


def document() -> Json:
    models: list[type[Message]] = [deliveries.DeliveryRecord, deliveries.JoinedRecord, Failure]
    models += [model for each in endpoints() for model in (each.request, each.response)]
    references, schemas = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)],
        ref_template="#/components/schemas/{model}",
    )
    channels: Json = {}
    operations: Json = {}

    def message(model: type[Message]) -> Json:
        return _VECTORS if model is Vectors else {"payload": references[model, "validation"]}

    def add(name: str, address: str, summary: str, body: Json, action: str = "receive") -> None:
        parameters = {
            key: {"$ref": f"#/components/parameters/{key}"} for key in _PARAMETERS if f"{{{key}}}" in address
        }
        channels[name] = {"address": address, "parameters": parameters, "messages": {name: body}}
        operations[name] = {"action": action, "summary": summary, "channel": {"$ref": f"#/channels/{name}"}}

    def answer(name: str, **messages: Json) -> None:
        operations[name]["reply"] = {"channel": {"$ref": f"#/channels/{name}.reply"}}
        channels[f"{name}.reply"] = {"address": None, "messages": messages}

    add("publish", _SUBJECTS.publish("{agent}", "{type}"), "Store an artifact.", _ARTIFACT)
    add("stage", _SUBJECTS.stage("{agent}", "{batch}", "{type}"), "Store one of a batch.", _ARTIFACT)
    add("commit", _SUBJECTS.commit("{agent}", "{batch}"), "Make a batch count. The body is empty.", {})
    add("forget", _SUBJECTS.forget("{agent}"), "Erase the id whose SHA-256 starts with the body.", _TOMBSTONE)
    for name in list(operations):
        answer(name, stored=_STORED)
    add(
        "delivery",
        _SUBJECTS.delivery("{agent}", "{shard}", "{subscription}"),
        f"Pull from consumer {{subscription}} of {_SUBJECTS.stream('deliveries', '{agent}', '{shard}')}.",
        message(deliveries.DeliveryRecord),
        "send",
    )
    channels["delivery"]["messages"]["joined"] = message(deliveries.JoinedRecord)
    for each in endpoints():
        name = f"{each.service}.{each.name}"
        address = _SUBJECTS.api(each.service, each.name, "{agent}")
        add(name, address, each.summary, message(each.request))
        answer(name, ok=message(each.response), error=message(Failure))
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "sembus",
            "version": version("sembus"),
            "description": "Actions are the bus's. An error's reply has the header Nats-Service-Error-Code.",
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:4222", "protocol": "nats"}},
        "channels": channels,
        "operations": operations,
        "components": {"parameters": _PARAMETERS, "schemas": schemas["$defs"]},
    }


def _lines(value: Any, depth: int) -> str:
    """One channel, operation or schema to a line, so that a change shows as one."""
    if not isinstance(value, dict) or depth == 0:
        return json.dumps(value)
    parts = (
        f"{json.dumps(key)}: {_lines(item, depth - (key != 'components'))}" for key, item in value.items()
    )
    return "{\n" + ",\n".join(parts) + "\n}"


if __name__ == "__main__":
    print(_lines(document(), 2))
