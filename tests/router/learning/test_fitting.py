"""The arithmetic of fitting, on synthetic clusters of unit vectors."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sembus_router.learning import Fit, TrainingSet, classifier

DIMENSION = 96
NONE = np.zeros((0, DIMENSION), dtype=np.float32)


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def near(topic, count, seed=0, noise=0.7):
    """Texts on a topic, which is an axis."""
    scatter = np.random.default_rng([topic, seed]).normal(size=(count, DIMENSION))
    return unit(np.eye(DIMENSION)[topic] + noise * unit(scatter))


def training_set(examples=NONE, queries=NONE, counters=NONE):
    return TrainingSet(queries, examples, counters)


def winners(training_sets, vectors):
    """As the router decides: a member's position, or -1."""
    prediction = Fit(training_sets).predict(vectors)
    best = (prediction.score if prediction.probability is None else prediction.probability).argmax(axis=1)
    accepted = (prediction.fits & ~prediction.countered)[np.arange(len(best)), best]
    return np.where(accepted, best, -1)


@pytest.mark.parametrize("count", [1, 2, 3, 10, 300])
def test_positive_examples_alone_define_a_subscription(count):
    alone = [training_set(near(0, count))]
    assert (winners(alone, near(0, 50, seed=1, noise=0.5)) == 0).all()
    assert (winners(alone, near(1, 50)) == -1).all()
    assert Fit(alone).predict(near(0, 1)).probability is None


def test_a_query_with_counter_examples_keeps_its_cosine_and_the_default_threshold():
    query, texts = near(0, 1), near(0, 5, seed=1)
    prediction = Fit([training_set(queries=query, counters=near(1, 2))]).predict(texts)
    assert prediction.score == pytest.approx(texts @ query.T, abs=1e-5)
    assert prediction.threshold == pytest.approx(0.4)


def test_tighter_examples_set_a_higher_threshold():
    tight, loose = (Fit([training_set(near(0, 10, noise=noise))]).thresholds[0] for noise in (0.4, 1.2))
    assert tight > loose + 0.1


@pytest.mark.parametrize("members", [2, 3, 5, 60])
@pytest.mark.parametrize("examples", [0, 1, 10])
def test_a_group_picks_the_right_member_and_refuses_strangers(members, examples):
    group = [training_set(near(t, examples), queries=near(t, 1, seed=9, noise=0.3)) for t in range(members)]
    texts = np.vstack([near(t, 5, seed=1) for t in range(members)])
    assert (winners(group, texts) == np.repeat(range(members), 5)).mean() >= 0.9
    assert (winners(group, near(90, 50)) == -1).mean() >= 0.9


def test_a_member_with_one_row_holds_its_own_against_a_large_one():
    group = [training_set(near(0, 500)), training_set(near(1, 1))]
    assert (winners(group, near(1, 50, seed=1)) == 1).all()


def test_a_member_fits_whatever_its_rivals_score():
    between = unit(np.eye(DIMENSION)[:1] + 0.9 * np.eye(DIMENSION)[1:2])
    prediction = Fit([training_set(near(t, 10, noise=1)) for t in range(3)]).predict(between)
    assert prediction.fits.tolist() == [[True, True, False]]


@pytest.mark.parametrize("size", [1, 10, 400])
def test_one_correction_changes_the_decision_for_that_text(size):
    text, first, second = near(0, 1, seed=5, noise=0.2), near(0, size), near(1, size)
    assert winners([training_set(first), training_set(second)], text) == [0]
    assert winners([training_set(first), training_set(np.vstack([second, text]))], text) == [1]
    assert winners([training_set(first, counters=text), training_set(second)], text) == [-1]
    assert winners([training_set(first, counters=text)], text) == [-1]
    assert winners([training_set(second)], text) == [-1]
    assert winners([training_set(np.vstack([second, text]))], text) == [0]


def test_the_runner_up_gets_what_the_winner_was_warned_of():
    text = unit(np.eye(DIMENSION)[:1] + 0.8 * np.eye(DIMENSION)[1:2])
    first, second = near(0, 10, noise=1), near(1, 10, noise=1)
    assert winners([training_set(first), training_set(second)], text) == [0]
    assert winners([training_set(first, counters=text), training_set(second)], text) == [1]


@pytest.mark.parametrize("others", [0, 1, 20])
def test_members_taught_alike_tie_exactly(others):
    rows = near(0, 7)
    group = [
        training_set(rows),
        *(training_set(near(t + 1, 7)) for t in range(others)),
        training_set(rows[::-1]),
    ]
    probability = Fit(group).predict(near(0, 40, seed=1)).probability
    assert (probability[:, 0] == probability[:, -1]).all()


def test_neither_the_order_of_examples_nor_repeats_change_a_fit():
    first, second, texts = near(0, 9), near(1, 9), near(0, 20, seed=1)
    one = Fit([training_set(first), training_set(second)]).predict(texts)
    other = Fit([training_set(np.vstack([first[::-1], first])), training_set(second)]).predict(texts)
    assert (one.probability == other.probability).all()
    assert (one.threshold == other.threshold).all()


def test_a_verdict_does_not_depend_on_the_rest_of_the_batch():
    fitted, texts = Fit([training_set(near(t, 10)) for t in range(4)]), near(0, 700, seed=1, noise=2)
    assert fitted.predict(texts).probability[600] == pytest.approx(
        fitted.predict(texts[600:601]).probability[0], abs=1e-4
    )
    assert fitted.predict(NONE).score.shape == (0, 4)


def test_rows_past_the_classifiers_budget_still_count(monkeypatch):
    monkeypatch.setattr(classifier, "MAX_ROWS", 40)
    stray = near(0, 1, seed=3)
    group = [
        training_set(near(0, 200)),
        training_set(np.vstack([near(1, 200), stray])),
        training_set(near(2, 2)),
    ]
    texts = np.vstack([stray, *(near(t, 3, seed=1, noise=0.4) for t in range(3))])
    assert winners(group, texts).tolist() == [1, 0, 0, 0, 1, 1, 1, 2, 2, 2]


# Few directions, opposites among them, so that rows repeat, cancel out and contradict each other.
AXES = np.vstack([np.eye(3), -np.eye(3), unit(np.ones((1, 3)))]).astype(np.float32)
ROWS = st.lists(st.integers(0, len(AXES) - 1), max_size=4).map(lambda chosen: AXES[chosen])
TRAINING_SETS = st.builds(TrainingSet, ROWS, ROWS, ROWS).filter(
    lambda one: len(one.queries) or len(one.examples)
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.lists(TRAINING_SETS, min_size=1, max_size=4))
def test_any_training_sets_give_cosines_and_probabilities(training_sets):
    prediction = Fit(training_sets).predict(AXES)
    assert ((prediction.score >= 0) & (prediction.score <= 1)).all()
    assert (prediction.fits == (prediction.score >= prediction.threshold)).all()
    if len(training_sets) > 1:
        assert prediction.probability.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_scipy_is_not_imported_until_a_group_is_fitted():
    code = "import sys, sembus_router.learning; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
