"""Which column of a table is which."""

import numpy as np
import openpyxl
import pytest

import nearclass as nc
from nearclass.io import match_columns, read_attributes, read_features
from toy_files import CLASSES, CODES, ITEMS, X, as_csv, table, write_csv, write_xlsx

NAMES = list(table())
WHOLE = (X[:, :3] * 16).astype(int).T.tolist()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        text = content if isinstance(content, str) else as_csv(content)
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_features(tmp_path / "t.csv", **options)

    return write_and_read


def headed(*headings, **more):
    return dict(zip(headings, X.T.tolist(), strict=False)) | more


@pytest.mark.parametrize(
    "columns",
    [
        headed(400, 410, 420, label=CLASSES),
        headed(420.5, 400.5, label=CODES),
        headed(400, 410, 420, y=CODES),
        headed(0, 1, 2),
        headed(1, 2, 3, 4, 5, species=CLASSES),
    ],
)
def test_a_header_of_numbers_is_found(read, columns):
    data = read(columns)
    np.testing.assert_array_equal(data.features, X[:, : len(data.columns)])


@pytest.mark.parametrize("headings", [(400, 410, 420), (900.5, 800.25), (0, 2, 4)])
def test_a_first_row_that_could_be_a_header_needs_the_option_or_a_model(read, headings):
    with pytest.raises(ValueError, match=r"line 1 could be a header.*--header or --no-header"):
        read(headed(*headings))
    assert len(read(headed(*headings), header=False).items) == 25
    model = nc.NBNN()
    model.fit(match_columns(read(headed(*headings), header=True), model), CODES)
    assert len(read(headed(*headings), model=model).items) == 24


def test_coordinates_and_an_index_that_repeats_are_features(read):
    data = read(dict(zip("xyz", WHOLE, strict=True)) | {"index": [1, 2] * 12, "species": CLASSES})
    assert (data.columns, data.labels) == (["x", "y", "z", "index"], CLASSES)
    assert read(table(y=range(50, 98, 2), species=CLASSES)).columns == [*NAMES, "y"]


@pytest.mark.parametrize(
    "more",
    [
        {"species": CLASSES, "weather": ["sun", "fog"] * 12},
        {"Y": [16, 40] * 12, "ink": CLASSES},
        {"class": CLASSES, "category": ["a", "b"] * 12},
    ],
)
def test_two_columns_that_could_be_the_labels_are_listed(read, more):
    first, second = more
    with pytest.raises(ValueError, match=f"'{first}' or '{second}'. Say which with --label-column"):
        read(table(**more))
    assert read(table(**more), label_column=second, ignore_columns=first).columns == NAMES


@pytest.mark.parametrize(
    ("heading", "cells", "reason"),
    [
        ("label_id", CODES, "an id"),
        ("Patient ID", [7, 8] * 12, "an id"),
        ("nr", np.random.default_rng(0).permutation(24), "an id"),
        ("customerid", range(500, 548, 2), "an id"),
        ("Unnamed: 0.1", range(500, 548, 2), "an id"),
        ("fold", [0, 1] * 12, "a split"),
        ("part", ["train", "test"] * 12, "a split"),
        ("date", [20240131] * 24, "a date"),
        ("seen", ["31.01.2024", "01.02.2024"] * 12, "a date"),
    ],
)
def test_bookkeeping_is_neither_a_feature_nor_the_label(read, heading, cells, reason):
    data = read({"path": ITEMS, heading: cells} | table(species=CLASSES))
    assert (data.columns, data.labels, data.items) == (NAMES, CLASSES, ITEMS)
    assert f"left out {heading!r} ({reason})" in str(data.reading)


@pytest.mark.parametrize(
    "copies",
    [
        {"code": CODES * 5},
        {"wheels": CODES + 2},
        {"coarse_label": CODES // 2},
        {f"is{n}": (n == CODES) * 1 for n in range(3)},
        {f"is{n}": n == CODES for n in (1, 2)},
    ],
)
def test_a_column_that_follows_the_label_is_refused_until_an_option_says(read, copies):
    columns = table(label=CLASSES, **copies)
    with pytest.raises(ValueError, match=r"read off column.*--ignore-column.*--feature-column"):
        read(columns)
    assert read(columns, ignore_columns=list(copies)).columns == NAMES
    assert read(columns, feature_columns=list(copies)).columns == [*NAMES, *copies]


def test_a_column_that_its_heading_rules_out_can_be_kept(read):
    columns = table(label=CLASSES, target=CODES, sensor_id=[7, 8] * 12)
    assert read(columns).columns == NAMES
    assert read(columns, feature_columns="sensor_id").columns == [*NAMES, "sensor_id"]


def test_a_site_is_the_label_only_if_an_option_says_so(read):
    columns = table(site=["a", "b"] * 12)
    with pytest.warns(UserWarning, match="left out: 'site'"):
        assert read(columns).labels is None
    assert read(columns, label_column="site").labels == columns["site"]


def test_a_trait_that_some_classes_share_is_a_feature(read):
    assert read(table(label=CLASSES, fur=CODES // 2)).columns == [*NAMES, "fur"]


@pytest.mark.parametrize("classes", [["1.1", "1.10", "2"], ["007", "07", "7"], ["y", "n", "x"]])
def test_labels_keep_their_spelling(read, classes):
    labels = [classes[code] for code in CODES]
    assert read(table(label=labels)).labels == labels
    assert read(as_csv(table(label=labels)).partition("\n")[2], label_column=-1).labels == labels


@pytest.mark.parametrize(
    "last",
    [
        ",".join(map(str, [*X.sum(axis=0), "Total"])),
        f"{X[:, 0].sum()},,,,,Total",
        ",,,,,Grand total",
        ",".join(map(str, [*X.sum(axis=0), "Summe"])),
        ",".join(map(str, [*X.sum(axis=0), ""])),
        ",".join(map(str, [*X.mean(axis=0).round(2), "Average"])),
    ],
)
def test_a_row_of_totals_is_left_out_and_named(read, last):
    with pytest.warns(UserWarning, match="line 26 is a total"):
        assert read(as_csv(table(label=CLASSES)) + last).labels == CLASSES


@pytest.mark.parametrize(
    "last", ["3,5,Average\n12,20,Total", "12,20,Sum\n3,5,Mean\n2.2,2.9,SD", "3,5,Grand Total"]
)
def test_a_block_of_summaries_is_left_out(read, last):
    with pytest.warns(UserWarning, match="is a total or a mean"):
        data = read(f"a,b,label\n1,2,cat\n2,4,cat\n3,5,dog\n6,9,dog\n{last}")
    assert data.labels == ["cat", "cat", "dog", "dog"]


def test_every_attribute_and_class_is_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,acid,sweet\nlemon,9,1\napple,4,6\nfig,1,9\n")
    assert read_attributes(path)["fig"].tolist() == [1, 9]
    path.write_text("70,20,10\n5,90,15\n33,0,80\n")
    assert read_attributes(path, count_from=1)[3].tolist() == [33, 0, 80]


def test_tables_as_r_and_pandas_write_them(read):
    data = read({"X": range(1, 25)} | table(year=range(1990, 2014), y=["NA", *CODES[1:]]))
    assert (data.columns, data.labels) == ([*NAMES, "year"], [None, *CODES[1:]])
    assert read(table(label=[f"{code:.18e}" for code in CODES])).labels == CODES.tolist()
    assert read(as_csv(table(kind=CLASSES), " ")).labels == CLASSES
    assert read("0,1,2,3,4,0\n" + as_csv(table(y=CODES)).partition("\n")[2]).items[-1] == "24"
    with pytest.warns(UserWarning, match="left out: 'notes'"):
        assert read(table(label=CLASSES, notes=["Good.\nBig, too"] * 24)).labels == CLASSES


@pytest.mark.parametrize("name", ["average", "Total"])
def test_a_last_row_that_sums_nothing_is_kept(read, tmp_path, name):
    assert read(as_csv(table(label=CLASSES)) + f"1,1,1,1,1,{name}").labels[-1] == name
    (tmp_path / "a.csv").write_text(f"class,a,b,c\ncat,1,0,0\neel,0,1,0\n{name},1,1,1\n")
    assert list(read_attributes(tmp_path / "a.csv")) == ["cat", "eel", name]


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: str(row.tolist()),
        lambda row: np.array2string(row, max_line_width=20),
        lambda row: np.array_repr(row.astype(np.float32), max_line_width=30),
        lambda row: str(list(row)),
        lambda row: f"tensor([{row.tolist()}], device='cuda:0')",
        lambda row: " ".join(map(str, row)),
        lambda row: ";".join(map(str, row)),
    ],
)
def test_a_column_of_vectors_is_the_features(read, spell):
    with pytest.warns(UserWarning, match="'width' .not among the features"):
        data = read({"label": CLASSES, "vec": list(map(spell, X)), "width": WHOLE[0]})
    np.testing.assert_array_equal(data.features, X)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"a": X.tolist(), "b": X.tolist()}, {}, "'a' or 'b'. Say which with --array"),
        ({"n": CODES, "a": [*X[1:].tolist(), [1.5]]}, {}, "line 25.*1 values, where most .* 5"),
        ({"n": CODES, "a": ["[0.5 1. ... 2. 3.]"] * 24}, {}, "line 2.*cut short"),
        (table(), {"ignore_columns": ["f9"]}, "no column or array 'f9', only 'f0'"),
        (table(), {"item_column": "photo"}, "no column or array 'photo'"),
        (table(), {"encoding": "klingon"}, "no such encoding"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_vector_may_be_longer_than_pythons_limit_for_a_cell(read):
    assert read({"n": ITEMS[:2], "a": [[1 / 3] * 9000] * 2}).features.shape == (2, 9000)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("gbk", ["猫", "狗"]), ("shift_jis", ["ねこ", "いぬ"]), ("cp1251", ["кошка", "пёс"])],
)
def test_another_code_page_needs_its_name(tmp_path, encoding, labels):
    write_csv(path := tmp_path / "t.csv", table(label=labels * 12), encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read_features(path)
    assert read_features(path, encoding=encoding).labels == labels * 12


def test_an_accent_far_down_a_file_decides_its_encoding(tmp_path):
    columns = {"a": [0.5] * 30_000, "label": ["cat"] * 29_999 + ["été"]}
    for encoding in ("utf-8", "cp1252"):
        write_csv(tmp_path / "t.csv", columns, encoding)
        assert read_features(tmp_path / "t.csv").labels[-1] == "été"


def test_a_workbooks_numbers_are_never_parsed_as_text(tmp_path):
    columns = {"class": ["x", "y", "z"], "a": [1.125, 2.375, "1.234,5"], "b": ["2,5", 1.125, 3]}
    write_xlsx(path := tmp_path / "t.xlsx", columns)
    values = np.array([*read_attributes(path).values()])
    assert values.tolist() == [[1.125, 2.5], [2.375, 1.125], [1234.5, 3]]


def test_formulas_without_values_are_refused_and_formatted_blanks_ignored(tmp_path):
    write_xlsx(path := tmp_path / "t.xlsx", table(label=CLASSES))
    book = openpyxl.load_workbook(path)
    book.active["XFD900"].number_format = "0.00"
    book.save(path)
    np.testing.assert_array_equal(read_features(path).features, X)
    write_xlsx(path, table(double=[f"=A{n + 2}*2" for n in range(24)]))
    with pytest.raises(ValueError, match="cell F2: the formulas have no saved values"):
        read_features(path)
