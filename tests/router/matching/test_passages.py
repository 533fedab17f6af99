from hypothesis import given
from hypothesis import strategies as st

from sembus_router.matching.passages import split


def cut(text):
    return [text[start:end] for start, end in split(text)]


def test_a_text_of_32_words_is_one_untrimmed_passage():
    text = " " + "word " * 32
    assert cut(text) == [text]


def test_a_blank_text_has_no_passage():
    assert cut("") == cut(" \n\u3000") == []


def test_a_full_sentence_is_not_blurred_by_its_neighbours():
    first, second = ("one " * 20 + "end.", "two " * 20 + "end.")
    assert cut(f"{first} {second}") == [first, second]


def test_text_without_spaces_is_cut_too():
    assert [len(passage) for passage in cut("退" * 60)] == [32, 32, 32]


@given(st.text(st.sampled_from("ab .!\n退é"), max_size=400))
def test_passages_leave_out_nothing_but_white_space(text):
    covered = {position for start, end in split(text) for position in range(start, end)}
    assert all(character.isspace() or position in covered for position, character in enumerate(text))
