import asyncio

import httpx2
import pytest
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.support.stack import SEMBUS


def over_stdio(stack, agent):
    return stdio_client(StdioServerParameters(command=SEMBUS, args=["mcp"], env=stack.client_env(agent)))


def over_http(stack, agent):
    http = httpx2.AsyncClient(headers={"Sembus-Agent": agent}, timeout=60, trust_env=False)
    return streamable_http_client(f"{stack.http_url()}/mcp", http_client=http)


@pytest.mark.parametrize("transport", [over_stdio, over_http])
async def test_a_coding_agent_uses_every_tool(stack, bus, kind, transport):
    await bus.consensus.register(bus.agent)
    proposal = await bus.consensus.propose("merge", rationale=kind)
    await bus.consensus.remove(bus.agent)
    async with Client(transport(stack, bus.agent)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        unused = set(tools)

        async def call(name, **arguments):
            unused.discard(name)
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        async def refusal(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error
            return result.content[0].text

        await call("publish", type=kind, payload="the zebra enclosure needs a new gate")
        await call("write_note", content="flaky test is a race", breadcrumbs={"files": ["a.py"]})
        await bus.settle()
        assert "zebra" in (await call("search", query="zebra", type=kind))["hits"][0]["text"]
        assert "race" in (await call("peek_notes", query="flaky"))["hits"][0]["text"]
        experts = (await call("who_knows", query="zebra enclosure"))["agents"]
        assert bus.agent in [each["agent"] for each in experts]
        assert proposal.id in [each["id"] for each in (await call("open_proposals"))["proposals"]]
        assert (await call("vote", id=proposal.id, approve=True, reason="it works"))["counted"]
        assert (await refusal("search", query=" ")).startswith("invalid_input: ")
        assert (await refusal("list", limit=0)).startswith("invalid_input: limit")
        assert (await refusal("serach")).startswith("invalid_input: unknown tool")

        assert "unknown argument 'filter'" in await refusal("search", query="zebra", filter={"a": 1})
        assert not any(tool.input_schema["additionalProperties"] for tool in tools.values())
        destructive = {name for name, tool in tools.items() if tool.annotations.destructive_hint is not False}
        assert (
            destructive == {"publish", "update_note", "forget"} and tools["search"].annotations.read_only_hint
        )
        for text in ("[1, 2]", '{"a": 1}', "null"):
            await call("publish", type=kind, payload=text, id="null")
            assert (await call("get", id="null"))["payload"] == {"text": text}

        await call("publish", type=kind, payload={"title": "Invoice for hay", "total": 250}, id="invoice")
        await bus.settle()
        found = await call("search", query="hay invoice", type=kind)
        assert found["hits"][0]["payload"]["total"] == 250 and found["hits"][0]["similarity"] > 0.5
        assert not found["no_match"] and (await call("search", query="parental leave", type=kind))["no_match"]
        listed = await call("list", type=kind, limit=1, skip=1)
        assert ([each["id"] for each in listed["artifacts"]], listed["total"]) == (["null"], 3)
        filtered = {"type": kind, "where": {"@producer": bus.agent}}
        assert "total" not in await call("list", **filtered, limit=1)
        assert (await call("list", **filtered, limit=1, total=True))["total"] == 3
        assert (await call("list", **filtered))["total"] == 3
        assert (await call("trace", id="invoice"))["artifact"]["id"] == "invoice"

        text = (
            "# Zoo\n\n## Keys\n\n"
            + "Keys hang by the door. " * 20
            + "\n\n## Okapi\n\nThe okapi eats at six.\n"
        )
        await bus.ingest([{"id": "zoo", "title": "Zoo", "kind": "markdown", "text": text}])
        mine = {"@producer": bus.agent}
        cited = (await call("search", query="okapi", where=mine))["hits"][0]["passages"][0]
        assert (cited["heading"], cited["lines"]) == ("Zoo > Okapi", [7, 9])
        assert (await call("get", id="zoo", start=cited["start"]))["payload"]["text"].startswith("## Okapi")

        await call(
            "update_note", id="hay", content="It was 300", supersedes={"producer": bus.agent, "id": "invoice"}
        )
        hits = (await call("search", query="hay invoice", where=mine))["hits"]
        assert [(hit["id"], "superseded_by" in hit) for hit in hits[:2]] == [
            ("hay", False),
            ("invoice", True),
        ]
        await call("forget", id="hay")
        assert (await refusal("forget", id="hay")).startswith("not_found: ")

        question = f"{kind}Question"
        assert "no_match" in await refusal("ask", question="Who feeds the okapi?", type=question)
        await bus.subscribe("keeper", question)
        asking = asyncio.create_task(call("ask", question="Who feeds the okapi?", type=question))
        [asked] = (await call("inbox", wait=30))["questions"]
        await call("reply", delivery=asked["delivery"], answer="I do")
        assert (await asking)["payload"] == {"text": "I do"} and not unused


async def test_one_client_answers_anothers_question(stack, bus, unique):
    async with Client(over_http(stack, bus.agent)) as expert, Client(over_http(stack, unique())) as asker:
        assert "give `topic`" in (await expert.call_tool("inbox", {})).content[0].text
        await expert.call_tool("inbox", {"topic": "Knows how the okapi is fed and kept"})

        async def exchange(question, **reply):
            asking = asyncio.create_task(asker.call_tool("ask", {"question": question, "thread": "zoo"}))
            [asked] = (await expert.call_tool("inbox", {"wait": 30})).structured_content["questions"]
            assert (await expert.call_tool("inbox", {})).structured_content == {"questions": []}
            await expert.call_tool("reply", {"delivery": asked["delivery"], **reply})
            return asked, await asking

        asked, answer = await exchange("When is the okapi fed?", answer="[6]")
        assert asked["payload"] == {"text": "When is the okapi fed?"}
        assert answer.structured_content["payload"] == {"text": "[6]"}
        asked, answer = await exchange("Who feeds the okapi?", answer="ask the keeper", decline=True)
        assert len(asked["earlier"]) == 2 and answer.content[0].text.startswith("no_match: ")
    await bus.unsubscribe("inbox")


async def test_over_http_each_call_is_its_own_callers(stack, unique):
    async def writer_of_a_note(agent):
        async with Client(over_http(stack, agent)) as client:
            written = await client.call_tool("write_note", {"content": "mine", "private": True})
            return written.structured_content["producer"]

    agents = [unique("coder") for _ in range(4)]
    assert await asyncio.gather(*map(writer_of_a_note, agents)) == agents
