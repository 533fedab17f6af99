"""The script that starts NATS in compose and Kubernetes, run here on loopback."""

import asyncio
import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from sembus import Bus, Forbidden
from sembus._auth.files import load_roster, services_file
from sembus._local.ports import LOOPBACK
from sembus._local.server import find_server
from tests.support.cli import sembus
from tests.support.messages import take
from tests.support.stack import Stack, eventually, free_port, http_get

START = Path(__file__).parents[2] / "deploy" / "nats" / "start.sh"


def secure(stack, **env):
    """Replace the stack's servers, which ask for no password, with the containers' over the same stores."""
    stack.stop("router")
    stack.stop(*stack.servers)
    sembus("auth", "ann", "--data", stack.data_dir)
    routes = {name: f"{LOOPBACK}:{free_port()}" for name in stack.servers}
    for name in stack.servers:
        monitoring = stack.http_url(name).rpartition(":")[2]
        process = stack.processes[name]
        process.command = ["sh", START, "-a", LOOPBACK, "-p", str(stack.ports[name]), "-m", monitoring]
        process.env = env | {
            "PATH": f"{Path(find_server()).parent}:{os.defpath}",
            "TMPDIR": str(stack.data_dir),
            "STORE": str(stack.data_dir / name),
            "AUTH": str(stack.data_dir / "auth"),
        }
        if len(routes) > 1:
            process.env |= {
                "SERVER_NAME": name,
                "ROUTES_AT": routes[name],
                "PEERS": " ".join(routes.values()),
            }
    stack.start(*stack.servers)
    stack.start("router", env={"SEMBUS_AUTH_FILE": str(services_file(stack.data_dir))})


@pytest.mark.parametrize(
    ("servers", "env"),
    [(1, {}), pytest.param(3, {"SEMBUS_SYNC": "1s", "SEMBUS_MAX_STORE": "1GB"}, marks=pytest.mark.slow)],
)
async def test_an_unsecured_store_comes_along_and_a_revoked_password_ends(tmp_path, servers, env):
    settings = {"SEMBUS_EMBEDDER": "none", "SEMBUS_REPLICAS": servers}
    with Stack(tmp_path, ["router"], settings, servers=servers) as stack:
        async with stack.bus("ann") as bus:
            subscription = await bus.subscribe("s", "T")
            await bus.publish("done", type="T")
            await take(subscription, 1)
            await bus.publish("waiting", type="T")

            async def one_waits():
                return [each.pending for each in await bus.subscriptions()] == [1]

            await eventually(one_waits)
        await asyncio.to_thread(secure, stack, **env)

        with pytest.raises(Forbidden):
            await stack.bus("ann").connect()
        ann = partial(Bus, stack.url, "ann", password=load_roster(tmp_path).passwords["ann"])
        async with ann() as bus:
            await bus.publish("new", type="T")
            deliveries = await take(await bus.subscribe("s", "T"), 2)
            assert {each.artifact.payload["text"] for each in deliveries} == {"waiting", "new"}
        config = json.loads(http_get(f"{stack.http_url('nats')}/jsz"))["config"]
        assert config.get("sync_always", False) == (not env)
        assert config["max_storage"] == 2**30 or not env

        async def refused():
            with suppress(Forbidden):
                async with ann():
                    return False
            return True

        await asyncio.to_thread(sembus, "auth", "--revoke", "ann", "--data", tmp_path)
        await eventually(refused, timeout=10, interval=0.1)
