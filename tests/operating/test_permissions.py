"""On a real server, with the configuration that `sembus auth` writes, and over TLS."""

import asyncio
import gc
import json
import ssl
import subprocess
from contextlib import suppress

import httpx
import nats
import pytest

from sembus import Batch, Bus, Forbidden, NotFound, Unavailable
from sembus._auth.files import load_roster
from sembus._client.subscription import describe
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.names import shard_of
from sembus_core.status_client import statuses
from tests.support.cli import sembus
from tests.support.messages import drain
from tests.support.provider import serving
from tests.support.stack import eventually


class Secured:
    def __init__(self, folder, ready):
        self.folder, self.url, self.http_url = folder, ready["url"], ready["http_url"]
        self.passwords = json.loads((folder / "auth" / "roster.json").read_text())["passwords"]
        self.certificate = folder / "cert.pem"

    def bus(self, agent):
        return Bus(self.url, agent, password=self.passwords[agent], tls_ca=self.certificate)

    async def bare(self, agent, denials):
        async def note(error):
            denials.append(str(error))

        tls = ssl.create_default_context(cafile=self.certificate)
        options = {"user": agent, "password": self.passwords[agent], "inbox_prefix": f"_INBOX.{agent}"}
        return await nats.connect(self.url, tls=tls, error_cb=note, **options)


@pytest.fixture(scope="module")
def secured(up, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    sembus("auth", "ann", "bob", "--operator", "root", "--data", folder)
    tls = ("--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem")
    with serving() as provider:  # it starts sooner than the model, and gives equal texts equal vectors
        provider.dimension = 32
        with up(folder, *tls, SEMBUS_EMBEDDING_URL=provider.url, SEMBUS_EMBEDDING_MODEL="m") as (_, ready):
            yield Secured(folder, ready)


async def test_nobody_gets_in_without_their_own_password_and_tls(secured):
    with pytest.raises((Forbidden, Unavailable), match="credentials"):
        await Bus(secured.url, "ann", password=secured.passwords["bob"], tls_ca=secured.certificate).connect()
    with pytest.raises(Unavailable, match="TLS"):
        await Bus(secured.url, "ann", password=secured.passwords["ann"]).connect()


async def test_an_agent_does_its_own_work_and_sees_nothing_restricted(secured, kind):
    async with secured.bus("ann") as ann, secured.bus("bob") as bob, secured.bus("root") as root:
        text = "the merger payload7q"
        own, others = [await bus.subscribe(kind, kind, semantic_match=text) for bus in (ann, bob)]
        secret = await ann.publish(text, type=kind, visible_to=[])
        await ann.publish("soup", type=kind)
        assert [len(await drain(ann, own)), len(await drain(bob, others))] == [1, 0]
        assert [len((await bus.search("merger", type=kind)).hits) for bus in (ann, bob)] == [1, 0]
        assert [len(await bus.queue("unmatched")) for bus in (ann, bob, root)] == [1, 0, 1]
        with pytest.raises(NotFound):
            await bob.explain(secret)
        for call in (
            bob.forget(secret),
            bob.subscriptions(all_agents=True),
            bob.retry(agent="ann"),
            bob.reindex(),
            bob.cortex.register("ann"),
            bob.cortex.set_influence("bob", 9),
            bob.consensus.register("bob", 9),
        ):
            with pytest.raises(Forbidden):
                await call
    logs = "".join(path.read_text() for path in (secured.folder / "logs").iterdir())
    assert not any(secret in logs for secret in ["payload7q", *secured.passwords.values()])


async def test_a_bare_client_can_neither_act_as_another_nor_read_what_is_not_its_own(secured, kind):
    async with secured.bus("ann") as ann, secured.bus("root") as root:
        subscription = await ann.subscribe("s", kind, examples=["genuine"], semantic_threshold=0)
        await root.consensus.register("ann")
        proposal = await ann.consensus.propose("motion")
        await ann.publish("genuine", type=kind, id="a")
        denials = []
        bob = await secured.bare("bob", denials)
        attempts = {
            f"sembus.publish.ann.{kind}": b"forged",
            "sembus.forget.ann": digest("a").encode(),
            "sembus.api.consensus.vote.ann": json.dumps({"id": proposal.id, "approve": True}).encode(),
            "sembus.api.router.teach.ann": b'{"name": "s", "text": "forged"}',
            "sembus.event.subscription.ann": b'{"unsubscribe": "s"}',
            f"$JS.API.CONSUMER.MSG.NEXT.sembus~deliveries~ann~{shard_of('s')}.s": b"1",
            "$JS.API.STREAM.MSG.GET.sembus~log": b'{"seq": 1}',
        }
        for subject, body in attempts.items():
            await bob.publish(subject, body, reply="_INBOX.bob.x")
        for subject in ("sembus.>", "_INBOX.ann.>"):
            await bob.subscribe(subject)
        # A reply subject escapes publish permissions, so only the accounts keep this from being stored.
        await bob.publish("sembus.api.router.status.bob", b"", reply=f"sembus.publish.ann.{kind}")
        await bob.request("sembus.api.router.status.bob", timeout=30)
        await eventually(lambda: len(denials) >= len(attempts) + 2)
        await bob.close()
        assert [each.artifact.payload for each in await drain(ann, subscription)] == [{"text": "genuine"}]
        assert (await ann.consensus.get(proposal.id)).votes == {} and (
            await describe(ann._session, "s")
        ).taught == 0


async def test_a_stock_client_looks_up_pulls_and_acknowledges_its_own_deliveries(secured, kind):
    async with secured.bus("bob") as bob:
        await bob.subscribe(kind, kind)
        work = await bob.publish("work", type=kind)
        denials = []
        async with await secured.bare("bob", denials) as client:
            jetstream, stream = client.jetstream(), f"sembus~deliveries~bob~{shard_of(kind)}"
            [message] = await (await jetstream.pull_subscribe_bind(kind, stream)).fetch(timeout=30)
            assert (await jetstream.consumer_info(stream, kind)).num_ack_pending == 1
            await message.ack_sync(timeout=30)
            # The form of newer servers, for another's stream and for its own.
            for owner in ("ann", "bob"):
                await client.publish(f"$JS.ACK._.hash.sembus~deliveries~{owner}~0.s.1.1.1.1.0")
            await client.flush()
            await eventually(lambda: denials)
            assert len(denials) == 1 and "~ann~" in denials[0]
            assert (await jetstream.consumer_info(stream, kind)).num_ack_pending == 0

        async def acknowledged():
            return [each.state for each in (await bob.trace(work)).deliveries] == ["acked"]

        await eventually(acknowledged)


async def test_an_agent_with_a_password_asks_batches_and_reads_back(secured, kind):
    async with secured.bus("ann") as ann, secured.bus("bob") as bob:
        subscription = await bob.subscribe(kind, kind)
        asking = asyncio.create_task(ann.ask("anyone?", type=kind, id="q", timeout=60))
        [question] = await subscription.fetch(1, timeout=60)
        await question.reply("me", type=f"{kind}.Answer")
        await question.ack()
        assert (await asking).payload == {"text": "me"}
        batches = await bob.subscribe(f"{kind}-b", f"{kind}.Part", batch=Batch(size=2, wait=60))
        await ann.publish_many(["one", "two"], type=f"{kind}.Part")
        assert len((await batches.fetch(1, timeout=60))[0].artifacts) == 2
        assert (await bob.get("q", producer="ann")).type == kind and await bob.count(type=kind) == 1
        assert len(await statuses(bob._session.connection, every_replica=True)) == 5
        with pytest.raises(Forbidden, match="operator"):
            await bob.retain(kind, revisions=1)


async def test_the_gateway_takes_an_agents_password_as_its_token(secured):
    def status(**headers):
        return httpx.get(f"{secured.http_url}/v1/status", headers=headers, trust_env=False)

    assert status(**{"Sembus-Agent": "root"}).status_code == 401
    answer = status(Authorization=f"Bearer {secured.passwords['bob']}").json()
    assert (answer["agent"], answer["operator"]) == ("bob", False)


async def test_an_export_needs_the_services_settings(secured):
    def export(file, **options):
        lines = (secured.folder / "auth" / file).read_text().splitlines()
        env = dict(line.split("=", 1) for line in lines) | {"SEMBUS_TLS_CA": str(secured.certificate)}
        return sembus("export", url=secured.url, env=env, **options)

    assert "services.env" in (await asyncio.to_thread(export, "agents/root.env", status=1)).err
    assert "end" in (await asyncio.to_thread(export, "services.env")).records[-1]


async def test_agents_are_admitted_demoted_and_revoked_while_the_bus_runs(secured, kind):
    async def auth(*args):
        return (await asyncio.to_thread(sembus, "auth", *args, "--data", secured.folder)).out

    async def gets_in():
        with suppress(Forbidden, Unavailable):
            async with secured.bus("cy") as cy:
                return await cy.subscriptions(all_agents=True)

    async with secured.bus("ann") as ann:
        subscription = await ann.subscribe(kind, kind)
        waiting = asyncio.create_task(subscription.fetch(1, timeout=60))
        secured.passwords["cy"] = (await auth("--operator", "cy", "--env")).split("PASSWORD=")[1].strip()
        await eventually(gets_in, timeout=10, interval=0.1)
        await auth("cy", "--env")
        assert "cy" in load_roster(secured.folder).operators
        cy = await secured.bus("cy").connect()
        await auth("cy")
        with pytest.raises(Forbidden):
            await cy.subscriptions(all_agents=True)

        await cy.subscribe("polled", kind)
        headers = {"Authorization": f"Bearer {secured.passwords['cy']}"}
        async with httpx.AsyncClient(base_url=secured.http_url, headers=headers, trust_env=False) as http:
            path = "/v1/subscriptions/polled/fetch"
            polling = asyncio.create_task(http.post(path, json={"timeout": 60}, timeout=70))
            assert (await http.get("/v1/status")).status_code == 200
            await auth("--revoke", "cy")
            assert (await http.get("/v1/status")).status_code == 401
            await eventually(lambda: not cy._session.connection.nc.is_connected, timeout=10)
            with pytest.raises((Forbidden, Unavailable), match="credentials"):
                await secured.bus("cy").connect()
            await eventually(lambda: "credentials" in str(cy._session.connection.lost()), timeout=10)
            await ann.publish("after the revocation", type=kind)
            assert (await polling).status_code == 401
        await cy.close()
        [delivery] = await waiting
        assert delivery.attempt == 1
    assert "Traceback" not in (secured.folder / "logs" / "gateway.log").read_text()


async def test_closing_a_tls_connection_is_quiet(secured, caplog):
    caplog.set_level("INFO")
    for _ in range(5):
        async with secured.bus("ann") as bus:
            await bus.count()
    gc.collect()
    assert not caplog.records
