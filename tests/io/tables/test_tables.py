import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from damage import damaged
from nearclass.io import read_attributes, read_features, read_labels

CLASSES = ["Polar Bear", "café, noir", "zebra"]
VALUES = [[1.234, -0.5, 1450.5], [0.0, 2.375, 3.0], [0.75, 1e-05, 12000.0]]
ITEMS = ["a.jpg", "é.jpg", "c.jpg"]
ATTRIBUTES = [["class", "furry", "stripes", "weight"]]
ATTRIBUTES += [[name, *row] for name, row in zip(CLASSES, VALUES, strict=True)]
FEATURES = [[item, *row] for item, row in zip(["item", *ITEMS], ATTRIBUTES, strict=True)]
LABELS = [row[:2] for row in FEATURES]


def text(rows, delimiter=",", number=str, **options):
    cells = [[number(c) if isinstance(c, float) else c for c in row] for row in rows]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(cells)
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def with_comma(value):
    return str(value).replace(".", ",")


def grouped(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


WAYS = {
    "clean": text,
    "semicolons": lambda rows: text(rows, ";"),
    "tabs": lambda rows: text(rows, "\t"),
    "decimal commas": lambda rows: text(rows, ";", with_comma),
    "quoted decimal commas": lambda rows: text(rows, ",", with_comma),
    "thousands": lambda rows: text(rows, number="{:,}".format),
    "European thousands": lambda rows: text(rows, ";", grouped),
    "typeset minus": lambda rows: text(rows).replace(",-", ",−"),
    "BOM": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t").encode("utf-16"),
    "unmarked UTF-16": lambda rows: text(rows).encode("utf-16-be"),
    "Windows-1252": lambda rows: text(rows, ";", with_comma).encode("cp1252"),
    "decomposed accents": lambda rows: text(rows).replace("é", "e\u0301"),
    "CRLF": lambda rows: text(rows, lineterminator="\r\n"),
    "CR": lambda rows: text(rows, lineterminator="\r"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows: text([[], *rows[:2], ["", ""], *rows[2:], [], []]),
    "title": lambda rows: text([["Animals; a survey"], ["Year:", 2024], [], *rows]),
    "padded title": lambda rows: text([["Animals"] + [""] * (len(rows[0]) - 1), *rows], ";"),
    "separator hint": lambda rows: "sep=;\n" + text(rows, ";"),
    "stray spaces": lambda rows: text([[f" {cell}\xa0" for cell in row] for row in rows]),
    "no-break spaces": lambda rows: text(rows).replace("r B", "r\xa0B"),
    "blank columns": lambda rows: text([["", *row, ""] for row in rows]),
    "no header": lambda rows: text(rows[1:]),
    "header repeated": lambda rows: text([*rows[:2], rows[0], *rows[2:]]),
    "capital headings": lambda rows: text([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "pandas' index": lambda rows: text([[n - 1 if n else "", *row] for n, row in enumerate(rows)]),
    "xlsx": workbook,
    "xlsx with a title and notes": lambda rows: workbook(
        [["Read me"]], [["Animals"], [], *([None, *row] for row in rows)]
    ),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_result(saved, way):
    attributes = read_attributes(saved(WAYS[way](ATTRIBUTES)))
    assert {name: row.tolist() for name, row in attributes.items()} == dict(
        zip(CLASSES, VALUES, strict=True)
    )
    data = read_features(saved(WAYS[way](FEATURES)))
    assert (data.items, data.labels, data.features.tolist()) == (ITEMS, CLASSES, VALUES)
    assert read_labels(saved(WAYS[way](LABELS))) == (ITEMS, CLASSES)


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("0,1,label\n0.5,2,7\n3,4,8\n", [7, 8]),
        (",0,1,y\n0,0.5,2,7.0\n1,3,4,\n", [7, None]),
        ('"a","b","kind"\n"1",0.5,2,1\n"2",3,4,1\n', None),
        ("x,y\n2,0.5\n4,3\n", None),
        ("# a b\n5e-1 2\n 3  4\n", None),
        ("a,b,species\n0.5,2,cat\n3,4,cat\n", ["cat", "cat"]),
        ("cat,0.5,2\ncat,3,4\n", ["cat", "cat"]),
    ],
)
def test_columns_are_told_apart(saved, content, labels):
    data = read_features(saved(content))
    assert np.sort(data.features[:, :2]).tolist() == [[0.5, 2], [3, 4]]
    assert data.labels == labels


def test_the_label_column_can_be_named_or_numbered(saved):
    assert read_features(saved("a,kind\n0.5,7\n3,8\n"), label_column="Kind").labels == [7, 8]
    assert read_features(saved("0.5,7\n3,8\n"), label_column="2").labels == [7, 8]


def test_labels_may_go_by_order_or_be_blank(saved):
    assert read_labels(saved("polar bear\ncat\n")) == (None, ["polar bear", "cat"])
    assert read_labels(saved("label\n3\n1\n")) == (None, [3, 1])
    assert read_labels(saved("item,label\n'=a,\nb,\nc,cat\nd,\n")) == (
        ["=a", "b", "c", "d"],
        [None, None, "cat", None],
    )


def test_attributes_may_be_words_and_shares_and_have_several_rows(saved):
    attributes = read_attributes(saved("animal,file,b\ncat,yes,25%\ncat,TRUE,50%\neel,no,0\n"))
    assert attributes["cat"].tolist() == [[1, 0.25], [1, 0.5]]
    assert attributes["eel"].tolist() == [0, 0]


def test_classes_go_by_number_where_the_labels_do(saved):
    path = saved("id,name,a\n4,cat,0.5\n9,eel,2\n")
    assert {k: list(v) for k, v in read_attributes(path).items()} == {"cat": [0.5], "eel": [2]}
    assert list(read_attributes(path, numbered=True)) == [4, 9]


def test_numbers_that_lose_to_a_vector_of_attributes_are_named(saved):
    path = saved('class,legs,att\ncat,4,"[1, 0.5]"\neel,0,"[0, 2]"\n')
    with pytest.warns(UserWarning, match="left out: 'legs' .not among the features"):
        assert read_attributes(path)["eel"].tolist() == [0, 2]


def test_what_is_left_out_is_said(saved):
    with pytest.warns(UserWarning, match="left out: 'notes'"):
        assert read_attributes(saved("class,a,notes\ncat,1,seen\neel,2,\n"))["eel"].tolist() == [2]
    with pytest.warns(UserWarning, match="a total"):
        assert len(read_attributes(saved("class,a\ncat,1\neel,2\nTotal,3\n"))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("class,a,b\ncat,1,2\neel,NaN,3\nox,1,1\n", r"line 3 \(eel\), column 'a': 'NaN' is not"),
        ("class,a,b\ncat,1,\neel,2,3\nox,1,1\n", r"line 2 \(cat\), column 'b': the cell is empty"),
        ("cat,n/a,2\neel,2,3\nox,1,1\n", r"line 1 \(cat\), column 2: 'n/a' is not"),
        ("animal,a,b\ncat,x,x\neel,1,2\nox,3,4\n", r"line 2 \(cat\), column 'a': 'x' is not"),
        ("class,a\ncat,1e999\neel,2\n", "line 2.*too large"),
        ("class,a\ncat,1_0\neel,2\nox,3\n", "line 2.*'1_0' is not"),
        ('class,a\ncat,"1,234"\neel,2\n', "line 2.*decimal mark or a thousands separator"),
        ("class;a\ncat;1.234\neel;0,5\n", "line 2.*decimal mark or a thousands separator"),
        ("class,a,b\ncat,1,2,3\neel,2,3\nox,1,1\nyak,1,1\n", "line 2: 4 cells, where 3"),
        ('class,a\n"cat,1\neel,2\nox,3\n', "line 2: a quotation mark"),
        ("class,a\n,1\neel,2\n", "line 2, column 'class': the cell is empty"),
        ("class,a\nché,1\n".encode() + b"caf\xe9,2\n", "not UTF-8 throughout.*--encoding"),
        ("a,b\n0.5,1\n2,3\n", "needs a column named 'class'"),
        ("class,a\n", "a header but no rows"),
        ("\n", "is empty"),
        (b"\xd0\xcf\x11\xe0", r"save it as \.xlsx"),
        (workbook(ATTRIBUTES, ATTRIBUTES), "several sheets"),
    ],
    ids=range(17),
)
def test_an_unclear_table_names_the_file_the_place_and_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read_attributes(saved(content))


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=1, max_size=5),
    st.sampled_from([(",", str), (";", with_comma), ("\t", with_comma), (";", grouped)]),
)
def test_any_numbers_come_back_exactly(saved, values, style):
    values = [*values, [0.5, 1234.5, 1e6]]
    rows = [["a", "b", "c"], *values]
    assert read_features(saved(text(rows, *style))).features.tolist() == values


@pytest.mark.filterwarnings(r"ignore:.*table\.csv:UserWarning")
@settings(max_examples=300)
@given(
    st.one_of(
        damaged(content if isinstance(content, bytes) else content.encode())
        for way in ("clean", "decimal commas", "UTF-16", "title", "no header", "xlsx")
        for content in [WAYS[way](FEATURES)]
    ),
    st.sampled_from([read_features, read_attributes, read_labels]),
)
def test_a_damaged_table_is_read_or_refused_by_name(saved, content, reader):
    try:
        result = reader(saved(content))
    except ValueError as error:
        result = str(error)
    assert not isinstance(result, str) or "table.csv" in result
    if hasattr(result, "features"):
        assert np.isfinite(result.features).all()
        assert len(result.features) == len(result.items)
