"""Build the image, run compose.yaml, route a message, replace every container, and find the data again.

It uses `docker compose` where an engine runs. Elsewhere it needs root, debootstrap and iproute2.
"""

import asyncio
import ctypes
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from huggingface_hub import try_to_load_from_cache

from deploy.trial.image import TOP, build, run
from deploy.trial.namespaces import Containers
from sembus import Bus

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CLONE_NEWNET = 0x40000000
_TEXT = "Hackers exploited a security hole in the login page"
_TOKEN = secrets.token_hex(16)
_ENV = {"SEMBUS_HTTP_TOKENS": f"trial:{_TOKEN}"}


async def check(url: str, http_url: str, replace_containers: Callable[[], None]) -> None:
    async with Bus(url, agent="trial") as bus:
        subscription = await bus.subscribe("security", "Ticket", semantic_match="security vulnerability")
        await bus.publish_many(["What time is lunch?", _TEXT], type="Ticket")
        [delivery] = await subscription.fetch(10, timeout=60)
        assert delivery.artifact.payload == {"text": _TEXT}
        await delivery.ack()
        waiting = await bus.publish("A vulnerability lets attackers steal passwords", type="Ticket")
        await bus.settle(timeout=60)
        print("routed by meaning", flush=True)

        await asyncio.to_thread(replace_containers)
        await bus.settle(timeout=60)
        assert [each.artifact.id for each in await subscription.fetch(10, timeout=60)] == [waiting.id]
        assert (await bus.search("break-in at the sign-in form")).hits[0].artifact.payload == {"text": _TEXT}
    async with httpx.AsyncClient(base_url=http_url, trust_env=False) as http:
        assert (await http.get("/v1/status")).status_code == 401
        (await http.get("/v1/status", headers={"Authorization": f"Bearer {_TOKEN}"})).raise_for_status()
    print("the waiting delivery and the index outlived the containers", flush=True)


def with_docker() -> None:
    def compose(*arguments: str) -> None:
        run("docker", "compose", "--project-name", "sembus-trial", *arguments, env={**os.environ, **_ENV})

    try:
        compose("up", "--build", "--wait")
        replace = ("up", "--force-recreate", "--wait")
        asyncio.run(check("nats://127.0.0.1:4222", "http://127.0.0.1:8470", lambda: compose(*replace)))
    finally:
        compose("down", "--volumes")


def with_namespaces(work: Path) -> None:
    image = build(work / "image")
    # From here on there is no way out of the machine, so the model is put in its volume beforehand.
    model = Path(str(try_to_load_from_cache(_MODEL, "config.json"))).parents[2]
    _unshare_network()
    containers = Containers(image, work, _ENV | {"HF_HUB_OFFLINE": "1"})
    cache = containers.volume("models", "/cache")
    shutil.copytree(model, cache / "huggingface/hub" / model.name)
    run("chown", "-R", image.user, cache)

    def replace() -> None:
        containers.down()
        containers.up()

    containers.up()
    url, http_url = (
        f"nats://{containers.addresses['nats']}:4222",
        f"http://{containers.addresses['gateway']}:8470",
    )
    asyncio.run(check(url, http_url, replace))
    containers.down()


def _unshare_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "this machine refuses a network namespace")


def main() -> None:
    os.chdir(TOP)
    if "TRIAL_WORK" in os.environ:
        with_namespaces(Path(os.environ["TRIAL_WORK"]))
    elif shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode:
        with_docker()
    elif os.geteuid() or not all(map(shutil.which, ("debootstrap", "ip", "unshare"))):
        raise SystemExit("error: this needs a Docker engine; or else root, debootstrap and iproute2")
    else:
        # Every mount and process ends with these namespaces.
        private = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with TemporaryDirectory(prefix="sembus-trial-") as work:
            command = [*private, sys.executable, "-m", "deploy.trial"]
            sys.exit(subprocess.run(command, env={**os.environ, "TRIAL_WORK": work}).returncode)


if __name__ == "__main__":
    main()
