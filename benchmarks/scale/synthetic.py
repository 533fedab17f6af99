"""Synthetic artifacts: each is two texts of pool-sgd, and its vector is a mix of their real ones."""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from pydantic_core import to_json


class Mixer:
    """Artifact n ends in `#n`, by which the provider knows it. Any other text is looked up as it is."""

    def __init__(self, texts, vectors, count):
        self.texts, self.vectors = texts, vectors
        self.pairs = np.random.default_rng(0).integers(len(texts), size=(count, 2))
        self.known = {}

    def text(self, number):
        first, second = self.pairs[number]
        return f"{self.texts[first]} {self.texts[second]} #{number}"

    def mixed(self, numbers):
        first, second = self.pairs[numbers].T
        mix = 0.6 * self.vectors[first] + 0.4 * self.vectors[second]
        return mix / np.linalg.norm(mix, axis=-1, keepdims=True)

    def embed(self, text):
        number = text.rpartition("#")[2]
        if number.isdigit():
            return self.mixed(int(number))
        # The embedder's probes must differ, or it takes the model for one that cuts texts short.
        return self.known.get(text, self.vectors[zlib.crc32(text.encode()) % len(self.vectors)])

    def nearest(self, queries, count):
        """The cosine of each query's tenth nearest artifact, by brute force."""
        best = np.full((len(queries), 10), -1, np.float32)
        for start in range(0, count, 50_000):
            scores = queries @ self.mixed(np.arange(start, min(start + 50_000, count))).T
            best = np.partition(np.hstack([best, scores]), -10, axis=1)[:, -10:]
        return best.min(axis=1)

    def recall(self, queries, found, count):
        """The share of hits that are as near as the true tenth, so that a tie is no miss."""
        pairs = zip(queries, found, self.nearest(queries, count), strict=True)
        return float(
            np.mean([(self.mixed(hits) @ query >= bar - 1e-6).sum() / 10 for query, hits, bar in pairs])
        )


class _Answering(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        rows = (self.server.mixer.embed(text).astype(float).round(7).tolist() for text in texts)
        body = to_json({"data": [{"index": n, "embedding": row} for n, row in enumerate(rows)]})
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def provider(mixer):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Answering) as server:
        server.mixer = mixer
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
