"""Groups as A2A agents, through the official client."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx
import pytest
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Part,
    Role,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import (
    InvalidParamsError,
    PushNotificationNotSupportedError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from google.protobuf.json_format import ParseDict

import sembus
from sembus import Delivery, NotFound
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_gateway.a2a.turns import joined
from tests.support.agents import BILLING, SHIPPING, a2a_client, events_of, request, streamed_text
from tests.support.stack import eventually

COMPLETED = TaskState.TASK_STATE_COMPLETED
CANCELED = TaskState.TASK_STATE_CANCELED
INPUT_REQUIRED = TaskState.TASK_STATE_INPUT_REQUIRED
WORKING = TaskState.TASK_STATE_WORKING

SLOW = "I want a refund, and I can wait"
UNCLEAR = "I want a refund of one of them"


@asynccontextmanager
async def desk_on(bus, group, kind):
    desk = SimpleNamespace(name=group, got=[], go_on=asyncio.Event(), stopped=asyncio.Event())

    @bus.consumes(kind, group=group, description=BILLING[0], examples=BILLING[1], max_attempts=2, backoff=0)
    async def billing(message: dict, delivery: Delivery):
        desk.got.append(delivery.artifact)
        if message["text"] == UNCLEAR:
            await delivery.reply("Which one?", hold=True)
            return
        yield "billing: "
        if message["text"] == SLOW:
            try:
                await desk.go_on.wait()
            finally:
                desk.stopped.set()
        if "broken" in message["text"] or ("shaky" in message["text"] and delivery.attempt == 1):
            raise RuntimeError("the ledger is offline")
        yield message["text"]

    @bus.consumes(kind, group=group, description=SHIPPING[0], examples=SHIPPING[1])
    async def shipping(message: dict):
        return message | {"text": "shipping"}

    await bus.publish("declares the handlers", type=f"{kind}Start")
    running = asyncio.create_task(bus.run())
    try:
        yield desk
    finally:
        running.cancel()


@pytest.fixture
async def desk(bus, kind, unique):
    async with desk_on(bus, unique("desk"), kind) as desk:
        yield desk


@pytest.fixture
def client_of(stack, desk, unique):
    caller = unique("caller")
    return lambda agent=caller, **options: a2a_client(stack, desk.name, {"Sembus-Agent": agent}, **options)


async def send(client, *arguments, **keywords):
    [event] = await events_of(client, *arguments, **keywords)
    return event.task


async def test_the_card_has_the_members_as_skills(stack, desk, bus):
    async with httpx.AsyncClient(base_url=stack.http_url(), trust_env=False) as http:
        path = f"/a2a/{desk.name}/.well-known/agent-card.json"
        response = await http.get(path, headers={"Sembus-Agent": bus.agent, "X-Forwarded-Proto": "https"})
        card = response.json()
        skills = {skill["name"]: (skill["description"], skill["examples"]) for skill in card["skills"]}
        assert skills == {"billing": BILLING, "shipping": SHIPPING}
        assert card["supportedInterfaces"][0]["url"].startswith("https://") and response.headers["etag"]
        assert (await http.get("/a2a/nobody/.well-known/agent-card.json")).status_code == 404
        assert (await http.get(path, headers={"Origin": "http://other.example"})).status_code == 403


async def test_each_binding_has_its_own_form_of_errors(stack):
    async with httpx.AsyncClient(base_url=f"{stack.http_url()}/a2a", trust_env=False) as http:
        listed = await http.get("/desk/tasks", params={"A2A-Version": "1.0.1"})
        assert (listed.json()["nextPageToken"], listed.headers["content-type"]) == ("", "application/json")
        call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "none"}}
        for version, code in (("1.0", -32001), ("1.1", -32009), ("", -32009)):
            response = await http.post("/desk", json=call, headers={"A2A-Version": version})
            assert response.json()["error"]["code"] == code
        call = call | {"method": "ListTasks", "params": {"status": "done"}}
        assert (await http.post("/desk?A2A-Version=1.0", json=call)).json()["error"]["code"] == -32602
        assert (await http.get("/desk/tasks?A2A-Version=1.0&status=done")).status_code == 400
        plain = {"content": "{}", "headers": {"Content-Type": "text/plain"}}
        assert (await http.post("/desk/", **plain)).json()["error"]["code"] == -32005
        assert (await http.post("/desk/message:send", **plain)).json()["error"]["code"] == 415


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_context_is_a_streamed_thread_that_can_change_its_topic(client_of, binding):
    async with client_of(binding=binding) as client:
        events = await events_of(client, "I was charged twice")
        task = events[0].task
        assert streamed_text(events) == "billing: I was charged twice"
        assert events[-2].artifact_update.last_chunk and events[-1].status_update.status.state == COMPLETED
        follow_up = await events_of(client, "yes, the second one", context_id=task.context_id)
        assert streamed_text(follow_up) == "billing: yes, the second one"
        moved = await events_of(client, "Where is my parcel?", context_id=task.context_id)
        assert streamed_text(moved) == "shipping"

        stored = await client.get_task(GetTaskRequest(id=task.id))
        assert stored.status == events[-1].status_update.status and stored.history == task.history
        assert [(each.name, each.parts[0].text) for each in stored.artifacts] == [
            ("billing", "billing: I was charged twice")
        ]
        assert not (await client.get_task(GetTaskRequest(id=task.id, history_length=0))).history


async def test_a_second_attempt_replaces_the_streamed_artifact(client_of):
    async with client_of() as client:
        assert streamed_text(await events_of(client, "a shaky refund")) == "billing: a shaky refund"


async def test_data_and_files_arrive_as_they_came(client_of):
    data = ParseDict({"data": {"order": 17}, "mediaType": "application/json"}, Part())
    file = Part(raw=b"\x00\xff" * 2000, filename="label.bin", media_type="application/octet-stream")
    link = Part(url="http://files.example/label.pdf")
    async with client_of(streaming=False) as client:
        task = await send(client, "Where is my parcel?", data, file, link)
        assert list(task.artifacts[0].parts) == [Part(text="shipping"), data, file, link]
        with pytest.raises(InvalidParamsError, match="too_large"):
            await send(client, "Where is my parcel?", Part(raw=bytes(1024 * 1024)))


async def test_a_held_thread_is_a_task_that_needs_input(client_of):
    async with client_of(streaming=False) as client, client_of() as watcher:
        task = await send(client, UNCLEAR)
        assert (task.status.state, task.status.message.parts[0].text) == (INPUT_REQUIRED, "Which one?")
        updates = watcher.subscribe(SubscribeToTaskRequest(id=task.id))
        assert (await anext(updates)).task == task
        with pytest.raises(InvalidParamsError, match="another context"):
            await send(client, "this", task_id=task.id, context_id="other")

        done = await send(client, "the one for my parcel", task_id=task.id)
        assert (done.id, done.context_id, done.status.state) == (task.id, task.context_id, COMPLETED)
        assert [each.role for each in done.history] == [Role.ROLE_USER, Role.ROLE_AGENT, Role.ROLE_USER]
        assert streamed_text([each async for each in updates]) == "billing: the one for my parcel"
        assert await client.get_task(GetTaskRequest(id=task.id)) == done
        with pytest.raises(UnsupportedOperationError):
            await send(client, "and more", task_id=task.id)
        with pytest.raises(UnsupportedOperationError):
            await anext(watcher.subscribe(SubscribeToTaskRequest(id=task.id)))
        with pytest.raises(TaskNotFoundError):
            await client.get_task(GetTaskRequest(id=f"{task.id}.2"))


async def test_cancelling_stops_the_handler_and_ends_the_streams(client_of, desk):
    async with client_of() as client:
        stream = client.send_message(request(SLOW))
        task = (await anext(stream)).task
        await eventually(lambda: desk.got)
        assert (await client.cancel_task(CancelTaskRequest(id=task.id))).status.state == CANCELED
        await desk.stopped.wait()
        assert [each async for each in stream][-1].status_update.status.state == CANCELED
        with pytest.raises(TaskNotCancelableError):
            await client.cancel_task(CancelTaskRequest(id=task.id))

        fresh = (await anext(client.send_message(request(SLOW)))).task  # it may not be routed yet
        assert (await client.cancel_task(CancelTaskRequest(id=fresh.id))).status.state == CANCELED

        waiting = (await events_of(client, UNCLEAR))[0].task
        await client.cancel_task(CancelTaskRequest(id=waiting.id))
        assert (await client.get_task(GetTaskRequest(id=waiting.id))).status.state == CANCELED


async def test_a_task_that_nobody_takes_or_finishes_says_why(client_of):
    async with client_of(streaming=False) as client:
        rejected = await send(client, "What is the capital of Mongolia?")
        assert rejected.status.state == TaskState.TASK_STATE_REJECTED
        failed = await send(client, "a refund for my broken invoice")
        assert failed.status.state == TaskState.TASK_STATE_FAILED
        assert "billing" in failed.status.message.parts[0].text
        pushed = request("I want a refund")
        pushed.configuration.task_push_notification_config.url = "http://hooks.example/"
        with pytest.raises(PushNotificationNotSupportedError):
            await anext(client.send_message(pushed))


async def test_tasks_are_listed_by_their_last_change(client_of):
    async with client_of(streaming=False) as client:
        first = await send(client, UNCLEAR)
        second = await send(client, "Where is my parcel?")
        third = await send(client, SLOW, wait=False, context_id="mine")
        await client.cancel_task(CancelTaskRequest(id=first.id))

        async def listed(**selection):
            page = await client.list_tasks(ListTasksRequest(**selection))
            return [task.id for task in page.tasks], page

        ids, page = await listed(page_size=2)
        assert (ids, page.total_size) == ([first.id, third.id], 3)
        ids, page = await listed(page_size=2, page_token=page.next_page_token)
        assert (ids, page.next_page_token) == ([second.id], "") and not page.tasks[0].artifacts
        assert (await listed(status=COMPLETED, include_artifacts=True))[1].tasks[0] == second
        assert (await listed(context_id="mine"))[0] == [third.id]
        assert (await listed(status_timestamp_after=third.status.timestamp))[0][:2] == [first.id, third.id]
        for wrong in ({"page_size": 0}, {"page_token": "nonsense"}, {"history_length": -1}):
            with pytest.raises(InvalidParamsError):
                await listed(**wrong)


async def test_a_message_reaches_no_other_group_of_its_type(client_of, bus, kind, unique):
    other = await bus.subscribe("other", kind, group=unique("sales"), examples=BILLING[1])
    async with client_of(streaming=False) as client:
        assert (await send(client, "I was charged twice")).status.state == COMPLETED
    assert await other.fetch(timeout=0) == []


async def test_one_caller_never_reaches_anothers_task_or_context(client_of, desk, unique):
    async with client_of(streaming=False) as owner, client_of(unique("other")) as other:
        task = await send(owner, UNCLEAR)
        for call in (
            other.get_task(GetTaskRequest(id=task.id)),
            other.cancel_task(CancelTaskRequest(id=task.id)),
            anext(other.subscribe(SubscribeToTaskRequest(id=task.id))),
            events_of(other, "this one", task_id=task.id),
        ):
            with pytest.raises(TaskNotFoundError):
                await call
        assert not (await other.list_tasks(ListTasksRequest(context_id=task.context_id))).tasks
        # The owner's thread is held by billing, and the other caller's of the same name is new.
        events = await events_of(other, "Where is my parcel?", context_id=task.context_id)
        assert streamed_text(events) == "shipping"
        assert (await owner.get_task(GetTaskRequest(id=task.id))).status.state == INPUT_REQUIRED


async def test_with_tokens_a_task_is_private_and_outlives_its_gateway(stack, desk, unique):
    caller, token = unique("caller"), unique("a-long-enough-token")
    gateway = await asyncio.to_thread(
        stack.add_replica, "gateway", env={"SEMBUS_HTTP_TOKENS": f"{caller}:{token}"}
    )
    try:
        async with httpx.AsyncClient(base_url=stack.http_url(gateway), trust_env=False) as http:
            for path in (f"/a2a/{desk.name}/.well-known/agent-card.json", "/mcp"):
                assert (await http.get(path)).status_code == 401
        headers = {"Authorization": f"Bearer {token}"}
        async with a2a_client(stack, desk.name, headers, gateway, streaming=False) as client:
            task = await send(client, SLOW, wait=False)
    finally:
        stack.kill(gateway)

    async with a2a_client(stack, desk.name, {"Sembus-Agent": caller}) as client:
        updates = client.subscribe(SubscribeToTaskRequest(id=task.id))
        assert (await anext(updates)).task.status.state == WORKING
        desk.go_on.set()
        assert streamed_text([each async for each in updates]) == f"billing: {SLOW}"
    async with stack.bus(unique("stranger")) as stranger:
        with pytest.raises(NotFound):
            await stranger.get(task.id, producer=caller)
        assert await stranger.count(where={"@correlation_id": task.id}) == 0


def test_parts_that_are_ready_together_are_one_chunk_unless_their_attempt_differs():
    answer = StoredArtifact(
        type="Answer", payload="cde", producer="a", id="1", revision=1, created_at="2026-01-01T00:00Z"
    )
    sent = [("a", 1, None), ("b", 1, None), ("c", 2, None), ("d", 2, None), ("e", 2, answer)]
    parts = [sembus.Part(text=text, subscription="s", attempt=n, answer=last) for text, n, last in sent]
    chunks = [(each.text, each.attempt, each.answer) for each in joined(parts)]
    assert chunks == [("ab", 1, None), ("cd", 2, None), ("e", 2, answer)]
