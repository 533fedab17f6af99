import contextlib
import os
import signal
import socket
import subprocess
import sys

import nats
import psutil
import pytest

from sembus import Bus
from sembus._local.model import keep_model, with_kept_model
from sembus._local.server import _room_for
from sembus_core.settings import Settings
from tests.support.cli import sembus
from tests.support.stack import eventually, free_port, http_get


def all_ready(url, routers):
    with contextlib.suppress(AssertionError):
        rows = sembus("status", "--json", url=url).records
        return [row["service"] for row in rows].count("router") == routers and rows


async def test_up_restarts_what_dies_and_stops_all_on_sigterm(up, tmp_path):
    with up(tmp_path, "--embedder", "none", "--routers", 2) as (process, ready):
        assert "<title>sembus" in http_get(ready["http_url"])
        assert "in use by another" in sembus("up", "--data", tmp_path, status=1).err
        client = await nats.connect(ready["url"])
        assert b"sembus-router" in (await client.request("$SRV.PING.sembus-router", timeout=30)).data
        await client.close()
        os.kill(ready["pids"]["router"], signal.SIGKILL)
        async with Bus(ready["url"]) as bus:
            await bus.publish("after the crash", type="T")
            await bus.settle(timeout=60)
        rows = await eventually(lambda: all_ready(ready["url"], 2))
        assert len({row["replica"] for row in rows if row["service"] == "router"}) == 2
        children = psutil.Process(process.pid).children(recursive=True)
    assert process.returncode == 0
    await eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in children))


def test_a_folder_keeps_its_model_until_told_otherwise(tmp_path):
    chosen = {"SEMBUS_EMBEDDING_URL": "http://127.0.0.1:1/v1", "SEMBUS_EMBEDDING_MODEL": "small"}
    keep_model(tmp_path, chosen | {"SEMBUS_EMBEDDING_API_KEY": "secret", "HOME": "/"})
    assert with_kept_model(tmp_path, {}) == chosen
    assert with_kept_model(tmp_path, {"SEMBUS_MODEL": "other"}) == {"SEMBUS_MODEL": "other"}


@pytest.mark.slow
def test_up_starts_a_folder_with_the_model_that_it_had(up, provider, tmp_path):
    with up(tmp_path, SEMBUS_EMBEDDING_URL=provider.url, SEMBUS_EMBEDDING_MODEL="small"):
        pass
    provider.requests.clear()
    with up(tmp_path):
        assert provider.requests[0]["model"] == "small"


def test_a_port_in_use_is_one_line_with_the_remedy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = ("--port", taken.getsockname()[1], "--http-port", free_port(5))
        [line] = sembus("up", "--data", tmp_path, *ports, status=1).err.splitlines()
    assert "in use" in line and "--port" in line


def test_without_passwords_up_refuses_to_listen_beyond_loopback(tmp_path):
    assert "sembus auth" in sembus("up", "--data", tmp_path, "--host", "0.0.0.0", status=1).err


def test_the_stores_limit_leaves_room_above_what_is_stored(tmp_path):
    with (tmp_path / "1.blk").open("wb") as block:
        block.truncate(2**40)  # sparse
    assert _room_for(tmp_path) > 2**40


def test_http_port_is_the_gateways_for_every_command():
    settings = Settings(http_port=9000)
    assert [settings.port_of(name) for name in ("gateway", "router")] == [9000, 9001]
    assert Settings(http_port=9000, service_port=80).port_of("router") == 80


def test_on_windows_the_client_imports_and_up_names_the_platforms():
    program = """if True:
        import sys
        sys.modules.update(fcntl=None, uvloop=None, resource=None)
        from sembus import Bus, SyncBus
        from sembus._cli.root import build, run
        build()
        sys.platform = "win32"
        sys.exit(run(["up"]))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.startswith("error: the services run on Linux and macOS")


def test_the_demo_shows_a_correction_that_helps():
    out = sembus("demo", timeout=280).out
    before, after = (int(word) for word in out.split("Right: ")[1].split()[0:5:4])
    assert after > before >= 20 and "package arrived" in out and "accepted" in out


def test_the_fixture_gives_a_users_test_a_bus(pytester, monkeypatch):
    monkeypatch.setenv("SEMBUS_EMBEDDER", "none")
    pytester.makeconftest('pytest_plugins = ["sembus.testing"]')
    pytester.makepyfile("""
        import asyncio, sembus
        def test_it(sembus_url):
            async def main():
                async with sembus.Bus() as bus:
                    await bus.publish("hello", type="T")
                    return (await bus.search("hello")).hits
            assert len(asyncio.run(main())) == 1
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
