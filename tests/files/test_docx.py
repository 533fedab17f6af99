"""A Word file gives what Word shows of it."""

import io
import zipfile
from pathlib import Path

import pytest

from sembus._files.documents import docx
from sembus._files.documents.markdown import Unreadable

# The synthetic lease.fodt, as LibreOffice 7.4 saved it.
LEASE = Path(__file__).with_name("documents") / "lease.docx"


def changed(old, new):
    """The lease, with a change to the XML of its body."""
    copy = io.BytesIO()
    with zipfile.ZipFile(LEASE) as lease, zipfile.ZipFile(copy, "w") as archive:
        assert old.encode() in lease.read("word/document.xml")
        for name in lease.namelist():
            data = lease.read(name)
            archive.writestr(name, data.replace(old.encode(), new.encode()) if "document" in name else data)
    return copy.getvalue()


@pytest.fixture
def lease(convert):
    return " ".join(convert("docx", LEASE.read_bytes()).text.split())


def test_hidden_text_deletions_and_comments_stay_out(lease):
    assert "Our offer is 900 euros. It is paid monthly." in lease
    assert [nut for nut in ("walnuts", "almonds", "hazelnuts", "pecans", "cashews") if nut in lease] == []


def test_page_headers_footers_notes_and_text_boxes_are_read_once(lease):
    assert lease.startswith("Lease for the Juniper warehouse # Synthetic lease")
    assert [lease.count(text) for text in ("Juniper", "K-77", "By bank transfer", "Wear gloves")] == [1] * 4


def test_equations_and_superscripts_keep_their_meaning(lease):
    assert r"The area is $A=\frac{d^{2}}{4}$ at most." in lease
    assert "10^6 cycles. Write to it_desk@example.com." in lease


def test_lists_and_headings_have_the_numbers_that_word_shows(lease):
    for numbered in ("# Article 2 Upkeep", "(b) Mind the drain.", "2.b.1 It clogs.", "3. Change the filter."):
        assert numbered in lease


def test_a_merged_cell_moves_no_other(convert):
    assert "| Inland | small | 4.50 |\n|  | large | 9.80 |" in convert("docx", LEASE.read_bytes()).text


def test_signs_are_spelt_out_and_what_gives_no_text_is_named(convert):
    signs = '<w:t>E</w:t><w:noBreakHyphen/><w:t>87 [5*3]</w:t><w:sym w:font="Symbol" w:char="F0B1"/>'
    signs += '</w:r><w:r><w:rPr><w:position w:val="8"/></w:rPr><w:t>2</w:t>'
    content = convert("docx", changed("<w:body>", f"<w:body><w:p><w:r>{signs}</w:r></w:p><w:altChunk/>"))
    assert "E-87 [5*3]±^2" in content.text
    assert content.warnings == ("has inserted files, which give no text",)


def test_formatting_does_not_count_towards_the_limit_of_nodes(convert, monkeypatch):
    monkeypatch.setattr(docx, "MAX_DOCX_NODES", 5000)
    run = "<w:r><w:rPr>" + '<w:sz w:val="22"/><w:lang w:val="en"/><w:b/>' * 3 + "</w:rPr><w:t>ho</w:t></w:r>"
    assert "ho" * 1000 in convert("docx", changed("<w:body>", f"<w:body><w:p>{run * 1000}</w:p>")).text
    with pytest.raises(Unreadable, match="more than 5,000 XML elements"):
        convert("docx", changed("<w:body>", "<w:body>" + "<w:p/>" * 5000))
