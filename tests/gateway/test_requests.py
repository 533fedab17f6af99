"""Reading back, correcting and coordinating, over HTTP alone."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.gateway.scenes import token_of, tokens

PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_a_valid_trace_context_is_kept_and_a_malformed_one_is_dropped(http, post, kind):
    for parent, kept in {PARENT: (PARENT, "a=1,b=2"), "00-nonsense": (None, None)}.items():
        headers = [("traceparent", parent), ("tracestate", "a=1"), ("tracestate", "b=2")]
        http.post("/publish", json={"type": kind, "id": "x", "payload": "a"}, headers=headers)
        artifact = post("get", id="x")
        assert (artifact["traceparent"], artifact.get("tracestate")) == kept


def test_an_unmatched_artifact_is_listed_assigned_and_traced(http, post, kind):
    post("subscriptions", name="s", type=kind, where={"n": 0})
    names = [post("publish", type=kind, payload={"n": n}) for n in (1, 2)]
    post("settle")
    page = post("list", type=kind, limit=1, newest_first=True)
    assert [each["id"] for each in page["artifacts"]] == [names[1]["id"]] and page["cursor"]
    assert post("pause", name="s")["paused"] and post("assign", name="s", artifact=names[0])["delivered"]
    assert post("subscriptions/s/fetch", timeout=0)["deliveries"] == []
    assert [each["state"] for each in post("trace", artifact=names[0])["deliveries"]] == ["waiting"]
    [entry] = http.get("/queues/unmatched", params={"type": kind, "unresolved": True}).json()["entries"]
    assert entry["artifact"]["id"] == names[1]["id"]
    post("resume", name="s")
    assert len(post("subscriptions/s/fetch", timeout=30)["deliveries"]) == 1


def test_a_batch_comes_with_its_members(post, kind):
    assert post("subscriptions", name="s", type=kind, batch={"size": 2})["spec"]["batch"]["size"] == 2
    ids = [post("publish", type=kind, payload=text)["id"] for text in "ab"]
    [delivery] = post("subscriptions/s/fetch", timeout=30)["deliveries"]
    assert [each["id"] for each in delivery["artifacts"]] == ids


def test_a_question_gets_its_answer_or_the_reason_why_not(http, post, kind):
    post("subscriptions", name="s", type=kind, semantic_match="refund")
    nobody = http.post("/ask", json={"type": kind, "payload": "the weather in Oslo"})
    assert (nobody.status_code, nobody.json()["near_misses"][0]["subscription"]) == (422, "s")
    question = {"type": kind, "id": "q", "payload": "a refund?"}
    assert http.post("/ask?timeout=0.1", json=question).json()["code"] == "no_answer"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, "ask", **question)
        [delivery] = post("subscriptions/s/fetch", timeout=30)["deliveries"]
        receipt = {key: delivery["artifact"][key] for key in ("producer", "id", "revision")}
        post("publish", type=f"{kind}.Answer", payload="yes", reply_to=receipt)
        assert answer.result()["payload"] == {"text": "yes"}


def test_a_note_is_replaced_and_stays_private(post):
    post("notes/update", id="db", content="port 5432", private=True)
    post("notes/update", id="db", content="port 5433")
    note = post("get", id="db")
    assert note["payload"]["content"] == "port 5433" and note["visible_to"] is not None


def test_among_several_tokens_nobody_is_an_operator_though_only_the_gateway_knows_them(stack, unique, kind):
    ann, bob = unique("ann"), unique("bob")
    gateway = stack.add_replica("gateway", env=tokens(ann, bob))

    def ask(agent, path, method="POST", **body):
        url, headers = f"{stack.http_url(gateway)}/v1/{path}", {"Authorization": f"Bearer {token_of(agent)}"}
        return httpx.request(method, url, json=body or None, headers=headers, trust_env=False, timeout=60)

    try:
        ask(ann, "subscriptions", name="s", type=kind, where={"n": 0}).raise_for_status()
        name = ask(ann, "publish", type=kind, id="x", payload="the plan", visible_to=[]).json()
        ask(ann, "settle", timeout=60).raise_for_status()
        queue = f"queues/unmatched?type={kind}"
        assert [len(ask(agent, queue, "GET").json()["entries"]) for agent in (ann, bob)] == [1, 0]
        assert [ask(agent, "count", type=kind).json()["count"] for agent in (ann, bob)] == [1, 0]
        assert ask(bob, "get", id="x", producer=ann).status_code == 404
        assert ask(bob, "trace", artifact=name).status_code == 404
        assert ask(bob, "status", "GET").json()["operator"] is False
        assert ask(bob, "retain", type=kind, max_age=60).status_code == 403
        for refused in (
            ask(bob, "subscriptions?all_agents=true", "GET"),
            ask(bob, f"subscriptions/s?owner={ann}", "DELETE"),
            ask(bob, "peek", name="s", owner=ann),
            ask(bob, "pause", name="s", owner=ann),
        ):
            assert refused.status_code == 403 and "SEMBUS_OPERATORS" in refused.json()["message"]

        stack.restart(gateway, env=tokens(bob))
        assert ask(bob, "peek", name="s", owner=ann).status_code == 200
    finally:
        stack.kill(gateway)
