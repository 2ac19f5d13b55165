import json

import numpy as np
import pytest

from nearclass.io import FeatureSet, ImageFolder, match_labels, read_labels
from toy_files import CLASSES, ITEMS, X, write_csv

PHOTOS = ["desk lamp/a.jpg", "desk lamp/b.jpg", "mug/c.jpg", "mug/d.jpg"]
LABELS = ["lamp", "lamp", "tea mug", "tea mug"]
PAIRS = list(zip(PHOTOS, LABELS, strict=True))
NAMELESS = FeatureSet(X, [str(n + 1) for n in range(24)], None)


def lines(template, header=""):
    rows = (
        template.format(path=p, label=c, stem=p[-5], lamp=int(c == "lamp"), mug=int(c != "lamp"))
        for p, c in PAIRS
    )
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", lines("{path} {label}")),
        ("list.txt", lines("amazon/images/{path}\t{label}")),
        ("list.txt", lines("{label},C:\\photos\\images\\{path}")),
        ("a.csv", lines("{stem},{label}", "id,breed")),
        ("a.csv", lines("./{path},{label}", "img,animal")),
        ("a.csv", lines("{path},train,640,{label}", "filename,split,width,species")),
        ("a.csv", lines("{stem}.jpg, {lamp}, {mug}", "filename, lamp, tea mug")),
        ("metadata.jsonl", lines('{{"file_name": "{path}", "label": "{label}"}}')),
        ("a.json", json.dumps([{"image": p, "class": c} for p, c in PAIRS])),
        ("a.csv", lines("{path},{label}", "img,label") + "\nmug/d.jpg,tea mug"),
        ("a.csv", lines("{stem},{label}", "img,label") + "\nd,tea mug"),
        ("list.txt", lines("{path} {label}", "path label")),
        ("a.json", lines('{{"file_name": "{path}", "label": "{label}"}}').lstrip()),
        ("a.json", json.dumps(dict(PAIRS))),
        ("a.json", json.dumps({"labels": PAIRS})),
        ("a.json", json.dumps({"lamp": PHOTOS[:2], "tea mug": PHOTOS[2:]})),
        ("a.json", json.dumps({"classes": LABELS[1:3], "labels": dict(a=0, b=0, c=1, d=1)})),  # noqa: C408
    ],
)
def test_every_form_gives_the_same_labels(tmp_path, name, text):
    root = tmp_path / "amazon/images"
    folder = ImageFolder(root, [root / item for item in PHOTOS[::-1]], PHOTOS[::-1], [])
    (tmp_path / name).write_text(text)
    assert match_labels(folder, tmp_path / name) == LABELS[::-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,cat,dog\na.jpg,1,0\nb.jpg,1,1\n", "line 3: several columns hold a 1"),
        ("file,sex,grade\na.jpg,m,2\nb.jpg,m,3\nc.jpg,f,3\n", "'sex' or 'grade'.*--label-column"),
        ("file,split\na.jpg,train\nb.jpg,train\n", "no column named 'label'"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_labels(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "items", "labels"),
    [
        ("a.jpg 0 train\nb c.jpg 1 test\n", ["a.jpg", "b c.jpg"], [0, 1]),
        ('"","x"\n"1","cat"\n"2","cat"\n', ["1", "2"], ["cat", "cat"]),
    ],
)
def test_further_columns_and_rs_row_names(tmp_path, text, items, labels):
    (tmp_path / "a.txt").write_text(text)
    assert read_labels(tmp_path / "a.txt") == (items, labels)


@pytest.mark.parametrize(
    "labels", [["y", "n", "y"], ["target", "clutter", "target"], ["x", "y", "z"]]
)
def test_a_class_named_like_a_heading_is_no_header(tmp_path, labels):
    (tmp_path / "a.txt").write_text("\n".join(labels))
    assert read_labels(tmp_path / "a.txt") == (None, labels)
    (tmp_path / "a.txt").write_text("".join(f"p{n},{c}\n" for n, c in enumerate(labels)))
    assert read_labels(tmp_path / "a.txt") == (["p0", "p1", "p2"], labels)


@pytest.mark.parametrize("heading", ["index", "", "row", "n"])
@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_are_matched_where_only_one_start_fits(tmp_path, heading, first):
    def labels_of(rows, **options):
        write_csv(tmp_path / "a.csv", {heading: rows + first, "label": np.take(CLASSES, rows)})
        return match_labels(NAMELESS, tmp_path / "a.csv", **options)

    assert labels_of(np.random.default_rng(0).permutation(24)) == CLASSES
    with pytest.raises(ValueError, match=r"from 0 or 1. Say which with --count-from"):
        labels_of(np.array([5, 3]))
    assert labels_of(np.array([5, 3]), count_from=first)[3:6] == [CLASSES[3], None, CLASSES[5]]


def test_names_give_way_to_order_only_when_asked(tmp_path):
    write_csv(path := tmp_path / "a.csv", {"path": ITEMS, "label": CLASSES})
    with pytest.raises(ValueError, match=r"have no names.*--by-order"):
        match_labels(NAMELESS, path)
    assert match_labels(NAMELESS, path, by_order=True) == CLASSES
    assert match_labels(NAMELESS, path, ignore_columns="path") == CLASSES


@pytest.mark.parametrize("heading", ["weather", "folder"])
@pytest.mark.parametrize("data", [NAMELESS, FeatureSet(X, ITEMS, None)], ids=["nameless", "named"])
def test_text_that_repeats_beside_the_labels_names_no_items(tmp_path, heading, data):
    write_csv(path := tmp_path / "a.csv", {"kind": CLASSES, heading: ["sun", "fog"] * 12})
    assert read_labels(path, label_column="kind") == (None, CLASSES)
    assert match_labels(data, path, label_column="kind") == CLASSES


def test_names_are_found_behind_text_that_repeats(tmp_path):
    rows = [*range(23, -1, -1), 0]
    columns = {"weather": ["sun"] * 25, "img": [f"p{row}" for row in rows]}
    write_csv(path := tmp_path / "a.csv", columns | {"label": np.take(CLASSES, rows)})
    assert match_labels(FeatureSet(X, ITEMS, None), path) == CLASSES


def test_names_that_mostly_repeat_never_give_way_to_order(tmp_path):
    write_csv(path := tmp_path / "a.csv", {"img": ["p1", "p0"] * 12, "label": ["b", "a"] * 12})
    data = FeatureSet(X, ITEMS, None)
    with pytest.raises(ValueError, match=r"'img' repeats, but has names.*--item-column"):
        match_labels(data, path)
    assert match_labels(data, path, item_column="img") == ["a", "b", *[None] * 22]
