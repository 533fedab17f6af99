"""Ask a chat model about the tickets that no team took, and teach the bus its answers.

The model is paid only for what the bus does not know yet. Start a bus with `sembus up`, then:

    CHAT_URL=http://localhost:11434/v1 CHAT_MODEL=llama3.2 python examples/ask_a_model.py
    sembus publish tickets.csv --type Ticket --agent desk

Any OpenAI-compatible endpoint will do; CHAT_KEY is its key, if it needs one. The teams are synthetic.
"""

import asyncio
import json
import os

import httpx

from sembus import Bus, NotFound

TEAMS = {
    "billing": ["I was charged twice", "my invoice is wrong", "please refund the fee"],
    "access": ["I cannot log in", "reset my password", "my account is locked"],
    "shipping": ["where is my parcel", "the box came damaged", "delivery is late"],
}


async def ask(chat: httpx.AsyncClient, payload: dict) -> str | None:
    """The team that the model names. Whatever else it says counts as nobody."""
    task = f"Which team takes the user's ticket? Answer with one of: {', '.join(TEAMS)}, none."
    messages = [{"role": "system", "content": task}, {"role": "user", "content": json.dumps(payload)[:8000]}]
    response = await chat.post(
        "chat/completions", json={"model": os.environ["CHAT_MODEL"], "messages": messages}
    )
    answer = response.raise_for_status().json()["choices"][0]["message"]["content"] or ""
    team = answer.strip(" \n.\"'*`").lower()
    return team if team in TEAMS else None


async def handle(bus: Bus, chat: httpx.AsyncClient, ticket) -> None:
    # An answer about an earlier ticket may have settled this one meanwhile.
    verdicts = await bus.explain(ticket)
    known = next(
        (each.subscription for each in verdicts if each.matched and each.subscription in TEAMS), None
    )
    team = known or await ask(chat, ticket.payload)
    if team:
        await bus.assign(team, ticket, teach=not known)
    print(f"{ticket.id}: {team or 'nobody'}, says {'the bus' if known else 'the model'}", flush=True)


async def serve_unmatched(bus: Bus, chat: httpx.AsyncClient, type: str) -> None:
    """An agent sees the entries of what it published itself, and an operator sees all."""
    after = 0
    while True:
        entries = await bus.queue("unmatched", type=type, unresolved=True, after=after)
        for entry in entries:
            try:
                await handle(bus, chat, entry.artifact)
            except NotFound:
                pass  # forgotten meanwhile
            except httpx.HTTPError as error:
                print(f"the chat endpoint failed, and is asked again soon: {error}", flush=True)
                await asyncio.sleep(10)
                break
            after = entry.sequence
        if not entries:
            await asyncio.sleep(0.5)


async def main() -> None:
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("CHAT_KEY")) else {}
    chat = httpx.AsyncClient(base_url=os.environ["CHAT_URL"], headers=headers, timeout=120)
    async with Bus(agent="desk") as bus, chat:
        for name, examples in TEAMS.items():
            await bus.subscribe(name, "Ticket", examples=examples, group="desk")
        await serve_unmatched(bus, chat, "Ticket")


if __name__ == "__main__":
    asyncio.run(main())
