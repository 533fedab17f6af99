"""Fit text of any length to a model: cut it into windows, and pool the windows' vectors."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tokenize = Callable[[list[str]], Sequence[Sequence[int]]]

# Cuts are placed by characters, so aim a little short: a part that still overflows costs another round.
_FILL = 0.9


class Window(NamedTuple):
    """As much text as the model reads at once."""

    text: str
    tokens: Sequence[int]  # of the prompt and the text
    prompt: str = ""


def split(texts: list[str], tokenize: Tokenize, limit: int, prompt: str = "") -> list[list[Window]]:
    """Each text as windows of at most `limit` tokens, which together hold every character."""
    result = []
    for text, tokens in zip(texts, tokenize([prompt + text for text in texts]), strict=True):
        if len(tokens) <= limit or len(text) <= 1:
            result.append([Window(text, tokens, prompt)])
        else:
            parts = _cut(text, min(len(text), math.ceil(len(tokens) / (limit * _FILL))))
            result.append([window for windows in split(parts, tokenize, limit, prompt) for window in windows])
    return result


def _cut(text: str, count: int) -> list[str]:
    """`count` parts of about one length, parted before a space where there is one near."""
    reach = len(text) // count // 4
    cuts = []
    for number in range(1, count):
        cut = len(text) * number // count
        space = max(text.rfind(gap, cut - reach, cut + 1) for gap in " \n")
        cuts.append(space if space > 0 else cut)
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def pool(vectors: Sequence[Floats], windows: Sequence[Window]) -> Floats:
    """One unit vector from those of a text's windows, each weighing as much as it has tokens."""
    if len(vectors) == 1:
        return vectors[0]
    weights = np.array([len(window.tokens) for window in windows], dtype=np.float32)
    return unit(weights @ np.stack(vectors))


def unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
