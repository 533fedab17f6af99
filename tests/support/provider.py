"""An embedding provider on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from sembus_embedder.thresholds import PAIRS

PROBES = ("ready", " yes", " war", *PAIRS, *PAIRS.values())


class Provider(ThreadingHTTPServer):
    """An OpenAI-compatible server that answers out of order, and misbehaves on request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answering)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.dimension = 8
        self.status = 200
        self.faults = []  # for the next requests: a status, "hang up", "garbage", "short" or "no index"
        self.poison = None  # a batch with a text that holds this gets a 500
        self.retry_after = "1"
        self.common = 0  # how far all vectors lean one way, which raises every score
        self.cuts_at = None  # it reads no more characters of a text, and does not say so
        self.requests = []
        self.open = threading.Event()  # while clear, batches with a text that starts with "slow" wait
        self.open.set()
        self.waiting = []

    def vector(self, text):
        text = text[: self.cuts_at]
        raw = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.int8)[: self.dimension].astype(float)
        raw += self.common
        return raw / np.linalg.norm(raw)

    @property
    def inputs(self):
        return [text for request in self.requests for text in request["input"] if not text.endswith(PROBES)]


class Answering(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(
            {**request, "path": self.path, "key": self.headers["Authorization"], "headers": self.headers}
        )
        texts = request["input"]
        if any(text.startswith("slow") for text in texts):
            server.waiting.append(texts)
            server.open.wait()
        fault = server.faults.pop(0) if server.faults else server.status
        if server.poison and any(server.poison in text for text in texts):
            fault = 500
        if fault == "hang up":
            return
        if "forbidden text" in texts or "" in texts or request.get("encoding_format") == "float":
            fault = 400
        rows = [{"index": n, "embedding": list(3 * server.vector(text))} for n, text in enumerate(texts)]
        bodies = {200: {"data": rows[::-1]}, "short": {"data": rows[1:]}, "garbage": "<html>"}
        bodies["no index"] = {"data": [{"embedding": rows[0]["embedding"]}, *rows[1:]]}
        body = json.dumps(bodies.get(fault, {"error": f"{texts} {self.headers['Authorization']}"})).encode()
        self.send_response(fault if isinstance(fault, int) else 200)
        if fault == 429:
            self.send_header("Retry-After", server.retry_after)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()
