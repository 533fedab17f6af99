"""Settings that client and services share, read from SEMBUS_* variables."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import describe
from sembus_core.protocol.names import Name

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(value: object) -> object:
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", value.strip())):
        return float(found[1]) * _SECONDS[found[2]]
    return value


def _comma_separated(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class EnvSettings(BaseSettings):
    """The base of every settings class."""

    model_config = SettingsConfigDict(env_prefix="SEMBUS_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the environment; what is given, and not None, wins."""
        try:
            return cls(**{key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            raise InvalidInput(f"bad setting (a flag or SEMBUS_* variable): {describe(error)}") from None


class Settings(EnvSettings):
    url: str = Field(default="nats://127.0.0.1:4222", repr=False)  # several, with commas, for a cluster
    agent: Name = "local"
    namespace: Name = "sembus"

    user: str | None = None  # the agent's name, if there is a password
    password: SecretStr | None = None
    token: SecretStr | None = None
    credentials: Path | None = None  # a NATS .creds file
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    data_dir: Path = Path(".sembus")
    http_host: str = "127.0.0.1"
    http_port: int | None = Field(default=None, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    replicas: int = Field(default=1, ge=1, le=5)
    embedder: Literal["auto", "none"] = "auto"
    delivery_max_age: Annotated[float, BeforeValidator(_duration), Field(ge=1)] = 7 * 86400
    operators: Annotated[frozenset[Name] | None, NoDecode, BeforeValidator(_comma_separated)] = None

    def is_operator(self, agent: str) -> bool:
        """Without a list of operators, names are taken on trust and every caller is one."""
        return self.operators is None or agent in self.operators


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
