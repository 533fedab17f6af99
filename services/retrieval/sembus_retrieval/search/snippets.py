"""Which passage of an artifact a hit shows."""

from collections.abc import Mapping

import numpy as np

from sembus_core.protocol.passages import Passage
from sembus_core.text import Text
from sembus_retrieval.arrays import Floats
from sembus_retrieval.storage.text import chunking, tokenizer


def best_passage(text: Text, cosines: Floats | None, rarity: Mapping[str, float]) -> Passage:
    """Weighs each passage's cosine and the rarity of the query's words in it, where they are known."""
    places = chunking.split(text.joined)
    scores = np.zeros(len(places))
    if len(places) > 1 and cosines is not None and len(cosines):
        scores += cosines / max(cosines.max(), 0.01)
    if len(places) > 1 and rarity:
        found = (rarity.keys() & tokenizer.terms_of(text.joined[start:end]) for start, end in places)
        shared = np.array([sum(rarity[term] for term in sorted(terms)) for terms in found], np.float64)
        scores += shared / (shared.max() or 1.0)
    chunk = int(scores.argmax())
    return text.passage(*places[chunk], chunk)
