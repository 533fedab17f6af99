"""sentence-transformers: any model, at full precision, on CUDA where present. Slow to import."""

import asyncio
import copy
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer

from sembus_core.errors import Unavailable
from sembus_embedder.engines import Limits, Prompts
from sembus_embedder.windows import Floats, Window


def load_model(source: str, device: str | None = None) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(source, device=device).float()  # some are published in 16 bits
    except Exception as error:
        # The hub, the file formats and each model's code all have errors of their own.
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
        raise Unavailable(
            f"The model {source} could not be loaded ({cause[:200]}); check the network, or give --model "
            "the name or folder of a sentence-transformers model."
        ) from error


def prompts_of(model: Any) -> Prompts:
    """Under the names that `encode_query` and `encode_document` look for."""
    named = {name: prompt for name, prompt in model.prompts.items() if prompt}
    default = named.get(model.default_prompt_name, "")
    document = next((named[name] for name in ("document", "passage", "corpus") if name in named), default)
    return Prompts(default, named.get("query", default), document)


def has_cuda() -> bool:
    return bool(torch.cuda.is_available())


class ReferenceEngine:
    name = "sentence-transformers"

    def __init__(self, source: str, model: str, workers: int) -> None:
        self.model = model
        self._transformer = load_model(source, "cuda" if has_cuda() else "cpu")
        self.dimension = int(self._encode([Window("ready", ())]).shape[1])
        # The model's own tokenizer truncates, and changing that under a running batch is an error.
        self._tokenizer = copy.deepcopy(self._transformer.tokenizer)
        self.vocabulary: Mapping[str, int] = self._tokenizer.get_vocab()
        self.prompts = prompts_of(self._transformer)
        # Attention costs the square of the window, so a longer one is pooled as well.
        window = int(min(self._transformer.max_seq_length or sys.maxsize, 2048))
        if has_cuda():
            self.limits = Limits(window, batch_tokens=16_384, batch_size=512, calls=2)
        else:
            torch.set_num_threads(1)
            self.limits = Limits(window, batch_tokens=512, batch_size=64, calls=workers + 1)
        self._threads = ThreadPoolExecutor(self.limits.calls, "model")

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        if isinstance(self._tokenizer, transformers.PreTrainedTokenizerBase):
            return list(self._tokenizer(texts, truncation=False, verbose=False)["input_ids"])
        # Static embeddings come with a bare `tokenizers.Tokenizer`.
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]

    async def embed(self, windows: list[Window]) -> Floats:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._encode, windows)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)

    def _encode(self, windows: list[Window]) -> Floats:
        """The prompt is passed apart, since some models leave it out when they pool."""
        vectors: dict[int, Floats] = {}
        for prompt in {window.prompt for window in windows}:
            texts = {row: window.text for row, window in enumerate(windows) if window.prompt == prompt}
            rows = self._transformer.encode(
                list(texts.values()), prompt=prompt, batch_size=len(texts), show_progress_bar=False
            )
            vectors.update(zip(texts, rows, strict=True))
        return np.array([vectors[row] for row in range(len(windows))], dtype=np.float32)
