import time
import urllib.error

import numpy as np
import pytest
import stamina

from sembus.errors import InvalidInput, Unavailable
from sembus_embedder import model_loader as hosting
from sembus_embedder.settings import EmbedderSettings
from tests.support.stack import eventually, http_get


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(hosting, "_PROBE_PAUSE", 0.01)
    with stamina.set_testing(True, attempts=6):
        yield


async def test_answers_out_of_order_become_unit_vectors_in_order(provider, hosted):
    async with hosted(embedding_api_key="secret") as host:
        vectors = await host.vectors("one", "two", "three", "")
    np.testing.assert_allclose(vectors, [provider.vector(t) for t in ("one", "two", "three", " ")], atol=1e-6)
    request = provider.requests[-1]
    assert (request["path"], request["key"], request["model"]) == (
        "/v1/embeddings",
        "Bearer secret",
        "remote",
    )


async def test_passing_faults_are_retried(provider, hosted, impatient):
    async with hosted() as host:
        provider.faults = [429, 500, "hang up", "garbage", "short"]
        np.testing.assert_allclose(await host.vectors("a", "b"), [*map(provider.vector, "ab")], atol=1e-6)
    assert provider.faults == []


async def test_a_provider_that_throttles_is_left_alone_for_as_long_as_it_asks(provider, hosted):
    async with hosted() as host:
        provider.faults = [429]
        started = time.monotonic()
        await host.vectors("a")
        assert time.monotonic() - started >= 0.99


async def test_during_an_outage_the_cache_answers_the_rest_fails_at_once_and_it_recovers(
    provider, hosted, impatient
):
    async with hosted() as host:
        await host.vectors("known")
        provider.status = 503
        with pytest.raises(Unavailable, match="503"):
            await host.vectors("a")
        assert "503" in host.problem
        with pytest.raises(Unavailable, match="503"):
            await host.vectors("b")
        assert "b" not in provider.inputs
        assert len(await host.vectors("known")) == 1
        provider.status = 200
        await eventually(lambda: host.problem is None)
        assert len(await host.vectors("a", "b")) == 2


async def test_vectors_of_another_dimension_are_never_passed_on(provider, hosted, impatient):
    async with hosted() as host:
        provider.dimension = 16
        with pytest.raises(Unavailable, match="16 dimensions"):
            await host.vectors("a")


async def test_long_text_goes_to_the_provider_whole_in_windows(provider, hosted):
    text = " ".join(f"word{number}" for number in range(200))
    async with hosted(embedding_window_bytes=100) as host:
        [vector] = await host.vectors(text)
    assert max(map(len, provider.inputs)) <= 100
    assert sorted(" ".join(provider.inputs).split()) == sorted(text.split())
    assert np.linalg.norm(vector) == pytest.approx(1)


@pytest.mark.parametrize(
    "settings",
    [
        {"embedding_url": "http://127.0.0.1/v1"},
        {"embedding_model": "remote"},
        {"embedding_api_key": "secret\n"},
    ],
)
def test_half_a_provider_is_refused_without_quoting_the_key(settings):
    with pytest.raises(InvalidInput, match="SEMBUS_EMBEDDING_") as raised:
        EmbedderSettings.load(**settings)
    assert "secret" not in str(raised.value)


async def test_the_service_is_not_ready_and_says_why_until_the_provider_takes_its_key(provider, nats_stack):
    def reason():
        try:
            http_get(nats_stack.http_url("embedder") + "/readyz")
        except urllib.error.HTTPError as error:
            return error.read().decode()
        except OSError:
            pass
        return ""

    provider.status = 401
    env = {"URL": provider.url + "/embeddings", "MODEL": "remote", "API_KEY": "sk-secret"}
    nats_stack.start("embedder", wait=False, env={f"SEMBUS_EMBEDDING_{k}": v for k, v in env.items()})
    await eventually(lambda: "check SEMBUS_EMBEDDING_API_KEY" in reason())
    async with nats_stack.bus() as bus:
        assert not await bus.semantic_available()
        provider.status = 200
        await eventually(bus.semantic_available)
        provider.faults = [500]
        np.testing.assert_allclose(await bus.embed("private"), provider.vector("private"), atol=1e-6)
    assert provider.requests[-1]["path"] == "/v1/embeddings"
    assert "sk-secret" not in nats_stack.logs("embedder")
    assert "private" not in nats_stack.logs("embedder")
