"""A team that sees an incident by its meaning, looks up similar past ones, and votes on the fix.

Start a bus with `sembus up`, then run this file. The incidents are synthetic.
"""

import asyncio

from pydantic import BaseModel

from sembus import Bus


class Incident(BaseModel):
    summary: str


class Postmortem(BaseModel):
    summary: str
    fix: str


PAST = [
    Postmortem(summary="The database ran out of connections", fix="raise the connection pool limit"),
    Postmortem(summary="The TLS certificate expired overnight", fix="renew the certificate"),
    Postmortem(summary="The log disk filled up", fix="rotate the logs"),
]


def investigate(bus: Bus) -> None:
    @bus.consumes(Incident, semantic_match="database outage")
    async def database(incident: Incident) -> None:
        for past in await bus.context(incident.summary, limit=1, type=Postmortem):
            print(f"{bus.agent}: this looks like {past.payload['summary']!r}")
            await bus.consensus.propose("fix", rationale=past.payload["fix"], level="qualified_majority")


def review(bus: Bus, *, objects_to: str) -> None:
    @bus.consumes("Proposal")
    async def reviewer(proposal: dict) -> None:
        approve = await bus.similarity(proposal["rationale"], objects_to) < 0.5
        print(f"{bus.agent}: votes {'yes' if approve else 'no'}")
        await bus.consensus.vote(proposal["id"], approve)


async def main() -> None:
    async with Bus(agent="oncall") as oncall, Bus(agent="sre") as sre, Bus(agent="security") as security:
        investigate(oncall)
        review(sre, objects_to="restart everything")
        review(security, objects_to="turn off authentication")
        for voter in (sre, security):
            await oncall.consensus.register(voter.agent)
        decisions = await oncall.subscribe("decisions", "Decision")

        # Publishing first declares a bus's handlers, so nobody misses what follows.
        for bus, postmortem in zip((oncall, sre, security), PAST, strict=True):
            await bus.publish(postmortem, id="postmortem", text_fields=["summary"])
        await sre.publish(Incident(summary="Checkout fails: the database refuses new connections"))

        team = asyncio.gather(oncall.run(), sre.run(), security.run())
        async for delivery in decisions:
            print("{status}: {rationale}".format(**delivery.artifact.payload))
            await delivery.ack()
            break
    await team


if __name__ == "__main__":
    asyncio.run(main())
