from contextlib import closing

import pytest

from sembus_core.log import revisions
from sembus_core.log.fold import Fold
from sembus_core.log.records import read_record
from sembus_core.log.revisions import RevisionIndex
from sembus_core.nats import Stored
from sembus_core.protocol.artifacts import ref_of

REF = ref_of("ann", "x")


def add(index, sequence, key="key"):
    headers = {"Sembus-Id": "x", "Sembus-Idempotency-Key": key}
    message = Stored(sequence, 0, "sembus.publish.ann.T", b"a secret text", headers)
    list(Fold(index, "epoch", lambda: 0).add(read_record(message, "epoch", 1000), message))


@pytest.fixture
def path(tmp_path):
    """An index that has read two records."""
    with closing(RevisionIndex(tmp_path / "index", "epoch", 0)) as index, index.advancing(2):
        index.forget(REF, 1)
        add(index, 2, "a secret key")
    return tmp_path / "index"


def test_it_resumes_where_it_was_and_holds_no_text(path):
    with closing(RevisionIndex(path, "epoch", 2)) as index:
        assert (index.position, index.current(REF), index.tombstones(0, 9)) == (2, 2, [(1, REF)])
    assert b"secret" not in path.read_bytes()


@pytest.mark.parametrize(("epoch", "end", "damaged"), [("other", 9, 0), ("epoch", 1, 0), ("epoch", 9, 1)])
def test_it_starts_afresh_if_of_another_log_or_ahead_or_damaged(path, epoch, end, damaged):
    if damaged:
        path.write_bytes(b"x" * 5000)
    with closing(RevisionIndex(path, epoch, end)) as index:
        assert (index.position, index.current(REF)) == (0, None)


def test_a_step_that_fails_leaves_nothing(path):
    with closing(RevisionIndex(path, "epoch", 9)) as index:
        with pytest.raises(OSError), index.advancing(4):
            add(index, 3)
            index.forget(REF, 4)
            raise OSError
        assert (index.position, index.current(REF), index.is_forgotten(REF, 2)) == (2, 2, False)


def test_tombstones_that_left_memory_still_hold(path, monkeypatch):
    monkeypatch.setattr(revisions, "_RECENT_TOMBSTONES", 2)
    refs = {sequence: ref_of("ann", str(sequence)) for sequence in range(3, 9)}
    with closing(RevisionIndex(path, "epoch", 9)) as index, index.advancing(9):
        for sequence, ref in refs.items():
            index.forget(ref, sequence)
        assert len(index._forgotten) <= 2
        assert all(
            index.is_forgotten(ref, at - 1) and not index.is_forgotten(ref, at) for at, ref in refs.items()
        )
