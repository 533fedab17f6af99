import asyncio
import subprocess
import sys

import numpy as np
import pytest

from sembus.errors import Unavailable
from sembus_core.protocol.embedding import EmbedRequest
from sembus_embedder.engines.loading import open_engine
from sembus_embedder.engines.store import converted_folder, model_name
from sembus_embedder.model import Model
from sembus_embedder.settings import DEFAULT_MODEL, EmbedderSettings
from sembus_embedder.windows import pool, split, unit

needs_torch = pytest.mark.slow  # importing it takes ten seconds

TEXTS = [
    "My card was charged twice for one order.",
    "Please refund the second payment",
    "The login page shows a blank screen since this morning, on every browser that I have tried.",
    "Wo bleibt mein Paket? 订单退款 😀",
    "Is it going to snow in Oslo tomorrow?",
    "The turbine blade cracked after 400 hours of fatigue testing.",
    "Book a table for two at eight.",
    "We rotated the leaked keys and closed the incident. " * 60,
]


async def vectors(engine, texts):
    windows = split(texts, engine.tokenize, engine.limits.window)
    rows = iter(unit(await engine.embed([window for each in windows for window in each])))
    return np.stack([pool([next(rows) for _ in each], each) for each in windows])


@pytest.fixture(scope="module")
def tuned():
    return asyncio.run(open_engine(EmbedderSettings(model=DEFAULT_MODEL, engine="ctranslate2")))


@pytest.fixture(scope="module")
def reference():
    return asyncio.run(open_engine(EmbedderSettings(model=DEFAULT_MODEL, engine="sentence-transformers")))


@pytest.fixture(params=["tuned", pytest.param("reference", marks=needs_torch)])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def small_model(tmp_path, monkeypatch, reference):
    """Saves a one-layer BERT with seeded random weights as a sentence-transformers folder."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
    from transformers import BertConfig, BertModel

    def save(pooling="mean", seed=0, **options):
        torch.manual_seed(seed)
        config = BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
        BertModel(config).save_pretrained(tmp_path / "bert")
        reference._tokenizer.save_pretrained(tmp_path / "bert")
        modules = [Transformer(str(tmp_path / "bert"), max_seq_length=64), Pooling(32, pooling)]
        SentenceTransformer(modules=modules, **options).save(str(tmp_path / "small"), create_model_card=False)
        return str(tmp_path / "small")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return save


def converted(source):
    """In this process, which has paid for importing torch already."""
    from sembus_embedder.engines.conversion import convert

    convert(source, converted_folder(model_name(source)))
    return source


@needs_torch
async def test_the_tuned_engine_scores_like_the_reference(tuned, reference):
    fast, exact = await vectors(tuned, TEXTS), await vectors(reference, TEXTS)
    errors = np.abs(fast @ fast.T - exact @ exact.T)
    assert errors.mean() <= 0.008
    assert errors.max() <= 0.04
    assert np.sum(fast * exact, axis=1).min() > 0.98


async def test_a_vector_does_not_depend_on_its_batch_mates(engine):
    texts = [*(text[:end] for text in TEXTS[:3] for end in range(3, 60, 7)), TEXTS[-1][:400]]
    alone = np.concatenate([await vectors(engine, [text]) for text in texts])
    rounding = 0 if engine.name == "ctranslate2" else 1e-6
    np.testing.assert_allclose(await vectors(engine, texts), alone, rtol=0, atol=rounding)


async def test_the_end_of_a_text_longer_than_the_window_counts(engine):
    start, end = "The committee discussed the annual budget. " * 60, "Our cat has had kittens. " * 50
    whole, cut, query = await vectors(engine, [start + end, start, "kittens"])
    assert whole @ query > cut @ query + 0.2


def test_a_converted_model_starts_without_torch(tuned):
    program = """
import asyncio, sys, ctranslate2
if "torch" in sys.modules:  # its older versions import it themselves
    sys.exit(print("skip"))
from sembus_embedder.engines.loading import EmbedderSettings, open_engine
print(asyncio.run(open_engine(EmbedderSettings(engine="ctranslate2"))).name, "torch" in sys.modules)
"""
    if (said := subprocess.check_output([sys.executable, "-c", program], text=True).split()) == ["skip"]:
        pytest.skip("this version of ctranslate2 imports torch")
    assert said == [tuned.name, "False"]


@pytest.mark.parametrize("pooling", ["mean", "cls"])
@needs_torch
async def test_a_model_folder_is_converted_from_its_own_weights(small_model, pooling):
    source = converted(small_model(pooling))
    converted(source)  # as a second replica would, at the same time
    fast = await open_engine(EmbedderSettings(model=source, engine="ctranslate2"))
    exact = await open_engine(EmbedderSettings(model=source, engine="sentence-transformers"))
    assert (fast.model, fast.dimension, fast.limits.window) == (exact.model, 32, 64)
    np.testing.assert_allclose(await vectors(fast, TEXTS), await vectors(exact, TEXTS), atol=0.01)
    assert len(list(converted_folder(fast.model).parent.iterdir())) == 1


@needs_torch
async def test_a_model_that_cannot_be_converted_runs_on_sentence_transformers(small_model):
    source = converted(small_model("max"))
    assert (await open_engine(EmbedderSettings(model=source))).name == "sentence-transformers"
    with pytest.raises(Unavailable, match="pools by max; use --engine auto"):
        await open_engine(EmbedderSettings(model=source, engine="ctranslate2"))


@needs_torch
def test_a_retrained_folder_is_another_model(small_model):
    assert (
        model_name(small_model(seed=1)) == model_name(small_model(seed=1)) != model_name(small_model(seed=2))
    )


@needs_torch
async def test_a_damaged_conversion_is_dropped_so_that_it_is_made_again(small_model):
    source = converted(small_model())
    folder = converted_folder(model_name(source))
    (folder / "model.bin").write_bytes((folder / "model.bin").read_bytes()[:5000])
    with pytest.raises(Unavailable, match="damaged"):
        await open_engine(EmbedderSettings(model=source, engine="ctranslate2"))
    assert not folder.exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "does not exist"), pytest.param(".", "could not be loaded", marks=needs_torch)],
)
async def test_a_missing_model_gets_one_line_with_the_remedy(tmp_path, name, cause):
    with pytest.raises(Unavailable, match=rf"^[^\n]*{cause}[^\n]*--model[^\n]*$"):
        await open_engine(EmbedderSettings(model=str(tmp_path / name)))


@needs_torch
async def test_a_model_saved_with_fewer_dimensions_falls_back(small_model):
    engine = await open_engine(EmbedderSettings(model=converted(small_model(truncate_dim=16))))
    assert (engine.name, engine.dimension) == ("sentence-transformers", 16)


@needs_torch
@pytest.mark.parametrize("name", ["ctranslate2", "sentence-transformers"])
async def test_a_models_own_prompts_are_used_as_the_library_uses_them(small_model, name):
    from sentence_transformers import SentenceTransformer

    source = converted(small_model(prompts={"query": "question: ", "document": "long passage: "}))
    model, library = (
        await Model.open(EmbedderSettings(model=source, engine=name)),
        SentenceTransformer(source),
    )
    running = asyncio.create_task(model.batcher.run())
    for kind, encode in [
        ("query", library.encode_query),
        ("document", library.encode_document),
        (None, library.encode),
    ]:
        answer = await model.embed(EmbedRequest(texts=TEXTS[:2], kind=kind), "caller")
        np.testing.assert_allclose(answer.matrix, unit(encode(TEXTS[:2])), atol=0.01)
    running.cancel()
    assert answer.model.startswith(f"{model_name(source)}+prompts-")
