import json
import subprocess
import sys
from pathlib import Path

import httpx
import nats
import pytest

from sembus_gateway import asyncapi
from tests.support.stack import Stack, wait_until

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
ROOT = Path(__file__).parents[2]


def test_subscribe_publish_fetch_and_acknowledge(http, kind):
    http.post(
        "/subscriptions", json={"name": "s", "type": kind, "semantic_match": "refund"}
    ).raise_for_status()
    http.post("/publish", json={"type": kind, "payload": "refund me"}, headers={"traceparent": TRACE})
    [delivery] = http.post("/subscriptions/s/fetch", json={"timeout": 30}).json()["deliveries"]
    assert delivery["artifact"]["traceparent"] == TRACE and delivery["score"] > 0.4

    def pending():
        return http.get("/subscriptions").json()["subscriptions"][0]["pending"]

    assert (
        pending() == 1 and http.post("/subscriptions/s/fetch", json={"timeout": 0}).json()["deliveries"] == []
    )
    http.post("/subscriptions/s/ack", json={"acks": [delivery["ack"]]})
    wait_until(lambda: pending() == 0)
    assert [http.delete("/subscriptions/s").status_code for _ in range(2)] == [200, 404]


def test_many_are_published_in_order_or_none_is(http, kind):
    artifacts = [{"type": kind, "payload": {"number": number}} for number in range(300)]
    forged = [*artifacts, {"type": kind, "payload": "hello", "producer": "somebody-else"}]
    assert http.post("/publish-many", json={"artifacts": forged}).status_code == 403
    assert http.post("/publish-many", json={"artifacts": [*artifacts, {"type": kind}]}).status_code == 400

    published = http.post("/publish-many", json={"artifacts": artifacts}, headers={"traceparent": TRACE})
    stored = http.post("/list", json={"type": kind, "limit": 1000}).json()["artifacts"]
    assert [each["id"] for each in stored] == [each["id"] for each in published.json()["receipts"]]
    assert [each["payload"]["number"] for each in stored] == list(range(300))
    assert {each["traceparent"] for each in stored} == {TRACE}


def test_the_stream_carries_deliveries_as_they_come(http, kind):
    http.post("/subscriptions", json={"name": "s", "type": kind})
    with http.stream("GET", "/subscriptions/s/stream?ack=true") as response:
        http.post("/publish", json={"type": kind, "payload": "two\n\nlines"})
        line = next(line for line in response.iter_lines() if line.startswith("data: "))
    assert json.loads(line[6:])["artifact"]["payload"] == {"text": "two\n\nlines"}


def test_notes_search_and_forgetting(http):
    id = http.post("/notes", json={"content": "the cache key lacks the locale"}).json()["id"]
    assert [
        hit["artifact"]["id"] for hit in http.post("/notes/search", json={"query": "cache"}).json()["hits"]
    ] == [id]
    http.post("/forget", json={"id": id})
    assert http.post("/notes/search", json={"query": "cache"}).json()["hits"] == []


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"content": b'{"query": ', "headers": JSON}, 400, "not valid JSON"),
        ({"content": b"[" * 100_000, "headers": JSON}, 400, "body"),
        ({"content": b'{"query": "\\ud800"}', "headers": JSON}, 400, "query"),
        ({"json": {"query": "a", "mod": "x"}}, 400, "did you mean 'mode'"),
        ({"data": {"query": "a"}}, 415, "application/json"),
        ({"content": b" " * 9_000_000, "headers": JSON}, 413, "limit"),
        ({"json": {"query": "a"}, "headers": {"Sembus-Agent": "a.>"}}, 400, "not a valid name"),
        ({"json": {"query": "a"}, "headers": {"Origin": "http://other.example"}}, 403, "another origin"),
        ({"json": {"query": "a"}, "headers": {"Sec-Fetch-Site": "cross-site"}}, 403, "another origin"),
        ({"json": {"query": "a"}, "headers": {"Host": "other.example"}}, 403, "localhost only"),
    ],
)
def test_a_bad_request_gets_a_4xx_with_the_cause(http, request_, status, message):
    response = http.post("/search", **request_)
    assert response.status_code == status and message in response.json()["message"]


def test_tokens_name_the_agent_and_a_service_that_is_down_is_named(tmp_path):
    tokens = {"ann": "a" * 16, "bob": "b" * 16}
    env = {"SEMBUS_EMBEDDER": "none", "SEMBUS_HTTP_TOKENS": ",".join(map(":".join, tokens.items()))}
    with Stack(tmp_path, ("gateway", "retrieval"), env) as stack:

        def post(agent, path, **body):
            headers = {"Authorization": f"Bearer {tokens.get(agent, 'unknown')}", "Sembus-Agent": "ann"}
            return httpx.post(f"{stack.http_url()}/v1/{path}", json=body, headers=headers, trust_env=False)

        assert post("nobody", "search", query="plan").json()["code"] == "unauthenticated"
        post("ann", "publish", type="T", payload="the plan", id="p", visible_to=[]).raise_for_status()
        assert post("bob", "forget", id="p", producer="ann").status_code == 403
        assert post("bob", "publish", type="T", payload="x", producer="ann").status_code == 403
        assert [len(post(agent, "search", query="plan").json()["hits"]) for agent in tokens] == [1, 0]
        down = post("ann", "explain", text="a")
        assert down.status_code == 503 and "router" in down.json()["message"]
        assert tokens["ann"] not in stack.logs("gateway")


def fuzz(stack, folder, examples, *options):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{stack.http_url()}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--phases", "fuzzing", "--seed", "1", *options]
    # These wait for as long as they are asked to.
    command += ["--max-examples", str(examples), "--exclude-path-regex", "/(stream|fetch|ask|answer)$"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_schemathesis_finds_no_server_error_in_requests_that_only_read(stack, tmp_path, unique):
    reading = "^/v1/(search|queues/.*|consensus/list)$"
    fuzz(stack, tmp_path, 3, "--include-path-regex", reading, "--header", f"Sembus-Agent: {unique()}")


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(tmp_path):
    with Stack(tmp_path / "bus") as stack:
        fuzz(stack, tmp_path, 15)


async def test_the_asyncapi_document_describes_the_replies_that_really_come(stack, kind):
    channels = asyncapi.document()["channels"]
    client = await nats.connect(stack.url)
    stored = json.loads((await client.request(f"sembus.publish.{kind}.{kind}", b"{}", 30)).data)
    vectors = (await client.request(f"sembus.api.embedder.embed.{kind}", b'{"texts": ["a"]}', 30)).data
    await client.close()
    assert (
        {"seq"}
        <= set(stored)
        <= set(channels["publish.reply"]["messages"]["stored"]["payload"]["properties"])
    )
    head, _, rows = vectors.partition(b"\n")
    assert len(rows) == 4 * json.loads(head)["dimension"]
    assert channels["embedder.embed.reply"]["messages"]["ok"]["contentType"] == "application/octet-stream"


def test_the_asyncapi_document_is_current():
    stored = json.loads((ROOT / "docs" / "asyncapi.json").read_text())
    assert stored == asyncapi.document(), "run: python -m sembus_gateway.asyncapi > docs/asyncapi.json"
