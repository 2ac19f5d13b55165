"""No command drops a person's labels, or makes a class of a slip."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from nearclass.cli import main
from nearclass.core.estimator import is_adapted
from nearclass.photos import updating
from toy_images import write_domain
from toy_models import ATTRIBUTES, toy_rows
from toy_names import write_clip

X, Y = toy_rows(0)
TARGET, TARGET_Y = toy_rows(1)
FIXTURES = Path(__file__).parents[1] / "fixtures"
METHODS = [
    "",
    "--attributes classes.csv --set ridge=1 --set shrinkage=1 --set step=0.5",
    "--attributes classes.csv --method relational --set n_hidden=8 --set n_steps=1",
    "--method nbnn",
    "--method i2cdml --set n_components=3 --set max_iter=2",
    "--method danbnn --set n_rounds=1 --set max_iter=2",
    "--method danbnn --set n_rounds=1 --set max_iter=2 --set as_published=true",
]


def write_rows(name, rows, labels):
    lines = (f"row{n},{labels[n]},{','.join(map(str, row))}\n" for n, row in enumerate(rows))
    Path(name).write_text("item,label,u,v,w,x,y,z\n" + "".join(lines))


def write_labels(name, **labels):
    Path(name).write_text("item,label\n" + "".join(f"{k},{v}\n" for k, v in labels.items()))


def labels_of(path):
    model = nc.load(path)
    return sorted(getattr(model, "classifier_", model)._taught_items()[1].tolist())


@pytest.fixture(autouse=True)
def files(cli):
    write_rows("source.csv", X, Y)
    write_rows("target.csv", TARGET, TARGET_Y)
    write_rows("later.csv", *toy_rows(2))
    rows = (f"{name},{','.join(map(str, row))}\n" for name, row in ATTRIBUTES.items())
    Path("classes.csv").write_text("class,p,q,r,s\n" + "".join(rows))
    write_labels("few.csv", row0="a", row1="b", row2="c")
    write_labels("more.csv", row3="d")
    cli("fit source.csv -o plain.npz")


@pytest.fixture
def taught(cli):
    cli("update plain.npz target.csv --labels few.csv -o taught.npz")
    return Path("taught.npz").read_bytes()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.mark.skipif(os.name != "posix", reason="needs a symbolic link")
@pytest.mark.parametrize(
    "verb", ["update {} target.csv --labels", "adapt {} target.csv --target-labels"]
)
def test_two_commands_at_once_both_count(verb, monkeypatch):
    has_loaded, is_waiting, learn = threading.Event(), threading.Event(), updating._teach

    def learn_slowly(*arguments):
        if not has_loaded.is_set():
            has_loaded.set()
            assert is_waiting.wait(30)
        return learn(*arguments)

    def run(line):
        assert main(line.split()) == 0

    monkeypatch.setattr(updating, "_teach", learn_slowly)
    monkeypatch.setattr("nearclass.photos.replacing.say", lambda _: is_waiting.set())
    Path("link.npz").symlink_to("plain.npz")
    before = set(Path().iterdir())
    with ThreadPoolExecutor() as threads:
        first = threads.submit(run, "update plain.npz target.csv --labels few.csv -o plain.npz")
        assert has_loaded.wait(30)
        run(f"{verb.format('link.npz')} more.csv -o link.npz")
        first.result()
    assert labels_of("plain.npz") == list("abcd")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "line",
    [
        "fit source.csv",
        "fit source.csv --method nbnn --adapt target.csv --target-labels more.csv",
        "fit source.csv --adapt later.csv --target-labels few.csv",
        "fit source.csv --adapt target.csv --target-labels others.csv",
        "adapt plain.npz target.csv",
        "update plain.npz target.csv --labels more.csv",
    ],
)
def test_a_taught_model_is_replaced_only_on_request(cli, taught, line):
    write_labels("others.csv", row0="b", row1="c", row2="a")
    said = cli(f"{line} -o taught.npz", code=1).err
    assert "taught.npz holds 3 labels that would be lost" in said
    assert "--overwrite" in said
    assert not {"Fitted", "Adapted", "Updated"} & set(said.split())
    assert Path("taught.npz").read_bytes() == taught
    cli(f"{line} -o taught.npz --overwrite")
    assert Path("taught.npz").read_bytes() != taught


@pytest.mark.parametrize("command", ["predict", "review", "suggest", "explain"])
def test_no_table_or_page_replaces_a_taught_model(cli, taught, command):
    said = cli(f"{command} plain.npz target.csv -o taught.npz", code=1).err
    assert said.endswith("holds 3 labels that would be lost: name another file to write\n")
    assert Path("taught.npz").read_bytes() == taught


@pytest.mark.usefixtures("taught")
def test_a_model_that_loses_nothing_is_replaced(cli):
    shutil.copy("taught.npz", "copy.npz")
    write_labels("all.csv", row0="A", row1="b", row2="c", row3="d")
    cli("update plain.npz target.csv --labels few.csv -o taught.npz")
    cli("adapt copy.npz later.csv -o taught.npz")
    cli("update plain.npz target.csv --labels all.csv -o taught.npz")
    assert "holds 1 label that" in cli("adapt copy.npz later.csv -o taught.npz", code=1).err
    cli("fit source.csv target.csv -o taught.npz")
    cli("fit source.csv -o taught.npz")
    assert labels_of("taught.npz") == []


@pytest.mark.parametrize("method", METHODS)
def test_target_labels_last_and_may_be_given_again(cli, method):
    for _ in range(2):
        cli(f"fit source.csv {method} --adapt target.csv --target-labels few.csv -o m.npz")
    assert "holds 3 labels" in cli(f"fit source.csv {method} -o m.npz", code=1).err
    for batch in ("target.csv", "later.csv", "target.csv --target-labels few.csv"):
        cli(f"adapt m.npz {batch} -o m.npz")
        assert labels_of("m.npz") == list("abc")
    write_labels("corrected.csv", row0="h", row3="d")
    cli("adapt m.npz target.csv --target-labels corrected.csv -o m.npz")
    assert labels_of("m.npz") == list("bcdh")
    scores = json.loads(cli("evaluate m.npz target.csv --json").out)
    assert (scores["n_items"], scores["n_taught"]) == (28, 4)


def test_a_method_that_keeps_no_labels_takes_none(cli):
    shutil.copy(FIXTURES / "format-7/ESZSL.npz", "m.npz")
    said = cli("adapt m.npz target.csv --target-labels few.csv -o m.npz", code=1).err
    assert "--target-labels needs a model fitted with --method danbnn or" in said


@pytest.mark.parametrize("name", ["NameClassifier", "PrototypeClassifier", "DANBNN", "I2CDML"])
def test_the_labels_in_a_released_file_are_kept_too(cli, name):
    shutil.copy(FIXTURES / f"format-7/{name}.npz", "old.npz")
    assert "would be lost" in cli("fit source.csv -o old.npz", code=1).err


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("7/ZeroShotClassifier", 1),
        ("7/variants/ZeroShotClassifier-fitted", 1),
        ("7/RelationalZSL", 1),
        ("1/PrototypeClassifier", 1),
        ("7/variants/RelationalZSL-fitted", 0),
        ("7/variants/PrototypeClassifier-fitted", 0),
    ],
)
def test_an_old_model_that_may_hold_unrecorded_labels_is_not_replaced_unasked(cli, name, code):
    shutil.copyfile(FIXTURES / f"format-{name}.npz", "old.npz")
    assert ("It may hold labels" in cli("fit source.csv -o old.npz", code=code).err) == code
    cli("fit source.csv -o old.npz --overwrite")


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_a_filled_table_is_replaced_only_on_request(cli, command):
    line = f"{command} plain.npz target.csv -o t.csv"
    for earlier in ("suggest --random", "suggest", "predict --top 2"):
        cli(f"{earlier} plain.npz target.csv -o t.csv --overwrite")
        cli(line)
    for table in (
        b"item,label\nrow0,\nrow1,a\n",
        b"\xef\xbb\xbfItem;Label;guess\r\nrow0;a;b\r\n",
        b"item,label,truth\nrow0,,a\n",
        b"file,class\nrow0,a\n",
        b"item,label,confidence,note\r\nrow0,a,0.9123,\r\n",
        b"item,label,confidence,note\nrow0,a,0.9,\n",
    ):
        Path("t.csv").write_bytes(table)
        assert "another file to write, or add --overwrite" in cli(line, code=1).err
        assert Path("t.csv").read_bytes() == table
    cli(f"{line} --overwrite")
    assert Path("t.csv").read_bytes() != table


def test_a_model_that_cannot_be_read_is_not_replaced_unasked(cli, taught, monkeypatch):
    monkeypatch.setattr("nearclass.store.model_file.FORMAT", 7)
    assert "It may hold labels" in cli("fit source.csv -o taught.npz", code=1).err
    assert Path("taught.npz").read_bytes() == taught


@pytest.mark.parametrize(
    "name",
    [
        "PrototypeClassifier",
        "variants/PrototypeClassifier-shifted",
        "ZeroShotClassifier",
        "variants/ZeroShotClassifier-added",
        "DANBNN",
        "variants/DANBNN-unlabelled",
    ],
)
def test_updating_a_model_of_format_1_keeps_its_adaptation(cli, name):
    old = nc.load(shutil.copy(FIXTURES / f"format-1/{name}.npz", "old.npz"))
    np.savez("many.npz", X=toy_rows(0, per_class=12)[0], y=toy_rows(0, per_class=12)[1])
    cli("update old.npz many.npz -o old.npz")
    new = nc.load("old.npz")
    assert is_adapted(new)
    untaught = (model._holding(model._fitted, model._adapted) for model in (old, new))
    np.testing.assert_array_equal(*(model.predict_proba(TARGET) for model in untaught))


@pytest.mark.parametrize("slip", ["bb", "unknown", "02-Jan", "Ã©"])
def test_a_label_that_is_no_class_is_refused(cli, slip):
    Path("slip.csv").write_text(f"item,label\nrow0,a\nrow1,{slip}\nrow2,x y\n", encoding="utf-8")
    line, model = "update plain.npz target.csv --labels slip.csv -o out.npz", nc.load("plain.npz")
    assert f"{slip!r}, 'x y'. Correct them" in cli(line, code=1).err
    said = cli(f"{line} --new-class x_y", code=1).err
    assert f": {slip!r}. Correct them, or name each new class with --new-class NAME" in said
    with pytest.raises(ValueError, match=f"{slip!r}.*new_classes"):
        nc.photos.update(model, "target.csv", "slip.csv", new_classes="x y")
    assert (Path("out.npz").exists(), len(model.classes_)) == (False, 8)
    cli(f"{line} --new-class x_y --new-class {slip}")
    nc.photos.update(model, "target.csv", "slip.csv", new_classes=["x_y", slip])
    for classes in (nc.load("out.npz").classes_, model.classes_):
        assert set(classes) - set(Y) == {slip, "x_y"}


def test_a_tables_own_labels_and_numbered_classes_are_checked_too(cli):
    np.savez("numbered.npz", X=X, y=np.arange(32) % 8)
    write_rows("more.csv", TARGET[:2], [1, 11])
    cli("fit numbered.npz -o m.npz")
    assert ": 11. Correct them" in cli("update m.npz more.csv -o m.npz", code=1).err
    cli("update m.npz more.csv --new-class 11 -o m.npz")
    assert nc.load("m.npz").classes_.tolist() == [*range(8), 11]
    write_labels("word.csv", row0=1, row1="other")
    said = cli("update m.npz more.csv --labels word.csv --new-class other -o m.npz", code=1).err
    assert ": 'other'. Give each a number" in said


def test_a_table_may_mark_its_own_new_classes(cli):
    Path("marked.csv").write_text("item,label,new_class\nrow0,cup,yes\nrow1,Cup,\nrow2,a,\n")
    cli("update plain.npz target.csv --labels marked.csv -o m.npz")
    assert labels_of("m.npz") == ["a", "cup", "cup"]


def test_examples_beside_names_are_labels_like_any_other(cli, clip):
    write_domain(Path("photos"), 1)
    fit = f"fit photos --names dots,ring/s --features {clip}"
    said = cli(f"{fit} -o m.npz", code=1).err
    assert ": 'rings'. Correct them" in said  # which is how a folder would spell ring/s
    Path("photos/rings").rename("photos/Unknown")
    assert ": 'Unknown'. Correct them" in cli(f"{fit} -o m.npz", code=1).err
    shutil.rmtree("photos/Unknown")
    for _ in range(2):
        cli(f"{fit} -o m.npz")
    assert labels_of("m.npz") == ["dots", "squares"]
    assert "every labelled item" in cli("evaluate m.npz photos", code=1).err

    write_labels("few.csv", **{"squares/0.png": "squares"})
    assert ": 'squares'. Correct" in cli(f"{fit} --labels few.csv -o n.npz", code=1).err
    fit += " --labels few.csv --new-class squares"
    assert "holds 1 label" in cli(f"{fit} -o m.npz", code=1).err
    cli(f"{fit} -o n.npz")
    assert labels_of("n.npz") == ["squares"]
