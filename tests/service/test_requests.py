import json

import nats
import pytest
from nats.micro.service import SEMVER_REGEX

from sembus import Bus, Forbidden, NotFound, Unavailable
from sembus_core.nats import StreamReplaced
from sembus_core.protocol.base import Empty, Endpoint, Message
from sembus_core.settings import Settings
from sembus_core.status_client import statuses
from sembus_service.discovery import semantic_version
from tests.support.stack import eventually


class Answer(Message):
    text: str


WHO = Endpoint("embedder", "who", Empty, Answer, "")
TOKENS = f"ann:{'a' * 16},bob:{'b' * 16}"


def answering(text, problems=None):
    async def wire(service):
        async def who(_request, caller):
            if caller == "nobody":
                raise NotFound("no such agent")
            service.settings.require_operator(caller, "ask")
            return Answer(text=text)

        service.require(lambda: (problems or {}).get(text))
        service.handle(WHO, who, when_ready=True)

    return wire


async def test_a_replica_that_is_not_ready_takes_requests_only_while_none_is(services):
    async def answerers():
        return {(await bus._session.call(WHO, Empty())).text for _ in range(30)}

    async def only(*expected):
        return await answerers() == set(expected)

    problems = {"b": "catching up"}
    services.start("embedder", wire=answering("a", problems))
    services.start("embedder-2", wire=answering("b", problems), wait=False)
    await eventually(lambda: services.running["embedder-2"].service.started)
    async with services.bus() as bus:
        assert await answerers() == {"a"}
        found = await statuses(bus._session.connection, every_replica=True)
        assert {each.reason for each in found if each.service == "embedder"} == {None, "catching up"}
        problems["a"] = "broken"
        await eventually(lambda: only("a", "b"))
        del problems["b"]
        await eventually(lambda: only("b"))


async def test_a_request_that_finds_its_stream_replaced_is_told_to_try_again(services):
    async def wire(service):
        async def who(_request, _caller):
            raise StreamReplaced("the log has lost its end")

        service.handle(WHO, who)

    services.start("embedder", wire=wire)
    async with services.bus() as bus:
        with pytest.raises(Unavailable, match="lost its end; try again"):
            await bus._session.call(WHO, Empty())


async def test_discovery_counts_requests_and_errors(services):
    services.start("embedder", wire=answering("a"))
    async with services.bus("nobody") as nobody, services.bus() as bus:
        await bus._session.call(WHO, Empty())
        with pytest.raises(NotFound):
            await nobody._session.call(WHO, Empty())
    async with await nats.connect(services.url) as client:
        stats, info = [
            json.loads((await client.request(f"$SRV.{verb}.sembus-embedder", timeout=30)).data)
            for verb in ("STATS", "INFO")
        ]
    [who] = [each for each in stats["endpoints"] if each["name"] == "who"]
    assert (who["num_requests"], who["num_errors"], who["last_error"]) == (2, 1, "not_found")
    assert f"{services.namespace}.api.embedder.who.*" in [each["subject"] for each in info["endpoints"]]


@pytest.mark.parametrize(
    ("version", "expected"),
    [("0.1.0", "0.1.0"), ("0.2.0rc1", "0.2.0-rc1"), ("1.0.dev3+g1a", "1.0.0-dev3"), ("2026.01", "2026.1.0")],
)
def test_any_python_version_is_told_as_a_semantic_one(version, expected):
    assert semantic_version(version) == expected and SEMVER_REGEX.match(expected)


@pytest.mark.parametrize(
    ("settings", "operators"),
    [
        ({}, {"ann", "bob"}),
        ({"http_tokens": TOKENS.split(",")[0]}, {"ann", "bob"}),
        ({"http_tokens": TOKENS}, set()),
        ({"http_tokens": TOKENS, "operators": "bob"}, {"bob"}),
    ],
)
def test_among_several_tokens_only_those_named_are_operators(settings, operators):
    assert {agent for agent in ("ann", "bob") if Settings(**settings).is_operator(agent)} == operators


async def test_a_service_that_knows_no_tokens_learns_from_the_gateway_who_is_no_operator(
    services, monkeypatch
):
    services.start("embedder", wire=answering("a"))
    async with services.bus("ann") as direct:
        monkeypatch.setenv("SEMBUS_HTTP_TOKENS", TOKENS)
        async with Bus(services.url, "ann", namespace=services.namespace) as gateway:
            with pytest.raises(Forbidden, match="SEMBUS_OPERATORS"):
                await gateway._session.call(WHO, Empty())
        assert (await direct._session.call(WHO, Empty())).text == "a"
