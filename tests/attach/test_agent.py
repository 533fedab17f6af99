"""`sembus attach` on agents that are built with the official SDK."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from a2a.server.routes import create_agent_card_routes
from a2a.types import Part
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from sembus import NoAnswer, NoMatch
from tests.support.agents import BILLING, SHIPPING, Scripted, attached, card, reason_of_death, say, serving
from tests.support.cli import sembus
from tests.support.stack import eventually, free_port


async def billing(text, updater):
    if "one of them" in text:
        await updater.requires_input(updater.new_agent_message([Part(text="Which one?")]))
    elif "not mine" in text:
        await updater.reject(updater.new_agent_message([Part(text="ask shipping")]))
    elif "broken" in text:
        await updater.failed(updater.new_agent_message([Part(text="the ledger is offline")]))
    elif "endless" in text:
        await say(updater, *["x" * 300_000] * 4)
    elif "slow" in text:
        await updater.add_artifact([Part(text="One moment")], artifact_id="answer")
        await asyncio.Event().wait()
    else:
        await say(updater, "billing: ", text)


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def attach(stack, bus, kind, port, unique, tmp_path):
    """Attaches the agent at `port` as a member of `bus`'s own, which fails after two attempts."""
    group = unique("desk")

    @asynccontextmanager
    async def attach(*flags, **options):
        arguments = [f"http://127.0.0.1:{port}", "--group", group, "--type", kind, *flags]
        async with attached(stack, bus.agent, *arguments, log=tmp_path / "log", **options):
            await bus.update("billing-agent", max_attempts=2, backoff=0)
            yield group

    return attach


@pytest.mark.parametrize(("version", "streaming"), [("1.0", True), ("1.0", False), ("0.3", True)])
async def test_an_agent_holds_a_conversation(bus, kind, port, attach, version, streaming):
    agent = Scripted(billing)
    own_card = card(f"http://127.0.0.1:{port}/", version=version, streaming=streaming)
    async with serving(agent.app(own_card), port), attach() as group:
        [member] = await bus.subscriptions()
        assert (member.spec.group, member.spec.description, member.spec.examples) == (group, *BILLING)

        parts = [part async for part in bus.stream("I was charged twice", type=kind, thread="t")]
        assert "".join(part.text for part in parts) == "billing: I was charged twice"
        assert len(parts) > 1 or not streaming
        question = await bus.ask("I want a refund of one of them", type=kind, thread="t")
        assert question.hold and question.payload == {"text": "Which one?"}
        answer = await bus.ask({"text": "the second", "order": 17}, type=kind, thread="t")
        assert not answer.hold and answer.payload == {"text": "billing: the second"}
        await bus.ask("I was charged twice", type=kind, thread="another")

        first, asked, continued, other = agent.messages
        assert first.context_id == asked.context_id == continued.context_id != other.context_id
        assert first.task_id != asked.task_id == continued.task_id
        assert continued.parts[1].data.struct_value["order"] == 17

        receipt = await bus.publish("I want a slow refund", type=kind, question=True)
        await anext(bus.follow(receipt))
        await bus.cancel(receipt)
        assert await eventually(lambda: agent.cancelled) == [agent.messages[-1].task_id]


async def test_a_refusal_declines_and_each_failure_leaves_its_reason(bus, kind, port, attach):
    agent = Scripted(billing)
    async with serving(agent.app(card(f"http://127.0.0.1:{port}/")), port), attach("--timeout", "1s"):
        with pytest.raises(NoMatch):
            await bus.ask("this refund is not mine", type=kind)
        reasons = {
            "broken": "the ledger is offline",
            "endless": "more than 1,048,576",
            "slow": "silent for 1 s",
        }
        for word, reason in reasons.items():
            with pytest.raises(NoAnswer):
                await bus.ask(f"I want a {word} refund", type=kind, id=word)
            [delivery] = (await bus.trace(word)).deliveries
            assert (delivery.state, delivery.attempts) == ("dead", 2)
            assert reason in await reason_of_death(bus, word)


async def test_deliveries_wait_while_the_agent_is_down_or_busy(bus, kind, port, attach, tmp_path):
    hanging = Scripted(billing)
    own_card = card(f"http://127.0.0.1:{port}/")
    first_life = serving(hanging.app(own_card), port)
    await first_life.__aenter__()
    async with attach():
        receipt = await bus.publish("I want a slow refund", type=kind, question=True)
        await anext(bus.follow(receipt))
        await first_life.__aexit__(None, None, None)
        await eventually(lambda: "Deliveries wait" in (tmp_path / "log").read_text())

        app = Scripted(lambda text, updater: say(updater, "back again")).app(own_card)
        refusals = [Response(None, 429, {"Retry-After": "0"}), Response(None, 429, {"Retry-After": "0"})]
        refusals.append(Response(None, 503))
        behind_a_proxy = [Response(None, 500)] * 2

        async def busy(scope, receive, send):
            waiting = behind_a_proxy or (scope["method"] == "POST" and refusals)
            await (waiting.pop() if waiting else app)(scope, receive, send)

        async with serving(busy, port):
            last = [part async for part in bus.follow(receipt)][-1]
        # Only the death in mid-stream used an attempt.
        assert (last.answer.payload, last.attempt) == ({"text": "back again"}, 2)


async def test_credentials_go_only_to_the_origin_that_the_user_named(bus, kind, port, attach):
    elsewhere = free_port()
    own_card = card(f"http://127.0.0.1:{elsewhere}/")
    seen = {}

    def watched(app, name):
        async def watch(scope, receive, send):
            seen[name] = {b"authorization", b"x-key"} & dict(scope["headers"]).keys()
            await app(scope, receive, send)

        return watch

    async with (
        serving(watched(Starlette(routes=create_agent_card_routes(own_card)), "named"), port),
        serving(watched(Scripted(billing).app(own_card), "elsewhere"), elsewhere),
        attach("--header", "Authorization: Bearer abc", env={"SEMBUS_ATTACH_HEADERS": "X-Key: def"}),
    ):
        await bus.ask("I was charged twice", type=kind)
    assert seen == {"named": {b"authorization", b"x-key"}, "elsewhere": set()}


async def test_attaching_again_follows_the_card_and_keeps_the_users_options(bus, port, attach):
    for topic in (BILLING, SHIPPING):
        app = Scripted(billing).app(card(f"http://127.0.0.1:{port}/", topic=topic))
        async with serving(app, port), attach():
            if topic is BILLING:
                await bus.update("billing-agent", rate_limit="60/min")
    [member] = await bus.subscriptions()
    assert (member.spec.description, member.spec.examples) == SHIPPING and member.spec.rate_limit


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(None, 404), "there is no card at"),
        (Response(None, 401), "needs credentials"),
        (PlainTextResponse("<html>"), "is no A2A card"),
        (PlainTextResponse('{"name": "a", "skills": 5}'), "is no A2A card"),
        (PlainTextResponse('{"name": "a", "description": "b"}'), "names no URL"),
        (PlainTextResponse('{"name": "a", "url": "ftp://127.0.0.1/"}'), "cannot be called"),
        (PlainTextResponse('{"name": "a", "url": "http://127.0.0.1/"}'), "no description and no examples"),
        (Response(None, 503), "is the agent running?"),
    ],
)
async def test_a_bad_card_is_one_line_and_declares_nothing(stack, bus, port, response, cause):
    async with serving(Starlette(routes=[Route("/.well-known/agent-card.json", response)]), port):
        arguments = ["attach", f"http://127.0.0.1:{port}", "--group", "desk"]
        ran = await asyncio.to_thread(sembus, *arguments, url=stack.url, agent=bus.agent, status=1)
    assert cause in ran.err.splitlines()[-1]
    assert await bus.subscriptions() == []
