"""CTranslate2 with 8-bit weights: the CPU engine. It reads a converted model, and needs no torch.

A vector is the same, bit for bit, whatever shares its batch. That takes two things: activations are
quantized token by token, and a text is padded to a width that depends on its own length alone. Other
padding changes the rounding in attention, which quantizing then magnifies to the third decimal.
"""

import asyncio
import ctypes
import math
import os
import platform
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from sembus_embedder.engines import Limits, Prompts
from sembus_embedder.engines.store import Converted
from sembus_embedder.windows import Floats, Window

# Measured: larger batches fall out of the core's cache, and are slower per token.
_BATCH_TOKENS = 384
_BATCH_WINDOWS = 64
_UNPADDED_TOKENS = 24
_PADDING_STEP_TOKENS = 4
_NICENESS = 10
_LONE_TOKENS = 64  # a batch this small is most likely a query or a message that somebody waits for
_LARGEST_COPIED_BYTES = 100 << 20
# glibc's numbers for the parameters of `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def _width(tokens: int) -> int:
    """Short texts find enough of their own length to fill a batch, and padding would cost them a tenth."""
    if tokens <= _UNPADDED_TOKENS:
        return tokens
    return math.ceil(tokens / _PADDING_STEP_TOKENS) * _PADDING_STEP_TOKENS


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


def _give_way() -> None:
    """The model keeps every core busy, and the other services' short steps should not queue behind it."""
    if platform.system() == "Linux":  # where this holds for one thread, and those that it starts
        os.nice(_NICENESS)


def _load(folder: Path, threads: int) -> ctranslate2.Encoder:
    """One thread a batch: threads that share a batch spin while they wait for each other."""
    return ctranslate2.Encoder(str(folder), compute_type="int8", inter_threads=threads, intra_threads=1)


class TunedEngine:
    name = "ctranslate2"

    def __init__(self, folder: Path, converted: Converted, model: str, workers: int) -> None:
        _tune_process()
        self.model = model
        self.dimension = converted.dimension
        self.limits = Limits(converted.window, _BATCH_TOKENS, _BATCH_WINDOWS, calls=workers + 1, width=_width)
        self.prompts = Prompts(*converted.prompts)
        self._pooling = converted.pooling
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.vocabulary: Mapping[str, int] = self._tokenizer.get_vocab()
        with ThreadPoolExecutor(1, initializer=_give_way) as starter:
            self._encoder = starter.submit(_load, folder, self.limits.calls).result()
        # A thread cannot take back its priority, so a lone text gets a copy of the model that never gave way.
        is_small = (folder / "model.bin").stat().st_size <= _LARGEST_COPIED_BYTES
        self._lone_encoder = _load(folder, 1) if is_small else self._encoder
        self._threads = ThreadPoolExecutor(self.limits.calls, "model")

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    async def embed(self, windows: list[Window]) -> Floats:
        tokens = [window.tokens for window in windows]
        return await asyncio.get_running_loop().run_in_executor(self._threads, self.encode, tokens)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)

    def encode(self, tokens: Sequence[Sequence[int]]) -> Floats:
        widths = [min(_width(len(ids)), self.limits.window) for ids in tokens]
        vectors = np.empty((len(tokens), self.dimension), dtype=np.float32)
        for width in set(widths):
            rows = [row for row, its_width in enumerate(widths) if its_width == width]
            vectors[rows] = self._encode_padded([tokens[row] for row in rows], width)
        return vectors

    def _encode_padded(self, tokens: list[Sequence[int]], width: int) -> list[Floats]:
        padded = np.array([[*ids, *[0] * (width - len(ids))] for ids in tokens], dtype=np.int32)
        lengths = np.array([len(ids) for ids in tokens], dtype=np.int32)
        view = ctranslate2.StorageView.from_array
        is_lone = padded.size <= _LONE_TOKENS and not self._lone_encoder.num_active_batches
        encoder = self._lone_encoder if is_lone else self._encoder
        output = encoder.forward_batch(view(padded), view(lengths))
        states = np.asarray(output.last_hidden_state)
        if self._pooling == "cls":
            return [row[0].copy() for row in states]  # the states are a view of `output`
        # The sum points the same way as the mean, and `windows.py` scales vectors to the length 1.
        return [states[row, : len(ids)].sum(axis=0) for row, ids in enumerate(tokens)]
