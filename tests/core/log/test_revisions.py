from contextlib import closing

import pytest

from sembus_core.log.revisions import RevisionIndex
from sembus_core.protocol.artifacts import ref_of

REF = ref_of("ann", "x")


@pytest.fixture
def path(tmp_path):
    """An index that has read two records."""
    with closing(RevisionIndex(tmp_path / "index", "epoch", 0)) as index, index.advancing(2):
        index.forget(REF, 1)
        index.admit(REF, 2, "a secret key")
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
            index.admit(REF, 3, None)
            index.forget(REF, 4)
            raise OSError
        assert (index.position, index.current(REF), index.is_forgotten(REF, 2)) == (2, 2, False)
