"""Routing by label names, beside what sentence-transformers gives when asked directly."""

import asyncio
import json
import time

import numpy as np

from sembus_embedder.settings import DEFAULT_MODEL
from sembus_router.matching.passages import split
from tests.support.messages import drain

THRESHOLD, MARGIN = 0.4, 0.02


class Parity:
    def __init__(self, lines):
        from sentence_transformers import SentenceTransformer

        self.lines = lines
        rows = [json.loads(line) for line in lines]
        self.texts = [row["text"] for row in rows]
        self.names = sorted({row["label"].replace("_", " ") for row in rows})
        model = SentenceTransformer(DEFAULT_MODEL)
        passages = [[text[start:end] for start, end in split(text)] for text in self.texts]
        cosines = model.encode([text for each in passages for text in each]) @ model.encode(self.names).T
        self.scores = np.maximum.reduceat(cosines, np.cumsum([0, *map(len, passages)])[:-1])

    async def route(self, stack):
        """Which pairs are delivered, and the seconds from `sembus publish` to the last acknowledgement."""
        async with stack.bus() as bus:
            subscriptions = [
                await bus.subscribe(f"s{n}", "Ticket", semantic_match=q) for n, q in enumerate(self.names)
            ]
            started = time.perf_counter()
            arguments = ("publish", "-", "--type", "Ticket", "--text", "text")
            stack.cli(*arguments, input="\n".join(self.lines)).check_returncode()
            found = await asyncio.gather(*(drain(bus, each) for each in subscriptions))
            seconds = time.perf_counter() - started
        taken = [{each.artifact.payload["text"] for each in deliveries} for deliveries in found]
        return np.array([[text in texts for texts in taken] for text in self.texts]), seconds

    def differences(self, delivered):
        """How far from the threshold each pair lies that was decided otherwise."""
        return np.abs(self.scores - THRESHOLD)[delivered != (self.scores >= THRESHOLD)]
