"""What `sembus demo` shows. Every figure comes from the running bus."""

import asyncio
import csv
from importlib.resources import files

from sembus import Artifact, Bus, Delivery, Subscription
from sembus._cli import output
from sembus._cli.chain import Chain
from sembus._demo.conversation import converse

_TEAMS = {
    "billing": ["a wrong charge on my card", "I want a refund", "a question about my invoice or fee"],
    "security": ["my account was broken into", "a leaked password or key", "a suspicious login"],
    "shipping": ["where is my parcel", "the delivery came damaged", "change the delivery address"],
    "bugs": ["the app crashes", "a page shows an error", "a button does not work"],
}
_QUERY = "package never arrived"

Ticket = dict[str, str]


async def tour(url: str) -> None:
    lines = files(__package__).joinpath("tickets.csv").read_text(encoding="utf-8").splitlines()
    tickets = list(csv.DictReader(lines[1:]))
    _heading("Two agents have a sentence each to describe them, and a conversation finds the right one")
    await converse(url)
    async with Bus(url, agent="helpdesk") as bus:
        _heading(f"Four teams subscribe with three examples each; {len(tickets)} synthetic tickets arrive")
        teams = [
            await bus.subscribe(name, "Ticket", examples=each, group="desk") for name, each in _TEAMS.items()
        ]
        routed = await _route(bus, teams, tickets)
        _show(tickets, routed)
        await _remember(bus)
        await _vote(url)
        await _correct(bus, teams, tickets, routed)
    output.write("\nTo run a bus of your own: sembus up")


async def _route(bus: Bus, teams: list[Subscription], tickets: list[Ticket]) -> dict[str, Delivery]:
    await bus.publish_many(
        Artifact(type="Ticket", id=each["id"], payload={"text": each["text"]}) for each in tickets
    )
    await bus.settle(timeout=120)
    fetched = await asyncio.gather(*(team.fetch(len(tickets), timeout=0.3) for team in teams))
    routed = {delivery.artifact.id: delivery for deliveries in fetched for delivery in deliveries}
    for ticket in tickets:
        if ticket["team"] and _taker(ticket, routed) == ticket["team"]:  # a team leaves what is not its own
            await routed[ticket["id"]].ack()
    return routed


def _taker(ticket: Ticket, routed: dict[str, Delivery]) -> str:
    return routed[ticket["id"]].subscription if ticket["id"] in routed else ""


def _show(tickets: list[Ticket], routed: dict[str, Delivery]) -> None:
    output.show(
        sorted(tickets, key=lambda ticket: _taker(ticket, routed) or "~"),
        {
            "went to": lambda ticket: _taker(ticket, routed) or "(unmatched)",
            "score": lambda ticket: routed[ticket["id"]].score if ticket["id"] in routed else None,
            "ticket": "text",
            "": lambda ticket: "" if _taker(ticket, routed) == ticket["team"] else f"wrong: {ticket['team']}",
        },
    )


async def _correct(
    bus: Bus, teams: list[Subscription], tickets: list[Ticket], routed: dict[str, Delivery]
) -> None:
    wrong = [ticket for ticket in tickets if ticket["team"] not in ("", _taker(ticket, routed))]
    if not wrong:
        return
    ticket = max(wrong, key=lambda ticket: ticket["id"] in routed)
    id = ticket["id"]
    team = ticket["team"]
    _heading(f'Why did {team} not get "{ticket["text"]}"?')
    output.show(
        await bus.explain(ticket["text"]), {"team": "subscription", "score": "score", "why": "reason"}
    )
    _heading(f"One correction: `sembus assign {team} {id}`")
    await bus.assign(team, id)
    for delivery in await teams[list(_TEAMS).index(team)].fetch(timeout=30):
        output.write(f'{team} gets "{delivery.artifact.payload["text"]}".')
        await delivery.ack()
    verdicts = [await bus.explain(each["text"]) for each in tickets]
    takers = [next((verdict.subscription for verdict in each if verdict.matched), "") for each in verdicts]
    before = sum(_taker(each, routed) == each["team"] for each in tickets)
    after = sum(taker == each["team"] for taker, each in zip(takers, tickets, strict=True))
    output.write(f"It also learns from that. Right: {before} of {len(tickets)} before, {after} after.")
    _heading(f"The bus remembers what it did: `sembus trace {id}`")
    output.show_tree(await Chain(bus).around(await bus.trace(id)))


async def _remember(bus: Bus) -> None:
    _heading(f'Everything can be found again: `sembus search "{_QUERY}"`')
    hits = (await bus.search(_QUERY, top_k=3)).hits
    output.show(hits, {"by meaning": "similarity", "by word": "bm25", "ticket": "passage.text"})
    _heading('A handler gets similar past tickets: `bus.context("you billed me two times")`')
    output.show(await bus.context("you billed me two times", limit=2), {"id": "id", "ticket": "payload.text"})


async def _vote(url: str) -> None:
    _heading("Three teams vote, and two thirds decide")
    votes = {"billing": True, "security": False, "shipping": True}
    async with Bus(url, agent="helpdesk") as chair:
        for voter in votes:
            await chair.consensus.register(voter)
        proposal = await chair.consensus.propose("policy", rationale="refund crushed parcels automatically")
        for voter, approve in votes.items():
            async with Bus(url, agent=voter) as bus:
                await bus.consensus.vote(proposal.id, approve)
        decided = await chair.consensus.wait(proposal.id)
    output.show([decided], {"proposal": "rationale", "votes": "votes", "ratio": "ratio", "status": "status"})


def _heading(text: str) -> None:
    output.write(f"\n== {text}\n")
