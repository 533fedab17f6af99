"""The manual's agents, on the real frameworks, in conversations with the official A2A clients."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from a2a.types import CancelTaskRequest, GetTaskRequest, TaskState

from tests.support.agents import a2a_client, request, streamed_text
from tests.support.node import needs_node, npm_install, run
from tests.support.stack import SEMBUS, Stack, free_port, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

# An attached agent counts the messages of its own context, and a handler those of the whole thread.
CONVERSATION = {
    "I was charged twice on my card": "billing has 1 messages",
    "yes, the second one": "billing has 2 messages",
    "Where is my parcel? The delivery is late": "shipping has 1 messages",
    "I forgot my password and cannot log in": "accounts has 4 messages",
    "What does an upgrade to the bigger plan cost? Is there a discount?": "sales has 5 messages",
    "I still want a refund of that invoice": "billing has 3 messages",
}
CANCELLED = "Please track my lost parcel, and take your time"


@pytest.fixture(scope="module")
def environment(pytestconfig):
    """The frameworks' own virtual environment, which is kept until what it needs changes."""
    folder = pytestconfig.cache.mkdir("frameworks")
    needs = (HERE / "requirements.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    done = folder / hashlib.sha256(needs).hexdigest()
    if not done.exists():
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
        run(*pip, "install", "--no-compile", "-r", HERE / "requirements.txt", "--editable", ROOT)
        done.touch()
    return folder


@pytest.fixture(scope="module")
def desk(environment, tmp_path_factory):
    """A bus on which the page's files are written, and its commands run."""
    folder = tmp_path_factory.mktemp("frameworks")
    page = (ROOT / "docs" / "frameworks.md").read_text()
    for port in ("9001", "9002"):
        page = page.replace(port, str(free_port()))
    shutil.copy(HERE / "models.py", folder)
    for name, source in re.findall(r'```python title="(.+?)"\n(.*?)```', page, re.DOTALL):
        (folder / name).write_text(source)
    commands = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines()

    with Stack(folder / "bus", ("gateway", "router", "embedder")) as stack, ExitStack() as running:
        env = stack.client_env("local") | {"no_proxy": "*"}
        for number, command in enumerate(commands):
            program, *arguments = shlex.split(command)
            log = folder / f"{number}.log"
            out = running.enter_context(log.open("w"))
            path = SEMBUS if program == "sembus" else environment / "bin" / program
            process = subprocess.Popen([path, *arguments], cwd=folder, env=env, stdout=out, stderr=out)
            running.enter_context(process)
            running.callback(process.kill)
            if program == "uvicorn":
                wait_until(lambda log=log: re.search("running on|Traceback", log.read_text()), timeout=180)
        wait_until(lambda: len(stack.cli("subscriptions", "--json").stdout.splitlines()) == 4, 180, 1)
        yield stack


async def test_the_python_client_holds_a_conversation(desk):
    async with a2a_client(desk, "desk", {}) as client:
        tasks = []
        for text, answer in CONVERSATION.items():
            message = request(text, context_id=tasks[0].context_id if tasks else "")
            events = [event async for event in client.send_message(message)]
            assert streamed_text(events) == answer
            tasks.append(events[0].task)

        stream = client.send_message(request(CANCELLED, context_id=tasks[0].context_id))
        task = (await anext(stream)).task
        assert streamed_text([await anext(stream)]).startswith("shipping")
        await client.cancel_task(CancelTaskRequest(id=task.id))
        assert [each async for each in stream][-1].status_update.status.state == TaskState.TASK_STATE_CANCELED

        desk.kill("gateway")
        desk.start("gateway")
        again = await client.get_task(GetTaskRequest(id=tasks[0].id))
        assert again.artifacts[0].parts[0].text == "billing has 1 messages"


@needs_node(20)
def test_the_javascript_client_holds_a_conversation(desk, tmp_path):
    npm_install(tmp_path, "@a2a-js/sdk@1")
    command = ["node", shutil.copy(HERE / "conversation.mjs", tmp_path), f"{desk.http_url()}/a2a/desk/"]
    env = desk.client_env() | {"TURNS": json.dumps([*CONVERSATION, CANCELLED])}
    *answered, cancelled = json.loads(run(*command, env=env, timeout=120))
    assert [turn["text"] for turn in answered] == list(CONVERSATION.values())
    assert answered[2]["chunks"] > 1 and cancelled["state"] == "TASK_STATE_CANCELED"

    desk.kill("gateway")
    desk.start("gateway")
    assert json.loads(run(*command, answered[0]["id"], env=env)) == "billing has 1 messages"
