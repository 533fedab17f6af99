"""sembus attach"""

import os
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    import httpx

    from sembus import Bus, Delivery
    from sembus._attach.calling import Caller

_PassOn = Callable[["Delivery"], Awaitable[None]]

app = typer.Typer()


@app.command()
@asynchronous
async def attach(
    address: Annotated[str, typer.Argument(metavar="URL", help="An A2A agent or its card, or a webhook.")],
    group: Annotated[str | None, typer.Option(help="The group that the A2A agent joins.")] = None,
    name: Annotated[str | None, typer.Option(help="Its subscription. Default: the card's name.")] = None,
    type: Annotated[str | None, typer.Option(help="Default: the group's; for a new one, Message.")] = None,
    webhook: Annotated[
        bool, typer.Option("--webhook", help="Post the deliveries of the subscription --name, which exists.")
    ] = False,
    secret: Annotated[
        str | None, typer.Option(help="What signs a webhook. Default: SEMBUS_WEBHOOK_SECRET, or a new one.")
    ] = None,
    headers: Annotated[
        list[str] | None,
        typer.Option(
            "--header",
            metavar="'NAME: VALUE'",
            help="Sent to the URL's origin alone, as are the lines of SEMBUS_ATTACH_HEADERS.",
        ),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="How many deliveries it passes on at once.")] = 32,
    timeout: Annotated[float, options.duration("--timeout", "A silence so long fails the attempt.")] = 300,
) -> None:
    """Put an A2A agent or a webhook on the bus, and pass deliveries on to it until stopped."""
    if webhook and (group or type or not name):
        raise InvalidInput(
            "--webhook serves a subscription that exists; give --name, and no --group or --type"
        )
    if not webhook and (secret or not group):
        raise InvalidInput(
            "give --group for an A2A agent, or --webhook and --name; --secret is for a webhook"
        )
    if timeout <= 0:
        raise InvalidInput("--timeout must be more than 0")
    if find_spec("a2a") is None or find_spec("standardwebhooks") is None:
        raise Unavailable('this needs the `a2a` extra; run `pip install ".[a2a]"` in the sembus checkout')
    from sembus._attach.calling import Caller, parse_headers, parse_url
    from sembus._attach.serving import serve
    from sembus._attach.timestamps import LenientCaller
    from sembus_core.span_export import configure_spans

    configure_spans("attach")
    url = parse_url(address)
    credentials = parse_headers([*os.environ.get("SEMBUS_ATTACH_HEADERS", "").splitlines(), *(headers or ())])
    caller = Caller(url, credentials) if webhook else LenientCaller(url, credentials)
    async with caller, connect() as bus:
        if group:
            name, pass_on = await _attach_agent(bus, caller, url, group, name, type, timeout)
        else:
            assert name
            pass_on = await _attach_webhook(bus, caller, url, name, secret, timeout)
        await serve(bus, name, pass_on, concurrency, output.remark)


async def _attach_agent(
    bus: "Bus",
    caller: "Caller",
    url: "httpx.URL",
    group: str,
    name: str | None,
    type: str | None,
    timeout: float,
) -> tuple[str, _PassOn]:
    from sembus._attach import member
    from sembus._attach.agent import Agent, client_of

    card = await member.read_card(caller, url)
    client = client_of(card, caller)
    for origin in member.origins_of(card) - {caller.origin}:
        output.remark(f"The card sends calls to {origin}. Credentials go only to {caller.origin}.")
    name = name or member.name_of(card)
    types = await member.declare(bus, card, name, group, type)
    output.say(
        f"Attached {name} to {group}, for {', '.join(types or ['every type'])}. Ctrl-C stops it.",
        {"attached": name, "group": group, "type": types},
    )
    agent = Agent(
        client, card.capabilities.streaming, bus.agent, timeout, lambda: member.read_card(caller, url)
    )
    return name, agent.pass_on


async def _attach_webhook(
    bus: "Bus", caller: "Caller", url: "httpx.URL", name: str, secret: str | None, timeout: float
) -> _PassOn:
    from sembus._attach.webhook import Poster, new_secret, signer_of

    given = secret or os.environ.get("SEMBUS_WEBHOOK_SECRET")
    secret = given or new_secret()
    signer = signer_of(secret)
    await bus.subscription(name)
    if not given:
        output.remark(f"Signing with a new secret. To keep it, set SEMBUS_WEBHOOK_SECRET={secret}")
    output.say(f"Attached {name} to the webhook at {caller.origin}. Ctrl-C stops it.", {"attached": name})
    return Poster(caller, url, signer, timeout).pass_on
