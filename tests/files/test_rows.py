"""Files of rows give the same rows however they were saved."""

import json
from pathlib import Path

import pytest

from sembus._files import BadRow, Row, read_rows
from sembus.errors import InvalidInput

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="../shared/data is absent")

CLEAN = 'id,text,total\n007,"Lost card, again",1200.5\n008,Café refund,3\n'
FIELDS = [
    {"id": "007", "text": "Lost card, again", "total": 1200.5},
    {"id": "008", "text": "Café refund", "total": 3},
]


@pytest.fixture
def remarks():
    return []


@pytest.fixture
def read(tmp_path, remarks):
    """Gives the fields of each good row, and the line of each bad one."""

    def read(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_rows(path, report=remarks.append, **options)
        return [row.fields if isinstance(row, Row) else row.line for row in rows]

    return read


@pytest.mark.parametrize("columns", [(), ("id", "text")])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        "Tickets of March\n\n" + CLEAN,
        "Tickets of March,,\nExported,2030-03-31,\n,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("008", "id,text,total\n008"),
        "id;text;total\n007;Lost card, again;1.200,5\n008;Café refund;3\n",
        "id\ttext\ttotal\n007\tLost card, again\t1,200.50\n008\tCafé refund\t3\n",
        "id|text|total\n007|Lost card, again|1200.5\n008|Café refund|3\n",
        'id, text, total\n007, "Lost card, again", 1200.5\n008, Café refund, 3\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, saved, columns):
    assert read(saved, columns=columns) == FIELDS


def test_a_named_column_is_found_in_any_case_and_takes_the_given_spelling(read):
    expected = [{"ticket_id": "1", "Note": "a"}]
    assert read("Ticket ID,Note\n1,a\n", columns=["ticket_id"]) == expected
    assert read('{"TICKET_ID": "1", "Note": "a"}', "r.jsonl", columns=["ticket_id"]) == expected
    assert read('{"User": {"Name": "a"}}\n{"user": 1}', "r.jsonl", columns=["user.name"]) == [
        {"user": {"name": "a"}},
        2,
    ]


def test_a_repeated_column_loses_nothing_and_is_refused_only_when_named(read, remarks):
    table = "note,note,note_2\na,b,c\n"
    assert read(table) == [{"note": "a", "note_3": "b", "note_2": "c"}]
    assert "repeats the name 'note'" in remarks[0]
    with pytest.raises(InvalidInput, match="2 columns on line 1 are named 'note'"):
        read(table, columns=["note"])


@pytest.mark.parametrize(("name", "content"), [("r.csv", CLEAN), ("r.json", json.dumps(FIELDS))])
def test_a_missing_column_is_one_error_that_lists_the_others(read, name, content):
    with pytest.raises(InvalidInput, match="'body'; choose from 'id', 'text', 'total'"):
        read(content, name, columns=["body"])


def test_a_bad_row_is_reported_by_line_and_spoils_no_other(read):
    table = 'a,b\nx,"two\nlines"\nx,too,many\nshort\nx,"never closed\nx,kept\nx,"Help" it says\nx,"last"\n'
    assert [row if isinstance(row, int) else row["b"] for row in read(table)] == [
        *("two\nlines", 4, 5, 6, "kept", '"Help" it says', "last")
    ]
    lines = '{"a": 1}\n{"a": \n\n{"a": NaN}\n{"a": 1e999}\n"\\ud800"\n' + "[" * 100_000 + '\n{"a": 2}\n'
    assert read(lines, "r.jsonl") == [{"a": 1}, 2, 4, 5, 6, 7, {"a": 2}]
    assert read('[\n{"a": 1},\n{"a": NaN},\n{"a": 2}]', "r.json") == [{"a": 1}, 3, {"a": 2}]
    assert str(BadRow(7, "why")) == "line 7: why"


def test_one_column_keeps_its_commas(read):
    texts = ["Hello, world", "plain", "a; b", "more"]
    assert read("\n".join(["text", *texts])) == [{"text": text} for text in texts]
    assert read("text\na, b\nc, d\ne, f\n", columns=["text"])[0] == {"text": "a, b"}


def test_a_cell_may_hold_hundreds_of_kilobytes(read):
    long = "word, and\n" * 60_000
    assert read(f'id,text\na,"{long}"\n') == [{"id": "a", "text": long}]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " -2.5 ", "", "N/A", "1e3", ".5"], [1, -2.5, None, None, 1000.0, 0.5]),
        (["(5.25)", "5.25-", "１２．５", "#DIV/0!"], [-5.25, -5.25, 12.5, None]),
        (["1,5", "1 200,25"], [1.5, 1200.25]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["TRUE", "false", ""], [True, False, None]),
        (["01234", "12345", "23456", "34567"], None),
        (["12345678901234567890", "1"], None),
        (["+4915112345678"], None),
        (["2030-01-31", "31.01.2030", "1/2/30", "Jan 5", "9:30", "2030-02-31"], None),
        (["20300131", "20300201"], None),
        (["1", "inf", "1_000", "٣"], None),
    ],
)
def test_a_column_of_numbers_is_converted_and_codes_and_dates_stay_text(read, cells, values):
    rows = read("k,v\n" + "".join(f'k,"{cell}"\n' for cell in cells))
    assert json.dumps([row["v"] for row in rows]) == json.dumps(values or cells)


def test_an_ambiguous_number_is_not_guessed(read, remarks):
    table = "k;v\nk;1.234\n"
    assert read(table)[0]["v"] == "1.234"
    assert "'1.234' on line 2" in remarks[0] and "--decimal" in remarks[0]
    assert read(table, decimal=",")[0]["v"] == 1234
    assert read(table, decimal=".")[0]["v"] == 1.234
    assert read("w;v\n0,5;1.234\n") == [{"w": 0.5, "v": 1234}]


@pytest.mark.parametrize("cells", [["2,3"], ["1", "4", "7", "2,3"], ["0,5", "12,75"]])
def test_between_commas_a_comma_is_not_taken_for_a_decimal_mark(read, remarks, cells):
    table = "k,v\n" + "".join(f'k,"{cell}"\n' for cell in cells)
    assert [row["v"] for row in read(table)] == cells and "--decimal ," in remarks[0]
    assert read(table, decimal=",")[-1]["v"] == float(cells[-1].replace(",", "."))


def test_a_stray_word_among_numbers_is_kept_and_pointed_out(read, remarks):
    assert [row["v"] for row in read("k,v\nk,1\nk,2\nk,soon\nk,3")] == [1, 2, "soon", 3]
    assert "'soon' on line 4" in remarks[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(InvalidInput, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == FIELDS


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(FIELDS, indent=2),
        "\r\n".join(map(json.dumps, FIELDS)),
        "\n".join(json.dumps(fields, indent=2) for fields in FIELDS),
    ],
)
def test_json_reads_the_same_in_every_layout(read, name, content):
    assert read(content, name) == FIELDS


def test_an_array_on_one_line_is_many_rows_in_json_and_one_in_json_lines(read):
    assert read(json.dumps(FIELDS), "rows.json") == read(json.dumps(FIELDS), "rows") == FIELDS
    assert read(json.dumps(FIELDS), "rows.jsonl") == [{"value": FIELDS}]


def test_lines_of_text_are_texts_whatever_they_look_like(read):
    lines = ["[INFO] started", "a,b", "one\u2028line"]
    assert read("\n\n".join(lines), "app.log") == [{"text": line} for line in lines]
    assert read(CLEAN, format="text")[0] == {"text": "id,text,total"}
    assert read(CLEAN, "export") == FIELDS


@pytest.mark.parametrize("name", ["r.csv", "r.json", "r.jsonl", "r.txt"])
def test_an_empty_file_has_no_rows(read, name):
    assert read("", name) == read("\n \n", name, columns=["text"]) == []


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('[{"a": 1},\n{"a": 2}', {}, "line 2 is not JSON"),
        ("[1,]", {}, "line 1 is not JSON"),
        ("[" * 100_000, {}, "nested too deep"),
        ("1", {"format": "xml"}, "choose from csv"),
        ("1", {"encoding": "klingon"}, "is unknown"),
    ],
    ids=range(5),
)
def test_a_fault_of_the_whole_file_is_refused(read, content, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, "r.json", **options)


@needs_data
def test_csv_spectrum_reads_as_published():
    paths = sorted((DATA / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert [row.fields for row in read_rows(path, numbers=False)] == expected, path.name


@needs_data
def test_every_valid_json_text_gives_its_rows():
    paths = sorted((DATA / "jsontestsuite" / "accept").glob("*.json"))
    assert len(paths) == 95
    for path in paths:
        value = json.loads(path.read_bytes())
        expected = [
            item if isinstance(item, dict) else {"text" if isinstance(item, str) else "value": item}
            for item in (value if isinstance(value, list) else [value])
        ]
        assert [row.fields for row in read_rows(path)] == expected, path.name


@pytest.mark.parametrize(
    ("cells", "values", "remark"),
    [
        (["520981", "52E114", "521007", "521008"], None, None),
        (["1E5", "2E7"], None, None),
        (["4521", "1e10", "9931"], None, None),
        (["2.5", "1.5e3", "1E+05", "4e2"], [2.5, 1500, 100_000, 400], None),
        (["2.5", "3", "4", "52E114"], [2.5, 3, 4, "52E114"], "'52E114' on line 5 stays text"),
        (["$12.50", "-$1,200", "($3.00)", " $-   ", "7"], [12.5, -1200, -3, None, 7], "without its $"),
        (["1.200,50 €", "3,00\u00a0€"], [1200.5, 3], "without its €"),
        (["USD 12.50", "3 USD"], [12.5, 3], "without its USD"),
        (["$12.50", "€3.00"], None, "stays text: it mixes '$', '€'"),
        (["15%", "2.5 %"], None, "without the % sign"),
        (["a $5 fee", "10% off"], None, None),
    ],
)
def test_codes_stay_text_and_amounts_are_numbers_or_named(read, remarks, cells, values, remark):
    rows = read("id\tcell\n" + "".join(f"x\t{cell}\n" for cell in cells), "rows.tsv")
    assert [row["cell"] for row in rows] == (values or cells)
    assert [remark in each and "column 'cell'" in each for each in remarks] == [True] * bool(remark)


def test_a_row_of_units_and_a_row_of_totals_are_skipped_aloud(read, remarks):
    rows = read("item;mass;price\n;[kg];EUR\nnut;1,5;2\nbolt;2;3\nTotal;3,5;\n")
    assert [row["mass"] for row in rows] == [1.5, 2]
    assert "line 5 adds up" in remarks[0] and "line 2 holds only units" in remarks[1]
    assert len(read("firm,sales\nOther,2\nAnother,3\nTotal,4\n")) == 3
