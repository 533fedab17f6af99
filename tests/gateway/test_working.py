"""A worker and an asker that have HTTP alone."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stack import wait_until


@pytest.fixture
def worker(post, kind):
    post("subscriptions", name="s", type=kind, max_attempts=2, backoff=0)

    def worker(action, **body):
        return post(f"subscriptions/s/{action}", **body)

    return worker


def take(worker):
    [delivery] = worker("fetch", batch=1, timeout=60)["deliveries"]
    return delivery


def dead(http, agent):
    return http.get("/queues/dead", params={"agent": agent}).json()["entries"]


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_only_a_failure_uses_an_attempt(post, worker, kind, http):
    post("publish", type=kind, payload="work")
    worker("nak", acks=[take(worker)["ack"]])
    attempts = []
    for _ in range(2):
        delivery = take(worker)
        attempts.append(delivery["attempt"])
        worker("fail", ack=delivery["ack"], error="no plumber")
    [entry] = dead(http, http.headers["Sembus-Agent"])
    assert (attempts, entry["reason"]) == ([1, 2], "no plumber")


def test_discarding_without_entries_spares_other_agents(post, worker, kind, http, unique):
    other = {"Sembus-Agent": unique("other")}
    http.post("/subscriptions", json={"name": "s", "type": kind}, headers=other).raise_for_status()
    post("publish", type=kind, payload="work")
    worker("fail", ack=take(worker)["ack"], error="no", final=True)
    [theirs] = http.post("/subscriptions/s/fetch", json={"timeout": 60}, headers=other).json()["deliveries"]
    failure = {"ack": theirs["ack"], "error": "no", "final": True}
    http.post("/subscriptions/s/fail", json=failure, headers=other).raise_for_status()
    post("discard", queue="dead")
    agents = (http.headers["Sembus-Agent"], other["Sembus-Agent"])
    assert [len(dead(http, each)) for each in agents] == [0, 1]


def test_parts_come_as_events_and_then_the_answer(http, worker, kind):
    def answer():
        ack = take(worker)["ack"]
        for index, text in enumerate(["On its ", "way"]):
            worker("send", ack=ack, index=index, text=text)
        worker("reply", ack=ack, payload="On its way.")
        worker("ack", acks=[ack])

    question = {"type": kind, "payload": "Where is it?", "thread": "customer-17"}
    with ThreadPoolExecutor() as pool:
        answering = pool.submit(answer)
        with http.stream("POST", "/stream", json=question) as response:
            parts = list(events(response))
        answering.result()
    assert "".join(part["text"] for part in parts) == "On its way."
    assert parts[0]["text"] == "On its "
    assert parts[-1]["answer"]["thread"] == "customer-17"


def test_an_asker_that_hangs_up_cancels_and_the_worker_hears_of_it(http, worker, kind):
    question = {"type": kind, "payload": "Where is it?"}
    with ThreadPoolExecutor() as pool:

        def leave_after_a_part():
            with http.stream("POST", "/stream", json=question) as response:
                return next(events(response))

        leaving = pool.submit(leave_after_a_part)
        ack = take(worker)["ack"]
        worker("send", ack=ack, index=0, text="One moment")
        assert leaving.result()["text"] == "One moment"
    wait_until(lambda: worker("keep-alive", acks=[ack])["cancelled"] == [ack])
