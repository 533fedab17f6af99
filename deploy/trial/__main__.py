"""Build the image and run compose.yaml as a new user would, with no variable set.

It starts from the volume of an unsecured bus, signs in by following the log, routes a message, replaces
every container, finds the data again, and revokes an agent. It uses `docker compose` where an engine runs.
Elsewhere it needs root, debootstrap and iproute2.
"""

import asyncio
import ctypes
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import stamina
from huggingface_hub import try_to_load_from_cache

from deploy.trial.docker import Compose
from deploy.trial.image import TOP, build, run
from deploy.trial.namespaces import Containers
from sembus import Bus, Forbidden, SembusError

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CLONE_NEWNET = 0x40000000
_TEXT = "Hackers exploited a security hole in the login page"
_SECONDS_TO_TAKE_EFFECT = 10

Deployment = Compose | Containers


async def check(deployment: Deployment) -> None:
    with deployment.running("nats", ["nats-server", "--jetstream", "--store_dir", "/data"]):
        bus = await _connected(Bus(deployment.url, "trial"))
        await bus.publish("from before the passwords", type="Old", id="old")
        await bus.close()
    deployment.up()
    assert not await _gets_in(Bus(deployment.url, "trial"))
    assert _http_status(deployment, "guess").status_code == 401

    advice = re.findall(r"docker compose run --rm auth (.+)", deployment.log("auth"))
    assert _http_status(deployment, _password(deployment, advice[-1].split())).json()["operator"]
    print("the bus is secured, and the log leads into the console", flush=True)

    password = _password(deployment, ["sembus", "auth", "trial", "--env"])
    bus = await _connected(Bus(deployment.url, "trial", password=password))
    await _route_and_replace(bus, deployment)
    await bus.close()

    deployment.run("auth", ["sembus", "auth", "--revoke", "trial"])
    assert _http_status(deployment, password).status_code == 401
    async with asyncio.timeout(_SECONDS_TO_TAKE_EFFECT):
        while await _gets_in(Bus(deployment.url, "trial", password=password)):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    print("a revoked password has ended", flush=True)


async def _route_and_replace(bus: Bus, deployment: Deployment) -> None:
    assert (await bus.get("old")).type == "Old"
    subscription = await bus.subscribe("security", "Ticket", semantic_match="security vulnerability")
    await bus.publish_many(["What time is lunch?", _TEXT], type="Ticket")
    [delivery] = await subscription.fetch(10, timeout=60)
    assert delivery.artifact.payload == {"text": _TEXT}
    await delivery.ack()
    waiting = await bus.publish("A vulnerability lets attackers steal passwords", type="Ticket")
    await bus.settle(timeout=60)
    print("the unsecured volume's data came along, and a message was routed by meaning", flush=True)

    await asyncio.to_thread(deployment.up)
    await bus.settle(timeout=60)
    assert [each.artifact.id for each in await subscription.fetch(10, timeout=60)] == [waiting.id]
    assert (await bus.search("break-in at the sign-in form")).hits[0].artifact.payload == {"text": _TEXT}
    print("the waiting delivery, the index and the password outlived the containers", flush=True)


@stamina.retry(on=SembusError, attempts=None, timeout=_SECONDS_TO_TAKE_EFFECT, wait_max=0.5)
async def _connected(bus: Bus) -> Bus:
    return await bus.connect()


async def _gets_in(bus: Bus) -> bool:
    try:
        async with bus:
            return True
    except Forbidden:
        return False


def _password(deployment: Deployment, command: Sequence[str]) -> str:
    settings = dict(line.split("=", 1) for line in deployment.run("auth", command).split())
    return settings["SEMBUS_PASSWORD"]


def _http_status(deployment: Deployment, token: str) -> httpx.Response:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.get(f"{deployment.http_url}/v1/status", headers=headers, trust_env=False, timeout=30)


def with_docker() -> None:
    compose = Compose()
    try:
        asyncio.run(check(compose))
    finally:
        compose.remove()


def with_namespaces(work: Path) -> None:
    image = build(work / "image")
    # From here on there is no way out of the machine, so the model is put in its volume beforehand.
    model = Path(str(try_to_load_from_cache(_MODEL, "config.json"))).parents[2]
    _unshare_network()
    containers = Containers(image, work, {"HF_HUB_OFFLINE": "1"})
    cache = containers.volume("models", "/cache")
    shutil.copytree(model, cache / "huggingface/hub" / model.name)
    run("chown", "-R", image.user, cache)
    asyncio.run(check(containers))
    containers.down()


def _unshare_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "this machine refuses a network namespace")


def main() -> None:
    os.chdir(TOP)
    for name in [name for name in os.environ if name.startswith("SEMBUS_")]:
        del os.environ[name]
    if "TRIAL_WORK" in os.environ:
        with_namespaces(Path(os.environ["TRIAL_WORK"]))
    elif shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode:
        with_docker()
    elif os.geteuid() or not shutil.which("apt-get"):
        raise SystemExit("error: this needs a Docker engine, or else root on Debian or Ubuntu")
    else:
        if not (shutil.which("debootstrap") and shutil.which("ip")):
            run("sh", "deploy/apt-install.sh", "debootstrap", "iproute2")
        # Every mount and process ends with these namespaces.
        private = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with TemporaryDirectory(prefix="sembus-trial-") as work:
            command = [*private, sys.executable, "-m", "deploy.trial"]
            sys.exit(subprocess.run(command, env={**os.environ, "TRIAL_WORK": work}).returncode)


if __name__ == "__main__":
    main()
