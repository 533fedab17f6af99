"""semantic-router's choices, with its defaults but no threshold."""

from semantic_router import IndexedRouter, Route
from semantic_router.encoders import HuggingFaceEncoder

from benchmarks.peers import serve

_VECTORS = {}


class Remembering(HuggingFaceEncoder):
    """The peer's own encoder, which here embeds each text once. Nothing in this module is timed."""

    def __call__(self, docs, **options):
        if missing := sorted(set(docs) - _VECTORS.keys(), key=len):
            _VECTORS.update(zip(missing, super().__call__(missing, **options), strict=True))
        return [_VECTORS[doc] for doc in docs]


def choose(runs):
    encoder = Remembering(name="sentence-transformers/all-MiniLM-L6-v2")
    results = []
    for run in runs:
        encoder(run["texts"])
        routes = [Route(name=name, utterances=utterances) for name, utterances in run["routes"].items()]
        router = IndexedRouter(encoder, routes, confidence_threshold=0.0)
        results.append([router(text).name for text in run["texts"]])
    return results


if __name__ == "__main__":
    serve(choose)
