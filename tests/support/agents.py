"""Agents for `sembus attach` to call, and the command itself, each stopped at the end of its block."""

import asyncio
import socket
import subprocess
import uuid
from contextlib import asynccontextmanager

import httpx
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    Message,
    Part,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
    TaskStatus,
)
from starlette.applications import Starlette

from tests.support.stack import SEMBUS, eventually

BILLING = ("Refunds, invoices and charges", ["I was charged twice", "I want a refund", "My invoice is wrong"])
SHIPPING = ("Parcels and their delivery", ["Where is my parcel?", "My package is late", "Track my delivery"])


def card(url, name="Billing Agent", topic=BILLING, streaming=True, version="1.0"):
    description, examples = topic
    return AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)],
        capabilities=AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="main", name="main", description=description, tags=["t"], examples=examples)],
    )


class Scripted(AgentExecutor):
    """An agent on the official SDK. `script(text, updater)` does its work."""

    def __init__(self, script):
        self.script = script
        self.messages = []
        self.cancelled = []

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        submitted = TaskStatus(state=TaskState.TASK_STATE_SUBMITTED)
        new = Task(id=context.task_id, context_id=context.context_id, status=submitted)
        await event_queue.enqueue_event(context.current_task or new)
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await self.script(context.get_user_input(), updater)

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    def app(self, own_card):
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), own_card)
        is_old = own_card.supported_interfaces[0].protocol_version == "0.3"
        calls = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=is_old)
        return Starlette(routes=[*create_agent_card_routes(own_card), *calls])


async def say(updater, *chunks):
    for number, chunk in enumerate(chunks):
        await updater.add_artifact([Part(text=chunk)], artifact_id="answer", append=number > 0)
    await updater.complete()


@asynccontextmanager
async def serving(app, port):
    """An ASGI application on a loopback port. Leaving the block cuts its connections."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    await server.startup([socket.create_server(("127.0.0.1", port))])
    try:
        yield
    finally:
        for listener in server.servers:
            listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        for task in server.server_state.tasks:
            task.cancel()
        await asyncio.sleep(0)


@asynccontextmanager
async def attached(stack, agent, *arguments, log, env=None):
    """`sembus attach`, once it has said that it is attached. All that it prints goes to the file `log`."""
    command = [SEMBUS, "attach", *map(str, arguments)]
    env = stack.client_env(agent) | {"no_proxy": "*"} | (env or {})
    with log.open("w") as out, subprocess.Popen(command, env=env, stdout=out, stderr=out) as process:
        try:
            await eventually(lambda: "Attached" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()


@asynccontextmanager
async def a2a_client(stack, group, headers, gateway="gateway", binding="JSONRPC", streaming=True):
    """The official client, on the gateway's agent for a group."""
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(headers=headers, timeout=60, limits=limits, trust_env=False) as http:
        config = ClientConfig(httpx_client=http, streaming=streaming, supported_protocol_bindings=[binding])
        yield await create_client(f"{stack.http_url(gateway)}/a2a/{group}", config)


async def reason_of_death(bus, id):
    [entry] = [each for each in await bus.queue("dead") if each.artifact.id == id]
    return entry.reason


def request(text, *parts, context_id="", task_id="", wait=True):
    message = Message(
        message_id=str(uuid.uuid4()),
        role=Role.ROLE_USER,
        parts=[Part(text=text), *parts],
        context_id=context_id,
        task_id=task_id,
    )
    return SendMessageRequest(message=message, configuration={"return_immediately": not wait})


async def events_of(client, *arguments, **keywords):
    return [event async for event in client.send_message(request(*arguments, **keywords))]


def streamed_text(events):
    text = ""
    for update in (event.artifact_update for event in events if event.HasField("artifact_update")):
        text = (text if update.append else "") + "".join(part.text for part in update.artifact.parts)
    return text
