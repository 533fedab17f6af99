import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sembus_embedder.windows import Window, pool, split


def as_bytes(texts):
    return [text.encode() for text in texts]


@given(st.text(st.sampled_from("ab \n退😀"), max_size=600), st.integers(4, 80))
def test_windows_fit_the_model_and_lose_no_character(text, limit):
    [windows] = split([text], as_bytes, limit)
    assert "".join(window.text for window in windows) == text
    assert all(len(window.tokens) <= limit for window in windows)


def test_a_text_that_fits_is_one_window():
    assert split(["x" * 10], as_bytes, 10) == [[Window("x" * 10, b"x" * 10)]]


def test_long_text_is_parted_between_words():
    [windows] = split([" ".join(["parcel"] * 500)], as_bytes, 100)
    assert {word for window in windows for word in window.text.split()} == {"parcel"}


def test_a_window_weighs_as_much_as_it_has_tokens():
    pooled = pool(list(np.eye(2, dtype=np.float32)), [Window("", b"123"), Window("", b"1234")])
    np.testing.assert_allclose(pooled, [0.6, 0.8], rtol=1e-6)
