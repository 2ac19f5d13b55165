"""Labels reach their own images, from every tool's export, and never another folder's."""

import json
import re

import pytest

from nearclass.io import FeatureSet, list_images, match_labels, read_features
from nearclass.io.data import Options
from nearclass.io.readers import labels_in

NAMES = ["IMG 1.JPG", "IMG_2.JPG", "IMG_3.JPG", "IMG_4.JPG"]
LABELS = ["bike", "mug", "bike", "mug"]
PAIRS = list(zip(NAMES, LABELS, strict=True))


@pytest.fixture
def match(tmp_path):
    """Make some empty images, and return the labels that a file gives those under `root`."""

    def run(text, name="a.csv", root="survey/photos", images=NAMES, beside=(), **options):
        for path in (tmp_path / root / image for image in [*images, *beside]):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (tmp_path / name).write_text(text)
        return match_labels(list_images(tmp_path / root), tmp_path / name, **options)

    return run


def table(template, header="file,label", spell=str):
    rows = (template.format(spell(name), label, n=n) for n, (name, label) in enumerate(PAIRS))
    return "\n".join([header, *rows])


def task(name, *annotations):
    return {
        "id": 1,
        "total_annotations": len(annotations),
        "predictions": [answer("pen")],
        "annotations": annotations,
        "data": {"photo": f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"},
    }


def answer(label, kind="choices", question="animal", **more):
    value = [["things", label]] if kind == "taxonomy" else [label]
    return {"result": [{"from_name": question, "type": kind, "value": {kind: value}}], **more}


def coco(pairs):
    return json.dumps(
        {
            "images": [{"id": 10 - n, "file_name": name} for n, name in enumerate(NAMES)],
            "categories": [{"id": 7, "name": "mug"}, {"id": 9, "name": "bike"}],
            "annotations": [
                {"id": n, "image_id": 10 - NAMES.index(name), "category_id": 7 + 2 * (c == "bike")}
                for n, (name, c) in enumerate(pairs)
            ],
        }
    )


STUDIO = "annotation_id,annotator,image,choice,lead_time"
SKIPPED = answer("pen", was_cancelled=True)
EXPORTS = {
    "suffix in lower case": ("a.csv", table("{},{}", spell=lambda n: n.replace("JPG", "jpg"))),
    "own folders": ("a.csv", table("survey/photos/{},{}")),
    "up and down": ("a.csv", table("../photos/{},{}")),
    "another machine": ("a.csv", table("D:\\trip\\Photos\\{},{}")),
    "a bucket": ("a.csv", table("s3://bucket/photos/{},{}")),
    "uploads": ("a.csv", table("{n},a@b.c,/data/upload/3/{n}a1b2c3d-{},{},1.5", STUDIO)),
    "local files": ("a.csv", table("{n},1,/data/local-files/?d=x%5Cphotos%5C{},{},1.5", STUDIO)),
    **{
        kind: ("a.json", json.dumps([task(n, SKIPPED, answer(c, kind)) for n, c in PAIRS]))
        for kind in ("choices", "taxonomy", "rectanglelabels")
    },
    "JSON-MIN": (
        "a.json",
        json.dumps([{"image": n, "id": 7, "animal": c, "annotator": 1} for n, c in PAIRS]),
    ),
    "R's row names": ("a.csv", table("{n},{},{}", ",img,label")),
    "ids of tasks": ("a.csv", table("{n},{},{}", "id,img,choice")),
    "lists of one": ("a.json", json.dumps([{"images": [n], "label": c} for n, c in PAIRS[::-1]])),
    "COCO of uploads": ("a.json", coco(PAIRS).replace("IMG", "images/1/0a1b2c3d-IMG")),
    "COCO": ("a.json", coco(PAIRS[::-1] * 2)),
    "CVAT": (
        "a.xml",
        table('<image id="{n}" name="{}"><tag label="{}"/></image>', "<annotations>")
        + "</annotations>",
    ),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_every_export_gives_the_same_labels(match, kind):
    name, text = EXPORTS[kind]
    assert match(text, name) == LABELS


def test_uploads_may_still_have_their_prefix(match):
    images = [f"{n}a1b2c3d-{name}" for n, name in enumerate(NAMES)]
    assert match(EXPORTS["uploads"][1], images=images) == LABELS


def test_one_hot_columns_may_be_named_like_remarks(match):
    text = (
        "file,camera,date,Unlabeled,notes\nIMG_2.JPG,1,0,0,new\nIMG_3.JPG,0,1,0,\nIMG_4.JPG,0,0,1,"
    )
    assert match(text) == [None, "camera", "date", None]


def test_a_task_without_an_answer_has_no_label(match):
    tasks = [task(NAMES[0]), task(NAMES[1], answer("mug")), task(NAMES[2], SKIPPED)]
    assert match(json.dumps(tasks), "a.json") == [None, "mug", None, None]


def test_one_of_two_questions_must_be_named(match):
    text = json.dumps([task(n, answer(c), answer("sharp", question="focus")) for n, c in PAIRS])
    with pytest.raises(ValueError, match=r"'animal' or 'focus'. Say which with --label-column"):
        match(text, "a.json")
    assert match(text, "a.json", label_column="animal") == LABELS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", coco([*PAIRS, (NAMES[0], "mug")]), "two labels"),
        ("a.json", json.dumps([task(NAMES[0], answer("mug"), answer("bike"))]), "two labels"),
        ("a.json", json.dumps([task(NAMES[0])]), "is empty"),
        ("a.csv", 'image,choice\nIMG_2.JPG,"{""choices"":[""a"",""b""]}"', "has one class"),
        ("a.xml", "<annotation>\n<name>mug</name>\n\n</annotation>", "only .*CVAT for images"),
        (
            "a.json",
            json.dumps([{"file": n, "tags": [{}], "n": 1} for n in NAMES]),
            "--label-column",
        ),
        ("a.txt", "\n".join(f"{c}/{name}" for name, c in PAIRS), "is an image, not a label"),
        ("a.yaml", "a: 1\nb: 2\nc: 3\nd: 4\n", "is YAML"),
        ("a.csv", "id,count\n1,1\n2,1\n3,2\n4,2\n", "not the name of an item.*--by-order"),
    ],
)
def test_an_export_without_one_label_an_image_is_refused(match, name, text, message):
    with pytest.raises(ValueError, match=message):
        match(text, name)


@pytest.mark.parametrize(
    ("root", "theirs", "beside"),
    [
        ("test", "train", ()),
        ("test/images", "train/images", ()),
        ("test/images", "/content/train/images", ()),
        ("2024 B", "[2024] A", ()),
        ("survey/camA", "D:/survey/camB", ()),
        ("2024/camA", "/old/2023/camA", ["../../2023/camA/a.jpg"]),
    ],
)
def test_another_folders_labels_are_refused_unless_it_is_named(match, root, theirs, beside):
    text = table(theirs + "/{},{}")
    with pytest.raises(
        ValueError, match=f"images in '{re.escape(theirs)}/', which is not.*--labels-folder"
    ):
        match(text, root=root, beside=beside)
    assert match(text, root=root, labels_folder=theirs) == LABELS


@pytest.mark.parametrize("front", ["", "/old/", "/{n}/"])
def test_a_table_of_several_folders_gives_only_this_ones_rows(match, front):
    text = table(front + "cam{n}/{},{}") + "\ncam9/other.jpg,pen"
    with pytest.raises(ValueError, match="--labels-folder"):
        match(text, root="cam1")
    assert match(text, root="cam1", labels_folder="cam1") == [None, "mug", None, None]


@pytest.mark.parametrize("folder", ["train", "2023-06-02", "St.Ives"])
def test_a_column_of_folders_counts_whatever_they_are_called(match, folder):
    text = table(folder + ",{},{}", "folder,file,label")
    assert match(text, root=folder) == LABELS
    with pytest.raises(ValueError, match="--labels-folder"):
        match(text, root="other")
    with pytest.raises(ValueError, match="no labels for a folder called 'slip'"):
        match(text, root="other", labels_folder="slip")


def test_names_that_start_with_a_date_are_names(match):
    images = ["2023-06-01 10.15.00.jpg", "2023-06-02 10.15.00.jpg"]
    assert match(f"photo,label\n{images[1]},b\n{images[0]},a", images=images) == ["a", "b"]


@pytest.mark.parametrize(
    ("key", "cells"), [("patient_id", (1, 2)), ("date", ("2023-01-01", "2023-01-02"))]
)
def test_a_key_that_both_tables_have_is_never_passed_over(tmp_path, key, cells):
    (rows := tmp_path / "x.csv").write_text(f"{key},a\n{cells[1]},1.5\n{cells[0]},2.5\n")
    (file := tmp_path / "y.csv").write_text(f"{key},label\n{cells[0]},cat\n{cells[1]},dog\n")
    with pytest.raises(ValueError, match=r"both have the column.*--item-column"):
        match_labels(read_features(rows), file)
    assert match_labels(read_features(rows, item_column=key), file) == ["dog", "cat"]


def test_names_count_before_pandas_index(tmp_path):
    (rows := tmp_path / "x.csv").write_text(",sample,a,b\n0,s2,1.5,2\n1,s1,2.5,3\n")
    (file := tmp_path / "y.csv").write_text(",sample,label\n0,s1,cat\n1,s2,dog\n")
    assert match_labels(read_features(rows), file) == ["dog", "cat"]
    file.write_text(",label\n0,cat\n1,dog\n")
    assert match_labels(read_features(rows), file) == ["cat", "dog"]


def test_only_a_yes_marks_a_new_class(tmp_path):
    (file := tmp_path / "a.csv").write_text("item,label,new_class\n1,a,FALSE\n2,b,TRUE\n3,c,\n")
    assert labels_in(file, Options()).new_classes == {"b"}


def test_rows_of_features_take_the_names_of_one_folder_only(tmp_path):
    data, file = FeatureSet(None, NAMES, None), tmp_path / "a.csv"
    file.write_text(table("anywhere/{},{}"))
    assert match_labels(data, file) == LABELS
    file.write_text(table("cam{n}/{},{}"))
    with pytest.raises(ValueError, match="--labels-folder"):
        match_labels(data, file)


@pytest.mark.parametrize("heading", ["RelativePath", "folder", "path"])
def test_a_column_of_folders_goes_in_front_of_the_names(match, heading):
    images = ["a/x/1.jpg", "a/x/2.jpg", "b/1.jpg", "b/2.jpg"]
    rows = ["1.jpg,b,bike", "2.jpg,b,mug", "1.jpg,a\\x,mug", "2.jpg,a\\x,bike"]
    assert match("\n".join([f"File,{heading},Species", *rows]), images=images) == [
        *LABELS[1:3],
        *LABELS[:2],
    ]


def test_a_column_of_folders_may_be_the_labels(match):
    assert match(table("{},{}", "file,folder")) == LABELS


@pytest.mark.parametrize("images", [["1.png", "2.png", "10.png"], ["a.png", "B.png", "c.png"]])
def test_labels_alone_are_refused_where_programs_differ_on_the_order(match, images):
    with pytest.raises(ValueError, match=r"different orders.*--by-order"):
        match("u\nv\nw\n", images=images)
    assert match("u\nv\nw\n", images=images, by_order=True) == ["u", "v", "w"]


def test_labels_alone_follow_an_order_that_all_agree_on(match):
    assert match("u\nv\nw\n", images=["01.png", "02.png", "10.png"]) == ["u", "v", "w"]
