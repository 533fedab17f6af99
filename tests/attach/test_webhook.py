import asyncio
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from sembus import InvalidInput, NoAnswer
from sembus._attach.calling import parse_headers, parse_url, retry_seconds
from sembus._attach.webhook import new_secret, signer_of
from tests.support.agents import attached, reason_of_death, serving
from tests.support.stack import eventually, free_port


async def test_deliveries_are_posted_signed_and_the_body_is_the_answer(stack, bus, kind, tmp_path):
    secret, port, posts = new_secret(), free_port(), []
    responses = {
        "text": [PlainTextResponse("é is text")],
        "json": [JSONResponse({"total": 3})],
        "busy": [
            Response(None, 429, {"Retry-After": "0"}),
            Response(None, 500),
            PlainTextResponse("at last"),
        ],
        "fails": [PlainTextResponse("no such order", 500)] * 2,
        "moved": [RedirectResponse("/elsewhere")] * 2,
        "much": [PlainTextResponse("x" * 2_000_000)] * 2,
        "news": [PlainTextResponse("OK")],
    }

    async def hook(request):
        delivery = Webhook(secret).verify(await request.body(), dict(request.headers))
        posts.append((delivery["artifact"]["id"], request.headers["webhook-id"]))
        if delivery["artifact"]["id"] == "hangs":
            await asyncio.Event().wait()
        return responses[delivery["artifact"]["id"]].pop(0)

    await bus.subscribe("hook", kind, max_attempts=2, backoff=0)
    arguments = [f"http://127.0.0.1:{port}/hook", "--webhook", "--name", "hook", "--timeout", "1s"]
    async with (
        serving(Starlette(routes=[Route("/hook", hook, methods=["POST"])]), port),
        attached(stack, bus.agent, *arguments, log=tmp_path / "log", env={"SEMBUS_WEBHOOK_SECRET": secret}),
    ):
        answers = [await bus.ask("?", type=kind, id=id) for id in ("text", "json", "busy")]
        assert [each.payload for each in answers] == [
            {"text": "é is text"},
            {"total": 3},
            {"text": "at last"},
        ]
        assert len({webhook_id for id, webhook_id in posts if id == "busy"}) == 1

        reasons = {"fails": "500: no such order", "moved": "307", "much": "bytes", "hangs": "answer in 1 s"}
        for id, reason in reasons.items():
            with pytest.raises(NoAnswer):
                await bus.ask("?", type=kind, id=id)
            assert reason in await reason_of_death(bus, id)

        async def is_acknowledged():
            return [each.state for each in (await bus.trace(receipt)).deliveries] == ["acked"]

        receipt = await bus.publish("nobody asks", type=kind, id="news")
        await eventually(is_acknowledged)
        assert (await bus.trace(receipt)).caused == []
    assert secret not in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (signer_of, "hunter2"),
        (signer_of, "a long passphrase, which is not base64"),
        (parse_url, "127.0.0.1:9001"),
        (parse_url, "http://me:hunter2@127.0.0.1/"),
        (parse_headers, ["Bearer hunter2"]),
        (parse_headers, ["A: hunter2\r\nB: c"]),
    ],
)
def test_a_wrong_argument_is_refused_and_never_quoted(parse, text):
    with pytest.raises(InvalidInput) as refused:
        parse(text)
    assert "hunter2" not in str(refused.value)


def test_retry_after_is_seconds_or_a_date():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    assert 90 < retry_seconds(soon) <= 100
    assert [retry_seconds(each) for each in ("30", "", "soon", "1e99")] == [30, 5, 5, 3600]
