"""Names that may stand in a subject, and the subjects and stream names made of them."""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.limits import MAX_TYPE_LENGTH

# Each service's HTTP port is the gateway's plus its place here.
SERVICES = ("gateway", "router", "embedder", "retrieval", "consensus")
DEFAULT_HTTP_PORT = 8470

# Stored format: a subscription's shard is part of its subject. A stream slows down with every consumer.
DELIVERY_SHARDS = 8

_TOKEN = "[A-Za-z0-9_-]{1,64}"
_NAME = re.compile(_TOKEN)
_TYPE = re.compile(rf"{_TOKEN}(\.{_TOKEN})*")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_type(text: str) -> bool:
    return len(text) <= MAX_TYPE_LENGTH and _TYPE.fullmatch(text) is not None


@lru_cache(1024)
def check_name(name: str) -> str:
    if not is_name(name):
        raise InvalidInput(f"{name[:80]!r} is not a valid name; use 1 to 64 of A-Z, a-z, 0-9, _ and -")
    return name


@lru_cache(1024)
def check_type(name: str) -> str:
    if len(name) > MAX_TYPE_LENGTH:
        raise TooLarge(f"a type name has at most {MAX_TYPE_LENGTH} characters; shorten it")
    if not _TYPE.fullmatch(name):
        raise InvalidInput(
            f"{name[:80]!r} is not a valid type; use parts of 1 to 64 of A-Z, a-z, 0-9, _ and -, "
            "joined by dots"
        )
    return name


def check_address(text: str) -> str:
    """A subscription's name, or AGENT/NAME."""
    return "/".join(map(check_name, text.split("/", 1)))


Address = Annotated[str, AfterValidator(check_address)]
Name = Annotated[str, AfterValidator(check_name)]
TypeName = Annotated[str, AfterValidator(check_type)]


def shard_of(subscription: str) -> int:
    return zlib.crc32(subscription.encode()) % DELIVERY_SHARDS


def inbox_prefix(agent: str) -> str:
    """Private to the agent, so that permissions can keep its replies from others."""
    return f"_INBOX.{agent}"


@dataclass(frozen=True)
class Subjects:
    """The subjects of one bus. Passing `*` or `>` for a name gives a filter."""

    namespace: str

    # Written by agents. The agent's name stands where NATS permissions can vouch for it.
    def publish(self, agent: str, type: str) -> str:
        return f"{self.namespace}.publish.{agent}.{type}"

    def stage(self, agent: str, batch: str, type: str) -> str:
        return f"{self.namespace}.stage.{agent}.{batch}.{type}"

    def commit(self, agent: str, batch: str) -> str:
        return f"{self.namespace}.commit.{agent}.{batch}"

    def forget(self, producer: str) -> str:
        return f"{self.namespace}.forget.{producer}"

    def api(self, service: str, name: str, agent: str) -> str:
        return f"{self.namespace}.api.{service}.{name}.{agent}"

    # Written by services alone.
    def event(self, topic: str, agent: str) -> str:
        return f"{self.namespace}.event.{topic}.{agent}"

    def delivery(self, agent: str, shard: int | str, subscription: str) -> str:
        return f"{self.namespace}.delivery.{agent}.{shard}.{subscription}"

    def held(self, subscription: int | str) -> str:
        return f"{self.namespace}.held.{subscription}"

    def queue(self, queue: str, owner: str, *labels: str) -> str:
        return ".".join([self.namespace, "queue", queue, owner, *labels])

    def checkpoint(self, service: str) -> str:
        return f"{self.namespace}.checkpoint.{service}"

    def history(self, kind: str, *where: object) -> str:
        return ".".join([self.namespace, "history", kind, *map(str, where)])

    def coordination(self, fold: object) -> str:
        return f"{self.namespace}.coordination.{fold}"

    def consensus(self) -> str:
        return f"{self.namespace}.consensus.record"

    def stream(self, *parts: object) -> str:
        """A stream's name. No name contains `~`, so two buses or agents never share one."""
        return "~".join([self.namespace, *map(str, parts)])

    def delivery_stream(self, agent: str, shard: int) -> str:
        """Streams are per agent because a permission cannot match a part of a consumer's name."""
        return self.stream("deliveries", agent, shard)
