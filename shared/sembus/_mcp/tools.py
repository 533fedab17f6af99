"""The tools. Their docstrings are what the agent reads."""

from contextlib import aclosing
from typing import Annotated, Any, Literal

from pydantic import Field

from sembus._mcp import conversing
from sembus._mcp.answers import PAGE, Answer, described, found
from sembus._mcp.server import ADDS, OVERWRITES, READS, BusServer, caller
from sembus_core.protocol.artifacts import ArtifactName
from sembus_core.text import text_of

_Json = dict[str, Any]
_Corrected = Annotated[ArtifactName | None, Field(description="The producer and id of a hit that is wrong")]


def bus_server() -> BusServer:
    server = BusServer()
    for add_tools in (_reading, _writing, conversing.add_tools, _voting):
        add_tools(server)
    return server


def _reading(server: BusServer) -> None:
    @server.offer(READS)
    async def search(
        query: str,
        mode: Literal["hybrid", "semantic", "lexical"] = "hybrid",
        top_k: int = 5,
        type: str | None = None,
        where: _Json | None = None,
        passages: int = 3,
    ) -> Answer:
        """Search all messages, documents and notes. `where` is a MongoDB filter on the payload.

        `score` only orders the hits; `similarity` and `no_match` say whether they are any good. To read on
        from a passage, call `get` with its `start`.
        """
        bus = caller.get()
        return found(await bus.search(query, mode, top_k, type=type, where=where, passages=passages))

    @server.offer(READS)
    async def peek_notes(query: str, agent: str | None = None, top_k: int = 5) -> Answer:
        """Search one agent's notes, by default your own."""
        bus = caller.get()
        return found(await bus.notes.peek(agent or bus.agent, query, top_k=top_k))

    @server.offer(READS)
    async def get(
        id: str,
        producer: str | None = None,
        start: Annotated[int, Field(ge=0)] = 0,
        length: Annotated[int, Field(ge=1_000)] = PAGE,
    ) -> Answer:
        """Read one artifact; `producer` is you unless given. A long text comes `length` characters at a time.

        `cut` gives the full length of each text that came in part; raise `start` to read on.
        """
        bus = caller.get()
        return described(await bus.get(id, producer=producer), start, length)

    @server.offer(READS, "list")
    async def list_artifacts(
        type: str | None = None,
        where: _Json | None = None,
        newest_first: bool = True,
        limit: Annotated[int, Field(ge=1, le=100)] = 20,
        skip: Annotated[int, Field(ge=0)] = 0,
        total: Annotated[bool, Field(description="Count all that pass `where`, which can be slow")] = False,
    ) -> Answer:
        """List artifacts by type and by a MongoDB filter, such as {"@producer": "ci"}.

        `more` says that others may follow; raise `skip` for them.
        """
        bus = caller.get()
        page: list[Answer] = []
        seen = 0
        artifacts: Any = bus.list(type, where, newest_first=newest_first)
        async with aclosing(artifacts):
            async for artifact in artifacts:
                seen += 1
                if seen > skip:
                    page.append(described(artifact))
                if len(page) == limit:
                    break
        if len(page) < limit:
            return {"artifacts": page, "more": False, "total": seen}
        # A count with a filter reads every artifact, and one without reads only the index.
        if where and not total:
            return {"artifacts": page, "more": True}
        count = await bus.count(type, where)
        return {"artifacts": page, "more": count > seen, "total": count}

    @server.offer(READS)
    async def trace(id: str, producer: str | None = None) -> Answer:
        """Say who got a message and why, whether they have finished with it, and what it led to."""
        bus = caller.get()
        traced = await bus.trace(id, producer=producer)
        return traced.model_dump(mode="json", exclude_none=True) | {"artifact": described(traced.artifact)}

    @server.offer(READS)
    async def who_knows(query: str, limit: int = 5) -> Answer:
        """Rank agents by what they have published on a topic."""
        bus = caller.get()
        return {
            "agents": [
                {
                    "agent": expert.agent,
                    "score": expert.score,
                    "shown_by": text_of(expert.artifact.payload, expert.artifact.text_fields).joined[:1000],
                }
                for expert in await bus.cortex.who_knows(query, limit)
            ]
        }


def _writing(server: BusServer) -> None:
    @server.offer(OVERWRITES)
    async def publish(
        type: str, payload: _Json | str, id: str | None = None, tags: list[str] | None = None
    ) -> Answer:
        """Publish a message of a type such as "Ticket". It goes to those who subscribe to its meaning.

        An `id` that you have used before replaces that message.
        """
        bus = caller.get()
        return (await bus.publish(payload, type=type, id=id, tags=tags)).model_dump()

    @server.offer(ADDS)
    async def write_note(
        content: str,
        confidence: float = 0.5,
        breadcrumbs: _Json | None = None,
        private: bool = False,
        supersedes: _Corrected = None,
    ) -> Answer:
        """Write down what you learnt. Breadcrumbs are details such as files and decisions.

        What the note `supersedes`, whoever wrote that, ranks below it from then on.
        """
        bus = caller.get()
        wrong = supersedes and await bus.get(supersedes)
        return (
            await bus.notes.write(content, confidence, breadcrumbs, private, supersedes=wrong)
        ).model_dump()

    @server.offer(OVERWRITES)
    async def update_note(
        id: str,
        content: str,
        confidence: float | None = None,
        breadcrumbs: _Json | None = None,
        private: bool | None = None,
        supersedes: _Corrected = None,
    ) -> Answer:
        """Create or replace your own note with this id, such as "staging-db". What you leave out stays."""
        bus = caller.get()
        wrong = supersedes and await bus.get(supersedes)
        receipt = await bus.notes.update(id, content, confidence, breadcrumbs, private, supersedes=wrong)
        return receipt.model_dump()

    @server.offer(OVERWRITES)
    async def forget(id: str) -> Answer:
        """Erase one of your own messages, documents or notes, for good."""
        bus = caller.get()
        await bus.forget(await bus.get(id))
        return {"forgotten": id}


def _voting(server: BusServer) -> None:
    @server.offer(READS)
    async def open_proposals() -> Answer:
        """List the proposals that can still be voted on."""
        bus = caller.get()
        return {"proposals": [each.model_dump(mode="json") for each in await bus.consensus.list("open", 50)]}

    @server.offer(ADDS)
    async def vote(id: str, approve: bool, reason: str | None = None) -> Answer:
        """Vote on a proposal. A vote cannot be changed."""
        bus = caller.get()
        counted = await bus.consensus.vote(id, approve, reason)
        return {"counted": counted, "status": (await bus.consensus.get(id)).status}
