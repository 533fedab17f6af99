"""Default thresholds for a model whose scores lie higher than the default model's."""

from typing import NamedTuple

import numpy as np

from sembus_core.protocol.embedding import MIN_SIMILARITY, THRESHOLD
from sembus_embedder.windows import Floats

# Synthetic. Each query fits its own message, and no other.
PAIRS = {
    "billing problems and refunds": "I was charged twice for my order and want the money back.",
    "trouble logging in": "My password is not accepted and the account is now locked.",
    "late deliveries": "The parcel should have come on Monday and still is not here.",
    "cooking recipes": "Simmer the tomatoes with garlic, then stir in the pasta.",
    "weather forecast": "Heavy rain and strong winds are expected tomorrow evening.",
    "football results": "The home side won two to one with a goal in the last minute.",
    "database outage": "Postgres stopped answering queries after the disk filled up.",
    "booking a flight": "I need two plane tickets to Lisbon for next Friday.",
    "medical symptoms": "She has had a fever and a dry cough for three days.",
    "job applications": "Please find my CV attached for the open engineering position.",
    "car repair": "The brakes squeal and the engine stalls at traffic lights.",
    "music recommendations": "Can you suggest some jazz albums to listen to?",
    "gardening advice": "Prune the roses in early spring and water them weekly.",
    "legal contracts": "Either party may end this agreement with thirty days of notice.",
    "astronomy": "The telescope found a planet that orbits a distant star.",
    "caring for pets": "Our puppy needs feeding three times a day and a long walk.",
}
# Where the default model's two lie, between its mean for unrelated pairs (0) and for related ones (1).
_THRESHOLD_AT, _MIN_SIMILARITY_AT = 0.92, 0.66


class Thresholds(NamedTuple):
    threshold: float = THRESHOLD
    min_similarity: float = MIN_SIMILARITY


def measure(queries: Floats, messages: Floats) -> Thresholds:
    """From the unit vectors of `PAIRS`. The defaults stay unless one unrelated pair in twenty passes them."""
    scores = queries @ messages.T
    unrelated = scores[~np.eye(len(scores), dtype=bool)]
    if np.mean(unrelated >= THRESHOLD) < 0.05:
        return Thresholds()
    low, high = float(unrelated.mean()), float(scores.diagonal().mean())
    threshold, floor = (round(low + at * (high - low), 2) for at in (_THRESHOLD_AT, _MIN_SIMILARITY_AT))
    return Thresholds(min(max(threshold, THRESHOLD), 1), min(max(floor, MIN_SIMILARITY), 1))
