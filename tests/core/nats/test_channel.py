import asyncio
import logging

import pytest

from sembus._local.ports import free_port
from sembus._local.processes import ProcessGroup, stop_all, wait_ready
from sembus._local.server import server_process
from sembus_core.nats import Connection
from sembus_core.settings import Settings
from tests.support.stack import eventually


@pytest.fixture
def server(tmp_path):
    """Its address, and a call that starts it anew with a password for the user `ann`."""
    group = ProcessGroup()
    port = free_port()
    started = []

    def restart(password):
        stop_all(started)
        users = f"authorization {{ user: ann, password: {password} }}"
        started[:] = [server_process("nats", tmp_path, group, port, extra=users)]
        started[0].start()
        wait_ready(started, 60)

    yield f"nats://127.0.0.1:{port}", restart
    stop_all(started)
    group.close()


async def test_a_reconnect_that_is_refused_for_its_password_warns_once_for_each_outage(server, caplog):
    def logged(level, words):
        return sum(each.levelno == level and words in each.getMessage() for each in caplog.records)

    caplog.set_level(logging.INFO, "sembus")
    url, restart = server
    restart("right")
    connection = await Connection.connect(Settings(url=url, agent="ann", password="right"))
    for outages in (1, 2):
        caplog.clear()
        await asyncio.to_thread(restart, "other")
        await eventually(lambda: logged(logging.INFO, "Authorization") >= 3)
        assert logged(logging.WARNING, "no longer accepts the credentials") == 1
        await asyncio.to_thread(restart, "right")
        await eventually(lambda: logged(logging.INFO, "reconnected"))
        assert connection.reconnects == outages
    await connection.close()
