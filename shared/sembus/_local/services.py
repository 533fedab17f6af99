"""The services, and how each is started."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from sembus._local.probes import service_problem
from sembus._local.processes import Process, ProcessGroup
from sembus_core.errors import Unavailable

CONNECTION_SETTINGS = tuple(
    f"SEMBUS_{name}"
    for name in (
        "URL",
        "USER",
        "PASSWORD",
        "TOKEN",
        "CREDENTIALS",
        "AUTH_FILE",
        "TLS_CA",
        "TLS_CERT",
        "TLS_KEY",
        "REPLICAS",
    )
)

_RUNTIME_NEEDS = ("prometheus_client", "starlette", "uvicorn", "uvloop")
_NEEDS = {
    "gateway": ("fastapi",),
    "router": ("cronsim", "quotequail", "scipy"),
    "embedder": ("cachetools", "httpx", "py3langid"),
    "retrieval": ("faiss", "tantivy"),
    "consensus": (),
}

# The services are the parallelism: pools of spinning BLAS threads only take cores from their neighbours.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def require_packages(services: Iterable[str]) -> None:
    needed = {*_RUNTIME_NEEDS, *(package for name in services for package in _NEEDS[name])}
    missing = sorted(package for package in needed if find_spec(package) is None)
    if missing:
        raise Unavailable(
            f"the services need the `server` extra ({', '.join(missing)} missing); "
            'run `pip install ".[server]"` in the sembus checkout'
        )


def can_embed(env: Mapping[str, str]) -> bool:
    return bool(env.get("SEMBUS_EMBEDDING_URL")) or find_spec("sentence_transformers") is not None


def service_command(service: str) -> list[str]:
    # -P keeps files in the user's working folder from shadowing the modules that a service imports.
    return [sys.executable, "-P", "-m", f"sembus_{service}"]


def service_process(
    service: str,
    folder: Path,
    group: ProcessGroup,
    http_port: int,
    env: Mapping[str, str],
    *,
    name: str | None = None,
) -> Process:
    """One replica, with its cache and log under `folder`. `env` is its whole environment."""
    name = name or service
    own = {"SEMBUS_DATA_DIR": str(folder.resolve()), "SEMBUS_SERVICE_PORT": str(http_port)}
    return Process(
        name,
        service_command(service),
        env={**ONE_THREAD, **env, **own},
        log=folder / "logs" / f"{name}.log",
        probe=partial(service_problem, http_port),
        group=group,
    )


def without_connection(env: Mapping[str, str]) -> dict[str, str]:
    """What says how to reach some other server is of no use to the services of a local one."""
    return {name: value for name, value in env.items() if name not in CONNECTION_SETTINGS}


def detached_environment() -> dict[str, str]:
    """This process's environment, less whatever ties it to another bus. The choice of model stays."""
    kept = ("SEMBUS_MODEL", "SEMBUS_COMPANION_MODEL", "SEMBUS_ENGINE", "SEMBUS_EMBEDD")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SEMBUS_") or name.startswith(kept)
    }
