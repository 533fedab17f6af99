"""A page gives what a browser shows of it."""

import pytest

from sembus._files.documents.markdown import Unreadable


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "10<sup>6</sup> x<sup>n+1</sup> 1<sup>st</sup> H<sub>2</sub>O 101<sub>2</sub>",
            "10^6 x^(n+1) 1st H2O 101_2",
        ),
        ("<math><msup><mn>10</mn><mn>6</mn></msup><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "10^6(1/2)"),
        ("<style>.c{vertical-align:super}</style>10<span class=c>6</span>", "10^6"),
        (
            "<ol style='list-style-type: lower-roman'><li>a<li style='DISPLAY: NONE'>no<li>b</ol>",
            "i. a ii. b",
        ),
        ("<font size=2>" * 600 + "<p>a</p><script>no</script><p>10<sup>6</sup>", "a 10^6"),
        ("<div>a" * 600 + "<script>no</script>", " ".join("a" * 600)),
        ("<address>a</address><center>b</center><fieldset><legend>c</legend>d</fieldset>", "a b c d"),
        ("<details><summary>a</summary>b</details><button>c</button><button>d</button>", "a b c d"),
        ("<style>i{display:block} p{display:flex}</style><i>a</i><i>b</i><p><b>c</b><b>d</b>", "a b c d"),
        ("<style>.x{display:none}</style><p class=x>no<p style='visibility: hidden'>no<p>a", "a"),
        ("<style>body,p{display:none} .x{display:block} p:odd{display:none}</style><p class=x>a", "a"),
        ("<style>@media print{p{display:none}}</style><p>a", "a"),
        ("<input value=a><input type=hidden value=no><select><option>no<option selected>b</select>", "a b"),
        (
            "<ol type=a start=26><li>x<li><p>y</ol><ol type=I reversed start=4><li>x<li>y",
            "z. x aa. y IV. x III. y",
        ),
        (
            "re&shy;im<wbr>burse it_desk <b>bo</b>ld <a href=x>link</a> [1] - a",
            "reimburse it_desk bold link [1] - a",
        ),
        ("<p># of seats<br>---<pre># code</pre>", r"\# of seats \--- ``` # code ```"),
        ("<table><tr><td><h2>a</h2>b<td>c</table>", "## a b c"),
    ],
)
def test_the_words_are_those_on_the_screen(convert, html, text):
    assert " ".join(convert("html", html).text.split()) == text


def test_head_and_body_may_be_left_out(convert):
    content = convert("html", "<!DOCTYPE html>\n<title>Hours</title>\n<main><p>It shuts at six.</p></main>")
    assert (content.title, content.text) == ("Hours", "It shuts at six.\n")


def test_a_cell_stands_under_each_header_and_in_each_row_that_it_spans(convert):
    rows = [
        "<th>Zone<th>Size<th>Price",
        "<td rowspan=2>In<td>S<td>4<br>5",
        "<td>L<td>9",
        "<td colspan=2>Out<td>7",
    ]
    assert convert("html", "<table><tr>" + "<tr>".join(rows)).text.splitlines() == [
        "| Zone | Size | Price |",
        "| --- | --- | --- |",
        "| In | S | 4 5 |",
        "| In | L | 9 |",
        "| Out | Out | 7 |",
    ]


@pytest.mark.parametrize(
    ("start", "codec", "text"),
    [
        ("<meta charset=us-ascii>", "cp1252", "“5 €”"),
        ("<meta charset=gb2312>", "gbk", "朱镕基"),
        ("<meta charset=x-sjis>", "cp932", "①番"),
        ("<meta charset=utf-16>", "utf-8", "café"),
        ("<meta charset=unheard-of>", "utf-8", "café"),
        ("<!-- <meta charset=koi8-r> -->", "utf-8", "café"),
        ('<?xml version="1.0" encoding="koi8-r"?>', "koi8-r", "чай"),
    ],
)
def test_a_charset_label_means_what_it_means_to_browsers(convert, start, codec, text):
    assert convert("html", f"{start}<p>{text}".encode(codec)).text == f"{text}\n"


def test_what_gives_no_text_is_named(convert):
    content = convert("html", b"<meta charset=utf-8><iframe src=a.html></iframe>caf\xe9" + b" word" * 100)
    assert ["embeds other pages" in content.warnings[0], "lost: 1" in content.warnings[1]] == [True, True]
    with pytest.raises(Unreadable, match="not in the encoding that it declares"):
        convert("html", "<meta charset=utf-8>чай".encode("cp1251"))


def test_long_lists_and_unclosed_tags_are_read_whole(convert):
    assert convert("html", "<font size=2>word " * 600).text.split() == ["word"] * 600
    assert convert("html", "<ol>" + "<li>item" * 30_000).text.endswith("30000. item\n")


def test_spans_cannot_blow_up_a_small_page(convert):
    with pytest.raises(Unreadable, match="more text than"):
        convert("html", "<table>" + "<tr><td colspan=1000 rowspan=6000>a<td>b" * 3000)
