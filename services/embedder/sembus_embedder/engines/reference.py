"""sentence-transformers: any model, at full precision, on CUDA where present. Slow to import."""

import asyncio
import copy
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer

from sembus_core.errors import Unavailable
from sembus_embedder.engines import Limits
from sembus_embedder.windows import Floats, Window


def load_model(source: str, device: str | None = None) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(source, device=device)
    except Exception as error:
        # The hub, the file formats and each model's code all have errors of their own.
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
        raise Unavailable(
            f"The model {source} could not be loaded ({cause[:200]}); check the network, or give --model "
            "the name or folder of a sentence-transformers model."
        ) from error


def has_cuda() -> bool:
    return bool(torch.cuda.is_available())


class ReferenceEngine:
    name = "sentence-transformers"

    def __init__(self, source: str, model: str, workers: int) -> None:
        self.model = model
        self._transformer = load_model(source, "cuda" if has_cuda() else "cpu")
        self.dimension = int(self._encode(["ready"]).shape[1])
        # The model's own tokenizer truncates, and changing that under a running batch is an error.
        self._tokenizer = copy.deepcopy(self._transformer.tokenizer)
        self._prompt = self._transformer.prompts.get(self._transformer.default_prompt_name) or ""
        # Attention costs the square of the window, so a longer one is pooled as well.
        window = int(min(self._transformer.max_seq_length or sys.maxsize, 2048))
        if has_cuda():
            self.limits = Limits(window, batch_tokens=16_384, batch_size=512, calls=2)
        else:
            torch.set_num_threads(1)
            self.limits = Limits(window, batch_tokens=512, batch_size=64, calls=workers + 1)
        self._threads = ThreadPoolExecutor(self.limits.calls, "model")

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        prompted = [self._prompt + text for text in texts]
        if isinstance(self._tokenizer, transformers.PreTrainedTokenizerBase):
            return list(self._tokenizer(prompted, truncation=False, verbose=False)["input_ids"])
        # Static embeddings come with a bare `tokenizers.Tokenizer`.
        return [encoding.ids for encoding in self._tokenizer.encode_batch(prompted)]

    async def embed(self, windows: list[Window]) -> Floats:
        texts = [window.text for window in windows]
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._encode, texts)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)

    def _encode(self, texts: list[str]) -> Floats:
        vectors = self._transformer.encode(texts, batch_size=len(texts), show_progress_bar=False)
        return np.asarray(vectors, dtype=np.float32)
