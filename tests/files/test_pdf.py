"""A PDF gives what its pages show, in the order in which they are read."""

import textwrap
from pathlib import Path

import pytest

from sembus._files.documents.markdown import Unreadable

# The synthetic harbour.html, as Chromium printed it.
HARBOUR = Path(__file__).with_name("documents") / "harbour.pdf"
STORIES = [
    "The cliff path starts behind the chapel and climbs through gorse to the old signal station, where a "
    "bench faces the open sea and the wind rarely drops before the evening comes.",
    "The marsh walk follows the dyke past the tide mill, and herons stand in the shallows from dawn until "
    "the water comes back over the mud.",
    "The town trail takes an hour and passes the rope works, the customs house and both of the inns, and it "
    "ends at the fish market on the quay.",
]
PHOTO = "q 595 0 0 842 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "


def pdf(*pages, fields=()):
    """A file with these content streams. PDFium finds the objects without a table of them."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [f"<</Subtype/Widget{field}>>" for field in fields]
    widgets = " ".join(f"{number} 0 R" for number in range(3, 3 + len(fields)))
    kids = []
    for page in pages:
        objects.append(f"<</Length {len(page)}>>stream\n{page}\nendstream")
        content = f"/Contents {len(objects) + 2} 0 R/Resources{font}/Annots[{widgets}]"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{content}>>")
        kids.append(f"{len(objects) + 2} 0 R")
    catalog = f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{widgets}]>>>>"
    objects = [catalog, f"<</Type/Pages/Count {len(kids)}/Kids[{' '.join(kids)}]>>", *objects]
    body = "".join(f"{number} 0 obj {each} endobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer <</Root 1 0 R>>\n%%EOF".encode("latin-1")


def put(x, y, text):
    return f"BT /F 11 Tf {x} {y} Td ({text}) Tj ET "


def across(*columns, stagger=0):
    """Columns, drawn from the top of the page downwards."""
    cells = [
        (14 * row + stagger * number, 30 + 540 // len(columns) * number, text)
        for number, column in enumerate(columns)
        for row, text in enumerate(column)
    ]
    return "".join(put(x, 560 - down, text) for down, x, text in sorted(cells))


@pytest.fixture
def words(convert):
    return lambda *pages, **options: " ".join(convert("pdf", pdf(*pages, **options)).text.split())


def test_a_printed_page_keeps_its_columns_tables_and_numbers(convert):
    text = convert("pdf", HARBOUR.read_bytes()).text
    assert (
        "| Zone | Parcel | Price |\n| Inland | small | 4.50 |\n|  | large | 9.80 |\n| Islands |  | 15" in text
    )
    text = " ".join(text.split())
    assert "10^6 cycles, and moves 40 m^3 of H2O" in text
    assert "their reimbursement from the well-known office" in text
    assert "if you want any juice. The ferry leaves the north pier every hour from seven until dusk" in text
    assert "| The crane lifts boats of up to twenty tonnes | By appointment with the yard" in text


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 595 0 cm "])
@pytest.mark.parametrize(("count", "stagger"), [(2, 0), (3, 0), (2, 6)])
def test_columns_that_are_drawn_line_by_line_are_read_one_after_the_other(words, count, stagger, turn):
    above = "A line that runs across the whole of the page, and that stands above all of the columns on it."
    columns = [textwrap.wrap(story, 84 // count) for story in STORIES[:count]]
    page = turn + put(30, 580, above) + across(*columns, stagger=stagger)
    assert words(page) == " ".join([above, *STORIES[:count]])


def test_a_table_is_read_by_rows_and_an_empty_cell_moves_no_other(words):
    page = across(
        ["Item", "Copper pipe, 15 mm", "Brass valve"], ["Count", "", "3"], ["Price", "4.50", "9.80"]
    )
    assert (
        words(page) == "| Item | Count | Price | | Copper pipe, 15 mm | | 4.50 | | Brass valve | 3 | 9.80 |"
    )


def test_a_table_does_not_take_the_columns_of_the_one_above_it(words):
    first = across(["Rule", "Late"], ["What happens when a parcel is lost on the way", "Nothing"])
    second = "".join(put(x, 530, text) for x, text in [(30, "Item"), (320, "2029"), (400, "2030")])
    assert words(first + second + put(30, 516, "Tax") + put(400, 516, "9")).endswith("2030 | | Tax | | 9 |")


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["claim a reim-", "bursement, today"], "claim a reimbursement, today"),
        (["error E-", "8711 on a well-", "known model"], "error E-8711 on a well-known model"),
        (["a co-op is a co-", "op"], "a co-op is a co-op"),
        (["both pre-", "and post-war"], "both pre- and post-war"),
    ],
)
def test_a_word_that_is_broken_at_the_end_of_a_line_is_whole(words, lines, text):
    assert words(across(lines)) == text


def test_a_word_that_is_broken_over_two_pages_is_on_the_first(convert):
    first, second = convert("pdf", pdf(across(["claim a reim-"]), across(["bursement today"]))).text.split(
        "\f"
    )
    assert (first.strip(), second.strip()) == ("claim a reimbursement", "today")


def test_values_in_a_form_stand_beside_their_labels(words):
    page = put(72, 700, "Name:") + put(90, 670, "Urgent") + put(72, 640, "Colour:") + put(72, 500, "Signed")
    fields = [
        "/FT/Tx/T(a)/V<FEFF005A006F00EB>/Rect[140 694 280 714]",
        "/FT/Btn/T(b)/V/Yes/AS/Yes/AP<</N<</Yes 2 0 R>>>>/Rect[72 668 84 680]",
        "/FT/Ch/Ff 131072/T(c)/V(r)/Opt[[(g)(Green)][(r)(Red)]]/Rect[140 634 280 654]",
        "/FT/Tx/T(d)/V(A note)/Rect[72 550 280 600]",
        "/FT/Tx/F 2/T(e)/V(hidden)/Rect[72 300 280 320]",
        "/FT/Tx/Ff 8192/T(f)/V(password)/Rect[72 200 280 220]",
    ]
    assert words(page, fields=fields) == "Name: Zoë [x] Urgent Colour: Red A note Signed"


def test_invisible_text_counts_only_over_a_scan(words):
    invisible = "3 Tr " + put(72, 600, "what the scanner made of it")
    assert words(put(72, 700, "Seen") + put(900, 650, "beside the page") + invisible) == "Seen"
    assert words(PHOTO + invisible) == "what the scanner made of it"


def test_a_scan_is_no_text_for_its_page_numbers_and_stamps(convert):
    scans = [PHOTO + put(290, 30, "1"), PHOTO + put(200, 30, "Scanned with a phone, page 2 of 2")]
    with pytest.raises(Unreadable, match="is scanned"):
        convert("pdf", pdf(*scans))
    outlines = "10 10 5 5 re f " * 200
    assert convert(
        "pdf", pdf(put(72, 600, STORIES[1][:60]), *scans, outlines, put(290, 30, "5"))
    ).warnings == (
        "has scanned pages, which give no text: 2, 3",
        "has pages that are only drawn, which give no text: 4",
    )
