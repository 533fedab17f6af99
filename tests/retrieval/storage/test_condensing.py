from hypothesis import given, settings
from hypothesis import strategies as st

from sembus_retrieval.storage.text.condensing import condensed
from sembus_retrieval.storage.text.passages import Passages
from tests.retrieval.storage.test_passages import artifact_of

LOG = "".join(f"12:00:{n:02} WARN retry {n} of /srv/app/releases/9f8e7d6c/worker.py\n" for n in range(60))


def test_the_model_reads_a_repeated_line_once_and_the_words_of_a_path():
    passages = Passages.of(artifact_of(f"The export hangs.\n{LOG}It began after the upgrade.\n"), None)
    read = "\n".join(passages.for_model())
    assert "The export hangs." in read and "It began after the upgrade." in read
    assert "12:00:00 WARN retry 0 of srv app releases worker" in read
    assert len(read) < len(LOG) / 3
    assert "".join(passages.texts()).count("9f8e7d6c") == 60


def test_each_section_keeps_a_line_that_another_has_too():
    text = "# Small\n\nThe price is 10 a month.\n\n# Large\n\nThe price is 90 a month.\n"
    small, large = Passages.of(artifact_of(text), None).for_model()
    assert "price is 10" in small and "price is 90" in large


def test_a_text_of_one_passage_is_read_as_it_is():
    passages = Passages.of(artifact_of("see /srv/app/releases/9f8e7d6c/worker.py\nok\nok"), None)
    assert passages.for_model() == passages.texts()
    assert "9f8e7d6c" in passages.for_model()[0]


def test_a_script_without_spaces_is_kept():
    texts = [
        "请求在升级之后一直没有返回而且日志里也没有任何错误信息",
        "导出功能在昨天晚上之前都是完全正常工作的没有问题",
    ]
    assert condensed(texts) == texts


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab1 \n\r\f/-é", min_size=1).filter(str.strip)))
def test_no_passage_becomes_blank(passages):
    result = condensed(passages)
    assert len(result) == len(passages) and all(each.strip() for each in result)
