import unicodedata

import pytest

from sembus_core.unicode import normalize, slices


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
@pytest.mark.parametrize("words", ["Cafe\u0301\u0316 ", "\u1112\u1161\u11ab ", "が\u304b\u3099", "कि़ताब "])
def test_slices_normalise_as_the_whole_does(form, words):
    assert normalize(form, words * 999) == unicodedata.normalize(form, words * 999)


def test_a_run_of_marks_is_cut_because_its_cost_is_its_square():
    text = "e" + "\u0301\u0316" * 100_000
    assert "".join(slices(text)) == text and max(map(len, slices(text))) < 2000
