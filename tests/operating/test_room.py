"""A store at its own limit, and a full disk."""

import asyncio
import contextlib
import json
import signal
import subprocess
from pathlib import Path

import pytest

from sembus import Bus, StoreFull
from sembus._auth.accounts import secured_accounts
from sembus._auth.roster import Roster
from tests.support.cli import environment, sembus
from tests.support.messages import files_holding, take
from tests.support.stack import SEMBUS, SERVICES, Stack, eventually, free_port


async def publishes(bus, text="x" * 100, **envelope):
    with contextlib.suppress(StoreFull):
        return await bus.publish(text, **{"type": "Small"} | envelope)


async def reason(url, service="router"):
    def status():
        for code in (1, 0):
            with contextlib.suppress(AssertionError):
                return sembus("status", "--json", url=url, status=code).records
        return []

    return next((row["reason"] for row in await asyncio.to_thread(status) if row["service"] == service), None)


async def test_in_a_full_store_forget_and_unsubscribe_work_and_make_room(tmp_path):
    with Stack(tmp_path, ["router"], {"SEMBUS_EMBEDDER": "none"}, max_store=4_000_000) as stack:
        async with stack.bus() as bus:
            await bus.subscribe("old", "Other")
            kept = await bus.subscribe("kept", "Wanted")
            large = []
            while receipt := await publishes(bus, "bulky " * 20_000, type="Large"):
                large.append(receipt)
            while await publishes(bus):
                pass

            async def says_full():
                return "the store is full" in (await reason(stack.url) or "")

            await eventually(says_full)
            await bus.unsubscribe("old")
            assert [each.name for each in await bus.subscriptions()] == ["kept"]
            assert not await publishes(bus, "x" * 2000), "publishers must not take the reserve"
            for receipt in large:
                await bus.forget(receipt)
            await eventually(lambda: publishes(bus, "room again " * 1000, type="Wanted"), interval=0.2)
            assert (await take(kept, 1))[0].artifact.payload["text"].startswith("room again")
            await eventually(lambda: not files_holding(tmp_path / "nats", "bulky"), interval=0.2)


@pytest.fixture
def small_disk(tmp_path):
    """`sembus up` on 48 MB, in a mount namespace of its own. Gives its address, folder and process."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=48m tmpfs {tmp_path}"
    try:
        subprocess.run([*private, mount], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this machine does not let a test mount a small disk")
    ports = f"--port {free_port()} --http-port {free_port(len(SERVICES))}"
    command = f"{mount} && exec {SEMBUS} up --json --embedder none --data {tmp_path} {ports}"
    with subprocess.Popen([*private, command], stdout=subprocess.PIPE, env=environment()) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            yield url, Path(f"/proc/{process.pid}/root{tmp_path}"), process
        finally:
            process.terminate()


def fill(folder):
    with pytest.raises(OSError, match="No space"), (folder / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1024 * 1024))


async def test_a_disk_that_was_full_for_a_moment_does_not_leave_the_server_silent(small_disk):
    url, folder, supervisor = small_disk
    async with Bus(url) as bus:
        await bus.publish("before", type="Small")
        supervisor.send_signal(signal.SIGSTOP)
        try:
            fill(folder)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(bus.publish("x" * 100_000, type="Large"), 1)
            (folder / "filler").unlink()
        finally:
            supervisor.send_signal(signal.SIGCONT)
        await eventually(lambda: publishes(bus, "after"))


async def test_a_full_disk_is_refused_by_name_and_the_bus_recovers_by_itself(small_disk):
    url, folder, _ = small_disk
    async with Bus(url) as bus:
        subscription = await bus.subscribe("s", "Small")
        await bus.publish("before", type="Small")
        fill(folder)
        with pytest.raises(StoreFull, match="disk"):
            await bus.publish("x" * 100_000, type="Large")

        async def says_full():
            return "no space is left on the disk" in (await reason(url) or "")

        await eventually(says_full)
        (folder / "filler").unlink()
        await eventually(lambda: publishes(bus, "after"))
        await bus.settle(timeout=60)
        received = {delivery.artifact.payload["text"] for delivery in await take(subscription, 2)}
        assert received == {"before", "after"}


async def test_an_agent_with_a_password_can_forget_in_a_full_store(tmp_path):
    roster = Roster("sembus").changed(["ann"], [], [])
    env = {"SEMBUS_EMBEDDER": "none", **roster.services_settings()}
    with Stack(
        tmp_path, ["router"], env, server_config=secured_accounts(roster), max_store=2_000_000
    ) as stack:
        async with stack.bus("ann", password=roster.passwords["ann"]) as bus:
            large = await bus.publish("x" * 600_000, type="Large")
            for size in (50_000, 1):
                while await publishes(bus, "x" * size):
                    pass
            await bus.forget(large)
            await eventually(lambda: publishes(bus, "x" * 100_000), interval=0.2)
