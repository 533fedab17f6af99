from mcp import Client, StdioServerParameters

from tests.support.stack import SEMBUS


async def test_a_coding_agent_uses_every_tool(stack, bus, kind):
    server = StdioServerParameters(command=SEMBUS, args=["mcp"], env=stack.client_env(bus.agent))
    await bus.consensus.register(bus.agent)
    proposal = await bus.consensus.propose("merge", rationale=kind)
    await bus.consensus.remove(bus.agent)
    async with Client(server) as client:
        unused = {tool.name for tool in (await client.list_tools()).tools}

        async def call(name, **arguments):
            unused.discard(name)
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        await call("publish", type=kind, payload="the zebra enclosure needs a new gate")
        await call("write_note", content="flaky test is a race", breadcrumbs={"files": ["a.py"]})
        await bus.settle()
        assert "zebra" in (await call("search", query="zebra", type=kind))["hits"][0]["text"]
        assert "race" in (await call("peek_notes", query="flaky"))["hits"][0]["text"]
        assert (await call("who_knows", query="zebra enclosure"))["agents"][0]["agent"] == bus.agent
        assert proposal.id in [each["id"] for each in (await call("open_proposals"))["proposals"]]
        assert (await call("vote", id=proposal.id, approve=True))["counted"]
        refused = await client.call_tool("search", {"query": " "})
        assert refused.is_error and "invalid_input" in refused.content[0].text and not unused
