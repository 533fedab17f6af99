"""Which types are kept out of the index, and for which the stored artifacts have yet to follow their rule."""

from sembus_retrieval.storage.artifacts import ArtifactStore


class SearchableTypes:
    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self.left_out = frozenset[str](store.get("left_out", []))
        # For each type whose rule has changed, the position from which new artifacts follow it.
        self.changing: dict[str, int] = store.get("changing", {})

    @property
    def incomplete(self) -> frozenset[str]:
        """The types of which the index may lack artifacts."""
        return self.left_out.union(self.changing)

    def leave_out(self, types: frozenset[str], position: int) -> None:
        """These, and no others, from that position on."""
        self.changing = self.changing | dict.fromkeys(types ^ self.left_out, position)
        self.left_out = types
        self._save()

    def note_changed(self, type: str) -> None:
        self.changing = {other: position for other, position in self.changing.items() if other != type}
        self._save()

    def _save(self) -> None:
        self._store.set("left_out", sorted(self.left_out))
        self._store.set("changing", self.changing)
        self._store.commit()
