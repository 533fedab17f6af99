"""Documents and YAML."""

import pytest

from sembus._files import read_documents, read_yaml
from sembus.errors import InvalidInput, TooLarge


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return name

    return save


def test_a_folder_gives_its_text_and_markdown_files(save):
    save("docs/fees.md", "\ufeff# Fees\r\n\r\nBags cost extra.\r\n")
    save("docs/sub/notes.txt", "Plain.")
    save("docs/empty.md", "\n")
    save("docs/logo.png", "\0")
    save("docs/.git/x.md", "hidden")
    remarks = []
    assert read_documents(["docs", "./docs/fees.md"], report=remarks.append) == [
        {"id": "docs/fees.md", "title": "Fees", "kind": "markdown", "text": "# Fees\n\nBags cost extra.\n"},
        {"id": "docs/sub/notes.txt", "title": "notes", "kind": "text", "text": "Plain."},
    ]
    assert remarks == ["docs/empty.md is empty, and is skipped"]


@pytest.mark.parametrize(
    ("markdown", "title"),
    [
        ('---\ntitle: "Fees: 2030"\n---\n# Other', "Fees: 2030"),
        ("---\n# a comment\n---\n## C# tips ##", "C# tips"),
        ("```sh\n# a comment\n```\nFees\n====", "Fees"),
        ("No heading.", "page"),
    ],
)
def test_the_title_is_the_front_matters_or_the_first_heading(save, markdown, title):
    assert read_documents([save("page.md", markdown)])[0]["title"] == title


def test_rows_are_documents_and_a_bad_one_refuses_the_batch(save):
    table = "ID;Title;Text;year\n007;1984;A novel;1949\n"
    assert read_documents([save("books.csv", table)]) == [
        {"id": "007", "title": "1984", "text": "A novel", "year": 1949}
    ]
    with pytest.raises(InvalidInput, match="line 3"):
        read_documents([save("books.csv", table + "008;short\n")])
    with pytest.raises(InvalidInput, match="two documents have the id '007'"):
        read_documents([save("books.csv", table + "007;a;b;1\n")])
    with pytest.raises(InvalidInput, match=r"cannot read absent\.md"):
        read_documents(["absent.md"])


def test_yaml_scalars_stay_as_typed_unless_json_would_read_them(save):
    text = "\ufeffa: [NO, on, 007, 12:30, 2030-02-31, 1_000, 7, -0.5, 1e3, true, null]\t\r\n1: x\r\n---\r\n"
    assert read_yaml(save("s.yaml", text)) == [
        {"a": ["NO", "on", "007", "12:30", "2030-02-31", "1_000", 7, -0.5, 1000.0, True, None], "1": "x"}
    ]


def test_yaml_anchors_share_settings(save):
    assert read_yaml(save("s.yaml", "- &a {x: 1, y: 1}\n- {<<: *a, y: 2}")) == [
        [{"x": 1, "y": 1}, {"x": 1, "y": 2}]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3 .the key 'a' is repeated"),
        ("a:\n\tb: 1", "line 2"),
        ("a: !!python/name:len", "line 1"),
        ("a: !!int x", "not valid YAML"),
        ("a: \x01", "not valid YAML"),
    ],
)
def test_bad_yaml_is_one_line_of_error(save, text, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        read_yaml(save("s.yaml", text))
    assert "\n" not in str(refusal.value)


def test_yaml_that_expands_without_bound_is_refused(save):
    doubling = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for text in (doubling, "&a [*a]", "[" * 600):
        with pytest.raises(TooLarge):
            read_yaml(save("s.yaml", text))
