"""Settings that client and services share, read from SEMBUS_* variables."""

import ipaddress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sembus_core.errors import Forbidden, InvalidInput
from sembus_core.protocol.base import describe
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import DEFAULT_HTTP_PORT, SERVICES, Name

OPERATOR_REMEDY = "name one in SEMBUS_OPERATORS, or with `sembus auth --operator`"

# Set for a request whose sender, the gateway as a rule, says that its caller is no operator.
no_operator: ContextVar[bool] = ContextVar("no_operator", default=False)


def _comma_separated(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def read_auth_file(path: Path) -> dict[str, str]:
    """The settings in a services.env of `sembus auth`, as it is now."""
    try:
        status = path.stat()
        return _read_once(path, status.st_ino, status.st_mtime_ns)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read SEMBUS_AUTH_FILE ({error}); write it with `sembus auth`") from None


@lru_cache(maxsize=8)
def _read_once(path: Path, _inode: int, _changed_ns: int) -> dict[str, str]:
    pairs = (line.partition("=") for line in path.read_text(encoding="utf-8").splitlines())
    return {name.removeprefix("SEMBUS_").lower(): value for name, _, value in pairs}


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
    auth_file: Path | None = None  # a services.env, whose agents and operators are followed as they change

    data_dir: Path = Path(".sembus")
    http_host: str = "127.0.0.1"
    http_port: int = Field(default=DEFAULT_HTTP_PORT, ge=1, le=65535)  # the gateway's; the others follow
    service_port: int | None = Field(default=None, ge=0, le=65535)  # puts one service elsewhere
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    replicas: int = Field(default=1, ge=1, le=5)
    embedder: Literal["auto", "none"] = "auto"
    delivery_max_age: Annotated[Duration, Field(ge=1)] | None = None
    history_max_age: Annotated[Duration, Field(ge=1)] = 30 * 86400
    operators: Annotated[frozenset[Name] | None, NoDecode, BeforeValidator(_comma_separated)] = None
    http_tokens: SecretStr | None = None  # the gateway's agent:token pairs

    @model_validator(mode="before")
    @classmethod
    def _connect_as_the_auth_file_says(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("auth_file") or given.get("password"):
            return given
        stated = read_auth_file(Path(given["auth_file"]))
        return {name: stated[name] for name in ("namespace", "user", "password") if name in stated} | given

    def port_of(self, service: str) -> int:
        return self.http_port + SERVICES.index(service) if self.service_port is None else self.service_port

    def is_operator(self, agent: str) -> bool:
        """Without a list of operators every caller is one, unless passwords or tokens tell agents apart."""
        if self.auth_file and agent in read_auth_file(self.auth_file).get("operators", "").split(","):
            return True
        if self.operators is not None:
            return agent in self.operators
        pairs = self.http_tokens.get_secret_value().replace(",", " ").split() if self.http_tokens else []
        with_tokens = {pair.partition(":")[0] for pair in pairs}
        if self.auth_file:
            return with_tokens == {agent}
        return len(with_tokens) < 2 and not no_operator.get()

    def require_operator(self, agent: str, action: str) -> None:
        if not self.is_operator(agent):
            raise Forbidden(f"only an operator may {action}; {OPERATOR_REMEDY}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
