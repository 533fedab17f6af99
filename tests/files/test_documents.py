"""Documents and YAML."""

import shutil
import zipfile
from pathlib import Path

import pytest

from sembus import _files
from sembus._files import read_yaml
from sembus._files.documents import converter, reading
from sembus.errors import InvalidInput, TooLarge
from sembus_retrieval.storage.text.markdown import outline

# The synthetic handbook.html, as LibreOffice 7.4 and Chromium saved it.
SAMPLES = Path(__file__).with_name("documents")


def read_documents(paths, **options):
    return list(_files.read_documents(paths, **options).by_id.values())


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
    assert remarks == [
        "docs/empty.md is empty, and is skipped",
        "skipped docs/logo.png: it is of an unknown kind; save it as PDF, DOCX, HTML, Markdown or text",
    ]


@pytest.mark.parametrize(
    ("markdown", "title"),
    [
        ('---\ntitle: "Fees: 2030"\n---\n# Other', "Fees: 2030"),
        ("---\n# a comment\n---\n## C# tips ##", "C# tips"),
        ("```sh\n# a comment\n```\nFees\n====", "Fees"),
        ("No heading.", "page"),
        ('+++\n# a comment\ntitle = "Fees = \\"low\\""\n[extra]\ntitle = "No"\n+++\n# Other', 'Fees = "low"'),
        ("+++\n# a comment\ndraft = true\n+++\n# Fees", "Fees"),
        ("---\ntitle: >-\n  Fees for\n  bags\n---\n# Other", "Fees for bags"),
        ("\n---\nTitle: 007 # a comment\n---\n", "007"),
        ("---\ntitle: Fees: 2030\n---\n# Other", "Fees: 2030"),
        ("<!--\n# Draft\n-->\n# The `fees` [table](t.md) &amp; *more*", "The fees table & more"),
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


@pytest.fixture(scope="module")
def samples():
    return {Path(document["id"]).name: document for document in read_documents([SAMPLES])}


@pytest.mark.parametrize(
    "name", ["handbook.html", "libreoffice.html", "libreoffice.docx", "libreoffice.pdf", "chromium.pdf"]
)
def test_each_format_gives_the_same_headings_and_words(samples, name):
    document = samples[name]
    assert (document["title"], document["kind"]) == ("Office handbook", name.partition(".")[2])
    text = document["text"]
    headings = [line for line in text.splitlines() if line.startswith("#")]
    assert headings == ["# Office handbook", "## Parking", "## Printers", "## Meals", "### Allergies"]
    words = " ".join(text.split())
    assert "10.0.1.2 shows E8711 when its toner is empty. Write to it_desk@example.com." in words
    assert "Crème brûlée costs 4 €." in words and "Friday" in words
    assert len(text) < 700 and "secret" not in text
    assert ["Meals" in page for page in text.split("\f")] == ([False, True] if "pdf" in name else [True])


def test_a_page_is_read_in_the_encoding_that_it_declares_and_its_tags_may_stay_open(tmp_path):
    (tmp_path / "a.htm").write_bytes('<meta charset="iso-8859-1"><h1>Café €</h1>'.encode("cp1252"))
    (tmp_path / "b.html").write_bytes(("<h1>Café €</h1>" + "<p>open" * 2000).encode("utf-16"))
    assert [document["title"] for document in read_documents([tmp_path])] == ["Café €"] * 2


def test_each_file_that_cannot_be_read_is_named_with_its_cause_and_the_others_go_in(tmp_path):
    for name in ("locked.pdf", "scanned.pdf", "chromium.pdf"):
        shutil.copy(SAMPLES / name, tmp_path)
    for kind in ("pdf", "docx"):
        (tmp_path / f"cut.{kind}").write_bytes((SAMPLES / f"libreoffice.{kind}").read_bytes()[:-300])
    with zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("word/document.xml", b"<a/>" * 1000)
        bomb.filelist[0].file_size = 3 << 30  # as the directory of a real one says
    (tmp_path / "locked.docx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500))
    (tmp_path / "huge.md").write_text("word " * 1_000_000)
    (tmp_path / "huge.html").write_text("<p>word</p>" * 300_000)
    (tmp_path / "latin.html").write_bytes("<p>café</p>".encode("cp1252"))
    (tmp_path / "rows.csv").write_text("id,text\n")
    for name in ("sheet.xlsx", "photo.jpg"):
        (tmp_path / name).write_bytes(b"\xff\xd8\0")
    causes = {
        "bomb.docx": "unpacks to 3,072 MiB",
        "cut.docx": "is cut short",
        "cut.pdf": "is cut short",
        "huge.html": "has more than 400,000 tags",
        "huge.md": "has more text than",
        "latin.html": "is not utf-8",
        "locked.docx": "is locked",
        "locked.pdf": "is locked",
        "photo.jpg": "is of an unknown kind",
        "rows.csv": "holds rows",
        "scanned.pdf": "is scanned",
        "sheet.xlsx": "is of an unknown kind",
    }
    remarks = []
    named = [tmp_path / "photo.jpg", tmp_path / "sheet.xlsx"]
    found = _files.read_documents([tmp_path, *named], source="s", report=remarks.append)
    assert list(found.by_id) == ["s/chromium.pdf"] and found.skipped == {f"s/{name}" for name in causes}
    for remark, (name, cause) in zip(remarks, causes.items(), strict=True):
        assert remark.startswith(f"skipped {tmp_path / name}: it {cause}")


def test_a_file_that_takes_too_long_ends_only_its_own_reader(save, monkeypatch):
    monkeypatch.setattr(converter, "MAX_FILE_SECONDS", 0.5)
    remarks = []
    paths = [
        save("slow.html", "<p style=display:block>a<sup>2</sup>" * 130_000),
        save("quick.html", "<p>word</p>"),
    ]
    assert [document["id"] for document in read_documents(paths, report=remarks.append)] == ["quick.html"]
    assert len(remarks) == 1 and "slow.html: it crashed its reader, or took over" in remarks[0]


def test_too_many_documents_are_refused_before_any_is_read(save, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BATCH_DOCUMENTS", 2)
    remarks = []
    for paths in (
        [save(f"{number}.pdf", "damaged") for number in range(3)],
        [save("r.csv", "id,text" + "\n,a" * 3)],
        [save("long.csv", "id,text" + "\n,a" * 300)],
        [save("r.json", "[{}, {}, {}, no JSON")],
    ):
        with pytest.raises(TooLarge, match="at most 2 documents"):
            read_documents(paths, report=remarks.append)
    assert remarks == []


def test_a_source_gives_the_same_ids_from_anywhere(save, tmp_path):
    save("docs/sub/cafe\u0301.md", "Text")
    for path in ("docs", "./docs/", tmp_path / "docs", "docs/sub/.."):
        [document] = read_documents([path], source="wiki")
        assert (document["id"], document["source"]) == ("wiki/sub/caf\u00e9.md", "wiki")
    assert read_documents([save("r.csv", "id,text\n1,a\n")], source="wiki")[0]["id"] == "wiki/1"
    with pytest.raises(InvalidInput, match="has a column `source`"):
        read_documents([save("r.csv", "id,text,source\n1,a,b\n")], source="wiki")


def test_yaml_scalars_stay_as_typed_unless_json_would_read_them(save):
    text = "\ufeffa: [NO,on,007, 12:30, 2030-02-31, 1_000, 7, -0.5, 1e3, 52E11, true, ~]\t\r\n1: x\r\n---\r\n"
    assert read_yaml(save("s.yaml", text)) == [
        {
            "a": ["NO", "on", "007", "12:30", "2030-02-31", "1_000", 7, -0.5, 1000.0, "52E11", True, None],
            "1": "x",
        }
    ]


def test_yaml_may_be_pasted_from_a_chat_or_a_page(save):
    text = "```yaml\na:\n\u00a0\u00a0-\u00a0b:\u00a0c\u00a0d\n```\n"
    assert read_yaml(save("s.yaml", text)) == [{"a": [{"b": "c\u00a0d"}]}]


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


def test_toml_front_matter_is_no_part_of_a_passage():
    text = '+++\n# a comment\ntitle = "Fees"\n+++\n# Bags\n'
    found = outline(text)
    assert (text[found.start :], [heading.text for heading in found.headings]) == ("# Bags\n", ["Bags"])
