import openpyxl
import pytest

from nearclass.io import read_names

DESCRIBED = {"polar_bear": ["a white bear", "an ice bear, swimming"], "café": ["café"]}


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.txt", "polar_bear\r\n\r\n café \r\n", "utf-8-sig"),
        ("a.txt", "polar_bear\ncafé", "utf-16"),
        ("a.txt", "polar_bear, café\n", "utf-8"),
        ("a.csv", "polar_bear,café\n", "cp1252"),
        ("a.csv", "polar_bear\ncafé\n", "utf-8"),
        ("a.csv", "Class\npolar_bear\ncafé\n", "utf-8"),
        ("a.csv", "id;name\n1;polar_bear\n2;café\n", "utf-8"),
    ],
)
def test_a_list_of_names(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_names(tmp_path / name) == {"polar_bear": ["polar_bear"], "café": ["café"]}


def test_a_name_in_a_text_file_may_hold_a_comma(tmp_path):
    (tmp_path / "a.txt").write_text("tench, a fish\nlabel\n")
    assert list(read_names(tmp_path / "a.txt")) == ["tench, a fish", "label"]


@pytest.mark.parametrize(
    "text",
    [
        'class,description\npolar_bear,a white bear\ncafé,\npolar_bear,"an ice bear, swimming"',
        "My classes\n\nLabel;Prompt 1;Prompt 2;Notes\n"
        "polar_bear;a white bear;an ice bear, swimming;rare\ncafé;;;\n",
        "looks\tclass\na white bear\tpolar_bear\nan ice bear, swimming\tpolar_bear\n\tcafé\n",
    ],
)
def test_descriptions_come_in_rows_or_in_columns(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert read_names(tmp_path / "a.csv") == DESCRIBED


def test_a_workbook_of_descriptions(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["class", "description", "description"])
    for name, descriptions in DESCRIBED.items():
        book.active.append([name, *descriptions])
    book.save(tmp_path / "a.xlsx")
    assert read_names(tmp_path / "a.xlsx") == DESCRIBED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no class names"),
        ("animal,looks\nbear,white\n", "needs a header"),
        ("class,colour,home\nbear,white,ice\n", "several columns of text"),
        ("class,description\nbear,white, large\n", "which has no heading"),
        ("class,description\nbear,white\n,large\n", "line 3.*column 'class': the cell is empty"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_names(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("data.yaml", "nc: 2\nnames: [bike, mug]\n", "YAML"),
        ("data.YML", "names:\n  0: bike\n  1: mug\n", "YAML"),
        ("a.toml", 'names = ["bike", "mug"]\n', "TOML"),
        ("a.json", '["bike", "mug"]', "JSON"),
        ("a.txt", '<?xml version="1.0"?>\n<a>bike</a>\n', "XML"),
    ],
)
def test_the_lines_of_a_structured_file_are_no_classes(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name} is {kind}: give"):
        read_names(tmp_path / name)


@pytest.mark.parametrize("text", ["item {\n id: 1\n}", '["cat", "dog"]', "classes = 2\nnames = a"])
def test_nor_are_they_under_another_suffix(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(ValueError, match="a line that is no name"):
        read_names(tmp_path / "a.txt")


@pytest.mark.parametrize("gap", [",", "\n"])
def test_a_class_named_like_a_heading_stays_in_a_bare_list(tmp_path, gap):
    names = ["file", "cat", "label", "image"]
    (tmp_path / "a.csv").write_text(gap.join(names))
    assert list(read_names(tmp_path / "a.csv")) == names
