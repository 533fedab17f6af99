import asyncio
import time
import urllib.error

import numpy as np
import pytest
import stamina

from sembus.errors import InvalidInput, Unavailable
from sembus_core.protocol.embedding import EmbedRequest
from sembus_embedder import model_loader
from sembus_embedder.settings import EmbedderSettings
from tests.support.stack import eventually, http_get


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(model_loader, "_PROBE_PAUSE", 0.01)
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


async def test_a_text_that_always_gets_a_500_is_refused_and_holds_up_no_other(provider, hosted):
    provider.poison = "digest"
    async with hosted() as host:
        asked = host.vectors("a", "a digest"), host.vectors("b", "c", agent="other")
        refused, served = await asyncio.gather(*asked, return_exceptions=True)
        assert isinstance(refused, InvalidInput) and "500" in str(refused)
        assert len(served) == 2 and host.problem is None
        requests = len(provider.requests)
        with pytest.raises(InvalidInput):
            await host.vectors("a digest")
        assert len(await host.vectors("a")) == 1 and len(provider.requests) == requests


@pytest.mark.parametrize("faults", [[500] * 12, [500, 200, 500, 500, *[500, 200] * 4]])
async def test_no_text_is_blamed_while_probes_fail_too(provider, hosted, impatient, faults):
    async with hosted() as host:
        provider.faults = list(faults)
        with pytest.raises(Unavailable, match="500"):
            await host.vectors("innocent")


async def test_a_row_without_an_index_is_taken_by_its_place(provider, hosted):
    provider.status = "no index"
    async with hosted() as host:
        np.testing.assert_allclose(await host.vectors("a", "b"), [*map(provider.vector, "ab")], atol=1e-6)


@pytest.mark.parametrize("retry_after", ["120", "Fri, 01 Jan 2100 00:00:00 GMT"])
async def test_a_long_pause_is_kept_and_callers_are_told(provider, hosted, monkeypatch, retry_after):
    monkeypatch.setattr(model_loader, "_PROBE_PAUSE", 0.01)
    async with hosted() as host:
        provider.faults, provider.retry_after = [429], retry_after
        with pytest.raises(Unavailable, match="429"):
            await host.vectors("a")
        await eventually(lambda: "asked for a pause" in host.problem)
        assert provider.requests[-1]["input"] == ["a"]


async def test_the_keys_header_the_dimensions_and_the_batch_size_suit_azure_and_tei(provider, hosted):
    async with hosted(embedding_api_key="k", embedding_key_header="api-key", embedding_dimensions=8) as host:
        await host.vectors(*map(str, range(100)))
        assert host.model.name == "remote@8"
    request = provider.requests[-1]
    assert (request["headers"]["api-key"], request["key"], request["dimensions"]) == ("k", None, 8)
    assert max(len(request["input"]) for request in provider.requests) == 32


async def test_prompts_go_before_every_window_and_make_it_another_model(provider, hosted):
    async with hosted(query_prompt="q: ", document_prompt="d: ", embedding_window_bytes=64) as host:
        for kind, sent in [("query", "q: cat"), ("document", "d: cat"), (None, "cat")]:
            np.testing.assert_allclose(
                await host.vectors("cat", kind=kind), [provider.vector(sent)], atol=1e-6
            )
        provider.requests.clear()
        await host.vectors("word " * 40, kind="document")
        assert all(text.startswith("d: ") and len(text) <= 64 for text in provider.inputs)
    async with hosted(query_prompt="q: ") as other, hosted() as plain:
        assert len({host.model.name, other.model.name, "remote"}) == 3 and plain.model.name == "remote"


async def test_a_model_whose_unrelated_texts_score_high_gets_a_threshold_of_its_own(provider, hosted):
    async with hosted() as host:
        plain = await host.embed(EmbedRequest(texts=[]), "caller")
    provider.common = 200
    async with hosted() as host:
        leaning = await host.embed(EmbedRequest(texts=[]), "caller")
    assert (plain.threshold, plain.min_similarity) == (0.4, 0.3)
    assert leaning.threshold > 0.8 and leaning.min_similarity > 0.8


async def test_an_expired_key_that_is_answered_with_400_is_an_outage(provider, hosted, impatient):
    async with hosted() as host:
        provider.status = 400
        with pytest.raises(Unavailable, match="API_KEY"):
            await host.vectors("innocent")
        provider.status = 200
        await eventually(lambda: host.problem is None)
        assert len(await host.vectors("innocent")) == 1


async def test_a_provider_that_cuts_texts_silently_gets_windows_that_it_reads_whole(provider, hosted):
    provider.cuts_at = 256
    text = "word " * 200
    async with hosted() as host:
        first, second = await host.vectors(f"{text}cat", f"{text}dog")
    assert 128 < max(map(len, provider.inputs)) <= 256
    assert first @ second < 0.999


@pytest.mark.parametrize(
    ("model", "query", "document"),
    [
        ("intfloat/e5-small-v2", "query: cat", "passage: cat"),
        ("nomic-embed-text:latest", "search_query: cat", "search_document: cat"),
        ("intfloat/multilingual-e5-large-instruct", "cat", "cat"),
    ],
)
async def test_well_known_models_get_their_prompts(provider, hosted, model, query, document):
    async with hosted(embedding_model=model) as host:
        for kind, sent in [("query", query), ("document", document)]:
            [vector] = await host.vectors("cat", kind=kind)
            np.testing.assert_allclose(vector, provider.vector(sent), atol=1e-6)
