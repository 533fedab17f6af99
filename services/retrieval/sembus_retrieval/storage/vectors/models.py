"""Which model the vectors are of, what computed them, and where their files are."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from sembus_core.protocol.artifacts import digest
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.artifacts import ArtifactStore
from sembus_retrieval.storage.vectors.file import Origin
from sembus_retrieval.storage.vectors.index import VectorIndex


class Model(NamedTuple):
    name: str
    dimension: int


class Models:
    def __init__(self, folder: Path, store: ArtifactStore) -> None:
        self._folder = folder
        self._store = store
        saved = store.get("model")
        self.current = Model(*saved) if saved else None
        self.generation: int = store.get("generation", 0)
        self.engines: list[str] = store.get("engines", [])
        if store.get("identity") is None:  # Vectors that outlived their store may be of another log.
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)

    def open(self, path: str | None, columns: Columns) -> VectorIndex:
        assert self.current
        return VectorIndex(self._folder / _stem(self.current, path), self.current.dimension, columns)

    def switch(self, model: Model, paths: Collection[str | None]) -> None:
        """The vectors of the model before stay on disk, so that going back to it is cheap."""
        self.remove_unused(paths, model)
        self.current = model
        self._store.set("model", model)

    def next_generation(self) -> None:
        self.generation = (self.generation + 1) % 2**16
        self._store.set("generation", self.generation)

    def origin(self, engine: str, generation: int) -> Origin:
        if engine not in self.engines:
            self.engines.append(engine)
            self._store.set("engines", self.engines)
            self._store.commit()
        return Origin(self.engines.index(engine), generation)

    def remove_unused(self, paths: Collection[str | None], spared: Model | None = None) -> None:
        kept = {_stem(model, path) for path in paths for model in (self.current, spared) if model}
        for file in self._folder.iterdir():
            if file.stem not in kept:
                file.unlink()


def _stem(model: Model, path: str | None) -> str:
    return f"{digest(repr(tuple(model)))[:16]}-{digest(repr(path))[:16]}"
