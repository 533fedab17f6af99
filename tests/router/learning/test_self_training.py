"""Words and learning from traffic, on synthetic vectors."""

import numpy as np
import pytest

from sembus_router.learning import Fit, Rows, TrainingSet
from sembus_router.learning.self_training import Embedding, label, left_out_results, prior_from
from sembus_router.learning.words import WordIndex, words_of

DIMENSION = 64
NONE = np.zeros((0, DIMENSION), dtype=np.float32)


def near(topic, count, seed=0, noise=2.0):
    rows = np.eye(DIMENSION)[topic] + noise / 8 * np.random.default_rng([topic, seed]).normal(
        size=(count, DIMENSION)
    )
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def group(count, noise=2.0):
    return [TrainingSet(NONE, near(topic, count, noise=noise), NONE) for topic in range(4)]


def mixed(count, seed, noise=2.0):
    return np.vstack([near(topic, count, seed, noise) for topic in range(4)])


def test_words_tell_apart_what_vectors_do_not():
    texts = [["it crashes with an error", "a crash at the start"], ["please add an option", "add a setting"]]
    fit = Fit([TrainingSet(NONE, near(0, 1).repeat(2, 0), NONE, [*map(words_of, own)]) for own in texts])
    asked = [words_of("could you add a flag"), words_of("another error")]
    assert fit.predict(near(0, 2, seed=1), asked).winners().tolist() == [1, 0]


def test_the_three_ways_to_sum_shared_words_agree():
    rows = [words_of(f"the text number {n} of {n % 3} texts") for n in range(40)] + [words_of("...")]
    index, own, weights = WordIndex(rows), np.zeros((41, 41), np.float32), np.arange(41, dtype=np.float32)
    index.add_own_overlap(own)
    assert own == pytest.approx(index.overlap(rows), abs=1e-6)
    text = words_of("an unknown text of 2 texts")
    assert index.contributions(text, weights).sum() == pytest.approx(
        (index.overlap([text]) @ weights)[0], 1e-5
    )


def test_traffic_improves_a_group_with_few_examples():
    members, traffic, texts = group(5), Rows(mixed(200, 1)), mixed(200, 2)
    labels = label([Embedding(members, traffic, 0.4)])
    prior = prior_from(traffic.take(labels.rows), labels.members, 4)
    before, after = (
        (Fit(members, prior=each).predict(texts).winners() == np.repeat(range(4), 200)).mean()
        for each in (None, prior)
    )
    assert after > before + 0.02


def test_a_better_teacher_gives_better_labels():
    own, teacher = (Embedding(group(5, noise), Rows(mixed(100, 1, noise)), 0.1) for noise in (4, 1))
    alone, helped = (
        (labels.rows // 100 == labels.members).mean() for labels in (label([own]), label([own, teacher]))
    )
    assert helped > alone + 0.05


def test_traffic_that_belongs_to_nobody_is_not_labelled():
    assert not len(label([Embedding(group(8, 0.7), Rows(near(9, 50, noise=0.7)), 0.4)]).rows)


def test_one_correction_prevails_over_any_amount_of_traffic():
    text, members = near(0, 1, seed=3, noise=0.5), group(5, 0.7)
    prior = prior_from(Rows(near(0, 300, seed=1, noise=0.5)), np.zeros(300, np.intp), 4)
    members[1] = TrainingSet(NONE, np.vstack([members[1].examples, text]), NONE)
    assert Fit(members, prior=prior).predict(text).winners() == [1]


def test_estimates_never_judge_an_example_by_itself():
    members = group(4, 0.5)
    members[0] = TrainingSet(NONE, np.vstack([members[0].examples, near(1, 1, seed=7, noise=0.5)]), NONE)
    folds = left_out_results([Embedding(members, Rows(mixed(20, 1, 0.5)), 0.4)])
    assert [int(np.concatenate(each).sum()) for each in zip(*folds, strict=True)] == [16, 16]
