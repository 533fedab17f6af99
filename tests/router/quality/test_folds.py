"""Cross-validation never tests a row against itself."""

import numpy as np

from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.quality.folds import NOBODY, Labelled
from sembus_router.subscriptions.state import Subscription, Teaching


def member(name, examples=(), taught=()):
    teachings = tuple(Teaching(1, None, text, True) for text in taught)
    return Subscription("agent", SubscriptionSpec(name=name, examples=list(examples)), 1, teachings=teachings)


def test_no_fold_knows_its_own_rows_and_each_keeps_what_was_declared():
    texts = ["a1", "a2", "b1", "b2", "c1"]
    members = [member("a", ["a0", "a1"]), member("b", ["b0", "a2"], taught=["b1"]), member("c")]
    data = Labelled(texts, np.array([0, 0, 1, 1, 2]), members, competing=True)
    folds = data.folds(2)
    assert sorted(row for _, held_out in folds for row in held_out) == [0, 1, 2, 3, 4]
    for training, held_out in folds:
        declared = data.declared(training, held_out)
        known = [
            text for each in declared for text in (*each.spec.examples, *(t.text for t in each.teachings))
        ]
        assert set(known) == {"a0", "b0", *(texts[row] for row in training)}
        assert "a2" not in declared[1].spec.examples


def test_in_a_group_only_a_row_of_nobodys_is_a_counter_example_and_only_for_its_nearest_member():
    vectors = np.array([[1, 0], [0, 1], [0.6, 0.8]], np.float32)
    labels, members = np.array([0, 1, NOBODY]), [member("a"), member("b")]
    for competing, counters in ((True, [[], [2]]), (False, [[1, 2], [0, 2]])):
        data = Labelled(["a", "b", "x"], labels, members, competing, vectors)
        assert [rows.tolist() for rows in data.counter_examples(np.arange(3))] == counters
