"""Each feature as a user calls it, through each interface. An interface has a method for what it offers.

A method returns how many results it got, so that a call that did less than its row asks is not timed.
"""

import json
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from itertools import islice

import httpx2
import urllib3
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.features.worker import GROUP, QUESTION_TYPE
from sembus import SyncBus
from tests.support.agents import a2a_client, events_of, streamed_text

AGENT = "user"
STORED_TYPE = "Remark"
FETCH = 256  # deliveries at a time
PAGE = 2000  # artifacts at a time, over HTTP
NEWEST = 20
HITS = 5


class Python:
    def __init__(self, bus):
        self.bus = bus

    async def publish(self, type, payload):
        await self.bus.publish(payload, type=type)
        return 1

    async def publish_many(self, type, payloads):
        return len(await self.bus.publish_many(payloads, type=type))

    async def receive(self, name, count):
        subscription, received = await self.bus.subscription(name), 0
        while received < count:
            for delivery in await subscription.fetch(FETCH, 60):
                await delivery.ack()
                received += 1
        await subscription.close()
        return received

    async def ask(self, text):
        return words((await self.bus.ask(text, type=QUESTION_TYPE)).payload["text"])

    async def stream(self, text):
        return words("".join([part.text async for part in self.bus.stream(text, type=QUESTION_TYPE)]))

    async def search(self, query):
        return len((await self.bus.search(query, top_k=HITS)).hits)

    async def list_all(self):
        return len([artifact async for artifact in self.bus.list(STORED_TYPE)])

    async def list_newest(self, where):
        found = 0
        async with aclosing(self.bus.list(STORED_TYPE, where, newest_first=True)) as artifacts:
            while found < NEWEST and await anext(artifacts, None):
                found += 1
        return found

    async def count(self, where):
        return await self.bus.count(STORED_TYPE, where)

    async def trace(self, id):
        return len((await self.bus.trace(id)).deliveries)

    async def ingest(self, documents):
        await self.bus.ingest(documents)
        return len(documents)

    async def forget(self, id):
        await self.bus.forget(id)
        return 1

    async def vote(self, id):
        return await self.bus.consensus.vote(id, True)


class Sync:
    def __init__(self, bus):
        self.bus = bus

    async def publish(self, type, payload):
        self.bus.publish(payload, type=type)
        return 1

    async def publish_many(self, type, payloads):
        return len(self.bus.publish_many(payloads, type=type))

    async def receive(self, name, count):
        subscription, received = self.bus.subscription(name), 0
        while received < count:
            for delivery in subscription.fetch(FETCH, 60):
                delivery.ack()
                received += 1
        subscription.close()
        return received

    async def ask(self, text):
        return words(self.bus.ask(text, type=QUESTION_TYPE).payload["text"])

    async def stream(self, text):
        return words("".join(part.text for part in self.bus.stream(text, type=QUESTION_TYPE)))

    async def search(self, query):
        return len(self.bus.search(query, top_k=HITS).hits)

    async def list_all(self):
        return len(list(self.bus.list(STORED_TYPE)))

    async def list_newest(self, where):
        return len(list(islice(self.bus.list(STORED_TYPE, where, newest_first=True), NEWEST)))

    async def count(self, where):
        return self.bus.count(STORED_TYPE, where)

    async def trace(self, id):
        return len(self.bus.trace(id).deliveries)

    async def ingest(self, documents):
        self.bus.ingest(documents)
        return len(documents)

    async def forget(self, id):
        self.bus.forget(id)
        return 1

    async def vote(self, id):
        return self.bus.consensus.vote(id, True)


class Shell:
    def __init__(self, stack):
        self.stack = stack

    def run(self, *arguments, input=None):
        done = self.stack.cli(*arguments, input=input, agent=AGENT)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def records(self, *arguments, rows=()):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        return self.run(*arguments, "--json", input=lines).splitlines()

    async def publish(self, type, payload):
        return await self.publish_many(type, [payload])

    async def publish_many(self, type, payloads):
        [summary] = self.records("publish", "-", "--type", type, "--format", "jsonl", rows=payloads)
        return json.loads(summary)["published"]

    async def receive(self, name, count):
        return len(self.records("tail", name, "--limit", count))

    async def ask(self, text):
        [answer] = self.records("ask", text, "--type", QUESTION_TYPE)
        return words(json.loads(answer)["payload"]["text"])

    async def stream(self, text):
        return words(self.run("chat", GROUP, input=text + "\n"))

    async def search(self, query):
        return len(self.records("search", "--top-k", HITS, query))

    async def list_all(self):
        return len(self.records("list", "--type", STORED_TYPE))

    async def list_newest(self, where):
        selection = ["--type", STORED_TYPE, "--where", json.dumps(where)]
        return len(self.records("list", *selection, "--newest-first", "--limit", NEWEST))

    async def count(self, where):
        return int(self.run("count", "--type", STORED_TYPE, "--where", json.dumps(where)))

    async def trace(self, id):
        return len(json.loads(self.records("trace", id)[0])["deliveries"])

    async def ingest(self, documents):
        self.records("ingest", "-", "--format", "jsonl", rows=documents)
        return len(documents)

    async def forget(self, id):
        self.run("forget", id)
        return 1

    async def vote(self, id):
        self.run("vote", id, "yes")
        return 1


class Http:
    """A light client, so that the figures are mostly the gateway's."""

    def __init__(self, pool):
        self.pool = pool

    def send(self, path, body):
        response = self.pool.request("POST", f"/v1/{path}", json=body, headers={"Sembus-Agent": AGENT})
        assert response.status == 200, response.data
        return response.data

    def post(self, path, **body):
        return json.loads(self.send(path, body))

    async def publish(self, type, payload):
        self.post("publish", type=type, payload=payload)
        return 1

    async def publish_many(self, type, payloads):
        artifacts = [{"type": type, "payload": payload} for payload in payloads]
        return len(self.post("publish-many", artifacts=artifacts)["receipts"])

    async def receive(self, name, count):
        received = 0
        while received < count:
            deliveries = self.post(f"subscriptions/{name}/fetch", batch=FETCH, timeout=60)["deliveries"]
            self.post(f"subscriptions/{name}/ack", acks=[delivery["ack"] for delivery in deliveries])
            received += len(deliveries)
        return received

    async def ask(self, text):
        return words(self.post("ask", type=QUESTION_TYPE, payload=text)["payload"]["text"])

    async def stream(self, text):
        lines = self.send("stream", {"type": QUESTION_TYPE, "payload": text}).splitlines()
        parts = [json.loads(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:")]
        return words("".join(part["text"] for part in parts))

    async def search(self, query):
        return len(self.post("search", query=query, top_k=HITS)["hits"])

    async def list_all(self):
        found, cursor = 0, None
        while True:
            page = self.post("list", type=STORED_TYPE, limit=PAGE, cursor=cursor)
            found += len(page["artifacts"])
            cursor = page["cursor"]
            if cursor is None:
                return found

    async def list_newest(self, where):
        page = self.post("list", type=STORED_TYPE, where=where, newest_first=True, limit=NEWEST)
        return len(page["artifacts"])

    async def count(self, where):
        return self.post("count", type=STORED_TYPE, where=where)["count"]

    async def trace(self, id):
        return len(self.post("trace", artifact={"producer": AGENT, "id": id})["deliveries"])

    async def ingest(self, documents):
        self.post("ingest", documents=documents)
        return len(documents)

    async def forget(self, id):
        self.post("forget", id=id)
        return 1

    async def vote(self, id):
        return self.post("consensus/vote", id=id, approve=True)["counted"]


class Mcp:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def publish(self, type, payload):
        await self.call("publish", type=type, payload=payload)
        return 1

    async def ask(self, text):
        return words((await self.call("ask", question=text, type=QUESTION_TYPE))["payload"]["text"])

    async def search(self, query):
        return len((await self.call("search", query=query, top_k=HITS))["hits"])

    async def list_newest(self, where):
        return len((await self.call("list", type=STORED_TYPE, where=where, limit=NEWEST))["artifacts"])

    async def count(self, where):
        return (await self.call("list", type=STORED_TYPE, where=where, limit=1, total=True))["total"]

    async def trace(self, id):
        return len((await self.call("trace", id=id))["deliveries"])

    async def forget(self, id):
        await self.call("forget", id=id)
        return 1

    async def vote(self, id):
        return (await self.call("vote", id=id, approve=True))["counted"]


class A2a:
    def __init__(self, waiting, streaming):
        self.waiting = waiting
        self.streaming = streaming

    async def ask(self, text):
        [event] = await events_of(self.waiting, text)
        return words("".join(part.text for part in event.task.artifacts[0].parts))

    async def stream(self, text):
        return words(streamed_text(await events_of(self.streaming, text)))


def words(answer):
    return answer.count("word ")


NAMES = ["Python", "SyncBus", "shell", "HTTP", "MCP", "A2A"]


@asynccontextmanager
async def connected(stack):
    """Every interface, by its name."""
    headers = {"Sembus-Agent": AGENT}
    async with AsyncExitStack() as opened:
        enter = opened.enter_async_context
        bus = await enter(stack.bus(AGENT))
        sync_bus = opened.enter_context(SyncBus(stack.url, AGENT, namespace=stack.namespace))
        http = opened.enter_context(urllib3.connection_from_url(stack.http_url(), retries=False))
        mcp_http = await enter(httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False))
        mcp = await enter(Client(streamable_http_client(f"{stack.http_url()}/mcp", http_client=mcp_http)))
        waiting = await enter(a2a_client(stack, GROUP, headers, streaming=False))
        streaming = await enter(a2a_client(stack, GROUP, headers))
        ways = [Python(bus), Sync(sync_bus), Shell(stack), Http(http), Mcp(mcp), A2a(waiting, streaming)]
        yield dict(zip(NAMES, ways, strict=True))
