"""CTranslate2 with 8-bit weights: the CPU engine. It reads a converted model, and needs no torch.

Activations are quantized token by token, so a vector is the same bit for bit whatever shares its batch.
"""

import asyncio
import ctypes
import os
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from sembus_embedder.engines import Limits
from sembus_embedder.engines.store import Converted
from sembus_embedder.windows import Floats, Window

# Measured: larger batches fall out of the core's cache, and are slower per token.
_BATCH_TOKENS = 256
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _tune_process() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    if platform.system() != "Linux":
        return
    # CTranslate2 stops at AVX2 unless told. Cores with VNNI are new enough not to slow down for AVX-512.
    if "avx512_vnni" in Path("/proc/cpuinfo").read_text():
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")
    if platform.libc_ver()[0] == "glibc":
        # Else each layer's buffers go back to the kernel, and faulting them in takes a fifth of the time.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


class TunedEngine:
    name = "ctranslate2"

    def __init__(self, folder: Path, converted: Converted, model: str, workers: int) -> None:
        _tune_process()
        self.model = model
        self.dimension = converted.dimension
        self.limits = Limits(converted.window, _BATCH_TOKENS, batch_size=64, calls=workers + 1)
        self._pooling = converted.pooling
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # One thread a batch: threads that share a batch spin while they wait for each other.
        self._encoder = ctranslate2.Encoder(
            str(folder), compute_type="int8", inter_threads=self.limits.calls, intra_threads=1
        )
        self._threads = ThreadPoolExecutor(self.limits.calls, "model")

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    async def embed(self, windows: list[Window]) -> Floats:
        tokens = [window.tokens for window in windows]
        return await asyncio.get_running_loop().run_in_executor(self._threads, self.encode, tokens)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)

    def encode(self, tokens: Sequence[Sequence[int]]) -> Floats:
        output = self._encoder.forward_batch(tokens)
        states = np.asarray(output.last_hidden_state)
        if self._pooling == "cls":
            return np.array(states[:, 0], dtype=np.float32)
        # The sum points the same way as the mean.
        return np.stack([states[row, : len(ids)].sum(axis=0) for row, ids in enumerate(tokens)])
