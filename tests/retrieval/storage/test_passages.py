import base64
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.storage.text.passages import MAX_SECTIONS, Passages, text_in

ROOT = Path(__file__).parents[3]
IMAGE = base64.b64encode(random.Random(0).randbytes(11_000)).decode()


def artifact_of(text, title="Title", type="Document", **payload):
    return StoredArtifact(
        type=type,
        payload={"title": title, "text": text, **payload},
        text_fields=["title", "text"],
        producer="a",
        id="a",
        revision=1,
        created_at=datetime.now(UTC),
    )


def cited(*arguments, **payload):
    artifact = artifact_of(*arguments, **payload)
    made = Passages.of(artifact, None)
    stored = Passages(made.text, made.packed)
    assert stored.chunks == made.chunks
    return [stored.cite(artifact, text_in(artifact, None), n) for n in range(len(stored.chunks))]


def test_each_section_is_a_passage_with_its_headings_and_lines():
    text = "# Handbook\n\n## Leave\n\nTwenty days.\n\n### *Sick* `leave`\nCall.\n\nParking\n---\nLevel two.\n"
    assert [(each.heading, each.lines, each.text) for each in cited(text, "Handbook")] == [
        ("Handbook > Leave", (1, 5), "# Handbook\n\n## Leave\n\nTwenty days."),
        ("Handbook > Leave > Sick leave", (7, 8), "### *Sick* `leave`\nCall."),
        ("Handbook > Parking", (10, 12), "Parking\n---\nLevel two."),
    ]


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_no_passage_of_the_manual_ends_with_a_heading_or_doubles_the_title(page):
    text = page.read_text()
    lines = text.split("\n")
    for passage in cited(text, lines[0].lstrip("# "), kind="markdown"):
        assert not passage.text.rpartition("\n")[2].startswith("## ")
        assert [span.field for span in passage.spans] == ["text"] * len(passage.spans)
        assert passage.text[:20] in "\n".join(lines[passage.lines[0] - 1 : passage.lines[1]])


@pytest.mark.parametrize(
    "between",
    [
        f"![chart](data:image/png;base64,{IMAGE})",
        f'<img src="data:image/png;base64,{IMAGE}">',
        "\n".join(IMAGE[at : at + 76] for at in range(0, len(IMAGE), 76)),
        "<script>\nvar hidden = 1;\n\n# hidden\n</script>",
        "<div><STYLE>p { hidden: 1 }\n\n    a { hidden: 2 }</STYLE></div>",
        "<!--\n# hidden\n-->",
    ],
    ids=range(6),
)
def test_what_is_no_text_is_in_no_passage(between):
    text = f"# Report\n\nSales rose.\n\n{between}\n\nCosts fell.\n"
    [passage] = cited(text)
    assert "Sales rose." in passage.text and "Costs fell." in passage.text and len(passage.text) < 70
    assert "hidden" not in passage.text and passage.heading == "Report"
    assert passage.text == " ".join(text[span.start : span.end] for span in passage.spans)


def test_code_is_text_and_has_no_headings():
    text = "# Page\n\nWrite `<script>` so:\n\n```\n# no heading\n<script>alert(1)</script>\n```"
    assert [(each.heading, each.text) for each in cited(text)] == [("Page", text)]


def test_front_matter_is_not_cited_and_its_lines_count():
    [passage] = cited("---\ntitle: >-\n  Title\n---\n\nBody.\n")
    assert (passage.text, passage.heading, passage.lines) == ("Body.", None, (6, 6))


def test_a_passage_of_a_pdf_is_on_one_page():
    found = cited("First.\f\f# Terms\nThird.\fFourth.", kind="pdf")
    assert [(p.page, p.heading, p.lines) for p in found] == [
        (1, None, None),
        (3, "Terms", None),
        (4, "Terms", None),
    ]


@pytest.mark.parametrize("options", [{"kind": "text"}, {"type": "Ticket"}])
def test_plain_text_is_not_read_as_markdown(options):
    text = "# one\n<script>x</script>\n# two\nb"
    assert [(each.text, each.heading) for each in cited(text, **options)] == [(f"Title {text}", None)]


@pytest.mark.parametrize("piece", ["# a\nb\n", "a\f"])
def test_endless_sections_or_pages_do_not_make_a_vector_for_each(piece):
    assert len(cited(piece * 3 * MAX_SECTIONS)) <= MAX_SECTIONS + 1


PIECES = [
    "# ",
    "word ",
    "é",
    "\n",
    "\r\n",
    "\r",
    "\f",
    "\x1f",
    "---\n",
    "<!--",
    "-->",
    "```",
    "    ",
    "x " * 150,
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join), st.sampled_from(["", "word", "Other"]))
def test_passages_are_in_order_and_quote_the_payload(text, title):
    fields, ends = {"title": title, "text": text}, {}
    for passage in cited(text, title):
        assert (
            passage.text.split() == " ".join(fields[s.field][s.start : s.end] for s in passage.spans).split()
        )
        assert passage.text.strip()
        for span in passage.spans:
            assert span.start >= ends.get(span.field, 0)
            ends[span.field] = span.end
