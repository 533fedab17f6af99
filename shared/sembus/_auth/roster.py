"""The agents of a bus, their passwords, and which of them are operators."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

from sembus_core.errors import InvalidInput, NotFound
from sembus_core.protocol.names import SERVICES, check_name
from sembus_core.settings import Settings

SERVICES_USER = "services"
# Services publish and call under their own names, and "_" owns what no agent could have sent.
_RESERVED = frozenset({SERVICES_USER, *SERVICES, "_"})


def _new_password() -> str:
    return secrets.token_hex(24)


@dataclass(frozen=True)
class Roster:
    namespace: str
    services_password: str = field(default_factory=_new_password, repr=False)
    passwords: dict[str, str] = field(default_factory=dict, repr=False)
    operators: frozenset[str] = frozenset()
    route_password: str = field(default_factory=_new_password, repr=False)  # between a cluster's servers

    def changed(self, agents: Collection[str], operators: Collection[str], revoked: Collection[str]) -> Self:
        """Those already known keep their passwords. Naming an operator as a plain agent demotes it."""
        named = {*agents, *operators}
        for name in sorted(named):
            if check_name(name) in _RESERVED:
                raise InvalidInput(f"{name!r} is a name that the bus itself uses; choose another")
        for name in revoked:
            if name in named:
                raise InvalidInput(f"{name!r} is both admitted and revoked; name it once")
            if name not in self.passwords:
                raise NotFound(f"there is no agent {name!r} to revoke; `sembus auth` lists them")
        everyone = sorted((self.passwords.keys() | named) - set(revoked))
        if len({name.lower() for name in everyone}) < len(everyone):
            # Each has a file, and some file systems ignore case.
            raise InvalidInput("two agents' names differ only in case; rename one")
        return replace(
            self,
            passwords={name: self.passwords.get(name) or _new_password() for name in everyone},
            operators=(self.operators - {*agents, *revoked}) | set(operators),
        )

    def require_namespace(self, settings: Settings) -> None:
        if "namespace" in settings.model_fields_set and settings.namespace != self.namespace:
            raise InvalidInput(
                f"the passwords in {settings.data_dir} are for the namespace {self.namespace!r}; "
                "use that one, or another data folder"
            )

    def agent_settings(self, agent: str) -> dict[str, str]:
        return {
            "SEMBUS_NAMESPACE": self.namespace,
            "SEMBUS_AGENT": agent,
            "SEMBUS_PASSWORD": self.passwords[agent],
        }

    def services_settings(self) -> dict[str, str]:
        return {
            "SEMBUS_NAMESPACE": self.namespace,
            "SEMBUS_USER": SERVICES_USER,
            "SEMBUS_PASSWORD": self.services_password,
            "SEMBUS_HTTP_TOKENS": ",".join(f"{agent}:{token}" for agent, token in self.passwords.items()),
            # Never empty, which would mean that every caller is one.
            "SEMBUS_OPERATORS": ",".join([SERVICES_USER, *sorted(self.operators)]),
        }
