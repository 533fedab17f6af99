"""Vectors for texts of which a model knows nothing, such as emoji, and which it would call all alike."""

import hashlib
import unicodedata
from itertools import pairwise

import numpy as np

from sembus_embedder.engines import Engine
from sembus_embedder.windows import Floats, unit

_JUDGED_CHARS = 200
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
_MODIFIERS = ("Mn", "Cf", "Sk")  # accents, joiners and skin tones


def is_unknown(text: str, engine: Engine) -> bool:
    """Whether a text is symbols alone, or mostly tokens that are not in the model's vocabulary."""
    if text.isascii() or not engine.vocabulary:
        return False
    start = text[:_JUDGED_CHARS]
    if not any(map(str.isalnum, text)):
        return True
    if 2 * len(start.encode("ascii", "ignore")) > len(start):
        return False
    unknown = {engine.vocabulary.get(token) for token in _UNKNOWN_TOKENS}
    tokens, special = engine.tokenize([start, ""])
    return 2 * sum(token in unknown for token in tokens) > len(tokens) - len(special)


def spelling_vector(text: str, dimension: int) -> Floats:
    """Close to that of a text with the same symbols and pairs of letters, and unrelated to all others."""
    start = text[:_JUDGED_CHARS]
    shown = [character for character in start if unicodedata.category(character) not in _MODIFIERS]
    features = {character for character in shown if not (character.isascii() or character.isalpha())}
    features |= {first + second for first, second in pairwise(shown) if (first + second).isalpha()}
    digests = [hashlib.shake_128(feature.encode()).digest(dimension) for feature in features or {start}]
    directions = np.frombuffer(b"".join(digests), np.int8).reshape(-1, dimension)
    return unit(directions.sum(axis=0, dtype=np.float32))
