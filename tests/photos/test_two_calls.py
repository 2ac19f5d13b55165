"""The functions of `nc.photos` do what the commands do."""

import csv
import json
import logging
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearclass as nc
from nearclass.cli import main
from toy_images import PATTERNS, write_domain, write_network
from toy_models import ATTRIBUTES, toy_rows

pytestmark = pytest.mark.filterwarnings("ignore::nearclass.trust.AdaptationWarning")


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("resnet"), "resnet")


@pytest.fixture(autouse=True)
def inputs(photos, clip, resnet, monkeypatch):
    monkeypatch.chdir(photos.parent)
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_TEXT_MODEL", str(clip))
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_MODEL", str(resnet))
    write_domain(Path("shop"), 3, seed=1)
    Path("names.txt").write_text("dots\nrings\nsquares\n")
    Path("names.csv").write_text("class,description\nx,dots\ny,rings\n")
    Path("few.csv").write_text("item,label\na/0.png,dots\nb/0.png,hoops\n")
    pd.DataFrame(ATTRIBUTES).T.add_prefix("a").to_csv("attributes.csv", index_label="class")
    for seed, name in enumerate(["source", "target"]):
        X, y = toy_rows(seed, per_class=8)
        np.savez(f"{name}.npz", X=X, y=y)
        pd.DataFrame(X).add_prefix("f").assign(sort=y).to_csv(f"{name}.csv", index=False)


def command(line):
    assert main(shlex.split(line)) == 0


def assert_same_table(table, line):
    command(f"predict {line} -o table.csv --overwrite")
    with Path("table.csv").open(encoding="utf-8-sig") as file:
        written = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    assert list(table) == list(written)
    for name, cells in written.items():
        if name.startswith("confidence"):
            assert {type(value) for value in table[name]} == {float}
            np.testing.assert_allclose(table[name], [float(c or "nan") for c in cells], atol=6e-5)
        else:
            assert ["" if value is None else value for value in table[name]] == cells


NAMED = "--names dots,rings,squares --adapt photos"


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        (NAMED, {"names": list(PATTERNS), "adapt": "photos"}),
        (NAMED, {"names": np.array(PATTERNS), "adapt": Path("photos")}),
        (NAMED, {"names": "dots, rings,squares", "adapt": "photos"}),
        (NAMED, {"names": Path("names.txt"), "adapt": "photos"}),
        ("--names names.csv", {"names": {"x": "dots", "y": ["rings"]}}),
        (
            "--names names.txt --template 'some {}' --precision float32 --scale 0,4095",
            {
                "names": "names.txt",
                "templates": "some {}",
                "precision": "float32",
                "scale": (0, 4095),
            },
        ),
        (
            "photos --labels few.csv --names names.txt --new-class hoops",
            {
                "labelled": "photos",
                "labels": "few.csv",
                "names": "names.txt",
                "new_classes": "hoops",
            },
        ),
        (
            "shop --features sift --method danbnn --set n_rounds=1 --adapt photos",
            {
                "labelled": "shop",
                "features": "sift",
                "method": "DA-NBNN",
                "n_rounds": 1,
                "adapt": "photos",
            },
        ),
        ("source.npz --adapt target.npz", {"labelled": "source.npz", "adapt": "target.npz"}),
        ("source.npz target.npz", {"labelled": ["source.npz", Path("target.npz")]}),
        ("source.csv --label-column sort", {"labelled": "source.csv", "label_column": "sort"}),
        (
            "source.npz --attributes attributes.csv",
            {"labelled": "source.npz", "attributes": "attributes.csv"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:these classes have no embedding")
def test_fit_gives_the_model_that_the_command_saves(line, keywords, capsys):
    capsys.readouterr()
    model = nc.photos.fit(**keywords)
    batch = {"npz": "target.npz", "csv": "target.csv"}.get(line.split()[0][-3:], "photos")
    table = nc.photos.predict(model, batch, top=2)
    assert capsys.readouterr() == ("", "")

    command(f"fit {line} -o command.npz")
    nc.save(model, "python.npz")
    with np.load("python.npz") as ours, np.load("command.npz") as theirs:
        np.testing.assert_equal(dict(ours), dict(theirs))
    assert_same_table(table, f"command.npz {batch} --top 2")


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        ("", {}),
        ("--names dots", {"names": "dots"}),
        ("shop --method names", {"labelled": "shop", "method": "names"}),
        ("shop --template {}", {"labelled": "shop", "templates": ["{}"]}),
        (
            "photos --names names.txt --labels few.csv",
            {"labelled": "photos", "names": "names.txt", "labels": "few.csv"},
        ),
        ("source.npz --set rounds=3", {"labelled": "source.npz", "rounds": 3}),
        ("source.npz --adapt photos", {"labelled": "source.npz", "adapt": "photos"}),
    ],
)
def test_fit_refuses_what_the_command_refuses(line, keywords, capsys):
    assert main(shlex.split(f"fit {line} -o model.npz")) == 1
    with pytest.raises(ValueError, match=r"\w") as refusal:
        nc.photos.fit(**keywords)
    assert capsys.readouterr().err.endswith(f"nearclass: error: {refusal.value}\n")


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"names": []}, ValueError, "two or more names"),
        ({"names": Path("absent.txt")}, FileNotFoundError, "absent.txt"),
        ({"names": PATTERNS, "adapt": "absent"}, FileNotFoundError, "absent"),
        ({"labelled": "shop", "method": "best"}, ValueError, "method must be one of"),
        ({"labelled": "shop", "scale": (9, 1)}, ValueError, "scale must be"),
    ],
)
def test_fit_checks_what_a_parser_would(keywords, error, message):
    with pytest.raises(error, match=message):
        nc.photos.fit(**keywords)


def test_a_damaged_file_stops_neither_call(clip):
    Path("shop/dots/bad.jpg").write_text("no picture")
    with pytest.warns(UserWarning, match="dots/bad.jpg") as warned:
        model = nc.photos.fit("shop", adapt="shop", features=clip)
    assert sum("bad.jpg" in str(warning.message) for warning in warned) == 1

    table = nc.photos.predict(model, "shop", top=2)
    row = table["item"].index("dots/bad.jpg")
    assert table["label"][row] is table["label_2"][row] is None
    assert table["note"][row]
    frame = pd.DataFrame(table)
    assert frame.index[frame["confidence"].isna()].tolist() == [row]
    nc.save(model, "model.npz")
    assert_same_table(table, "model.npz shop --top 2")


def test_a_stray_row_is_named_by_its_item():
    frame = pd.read_csv("source.csv").rename(columns={"sort": "label"}, index="row{}".format)
    frame.loc["row5", "f0"] = 1e9
    frame.to_csv("stray.csv", index_label="item")
    with pytest.warns(UserWarning, match="far out of scale: 'row5'"):
        nc.photos.fit("stray.csv")


def test_a_batch_that_changes_nothing_is_warned_of():
    with pytest.warns(UserWarning, match="nothing changed"):
        nc.photos.fit("source.npz", method="nbnn", adapt="target.npz")


def test_adapt_evaluate_and_suggest_give_what_the_commands_do(cli):
    reading, option = {"label_column": "sort"}, "--label-column sort"
    model = nc.photos.fit("source.csv", output="model.npz", **reading)
    assert nc.photos.adapt(model, "target.csv", **reading) is model
    nc.save(model, "python.npz")
    cli(f"adapt model.npz target.csv {option} -o model.npz")
    assert Path("python.npz").read_bytes() == Path("model.npz").read_bytes()
    scores = json.loads(cli(f"evaluate model.npz target.csv {option} --json").out)
    assert json.loads(json.dumps(nc.photos.evaluate(model, "target.csv", **reading))) == scores
    for random in (False, True):
        table = pd.DataFrame(nc.photos.suggest(model, "target.csv", 4, random=random))
        written = cli(f"suggest model.npz target.csv -n 4 {'--random' * random}")
        assert table.to_dict("records") == written.rows
    with pytest.raises(TypeError, match="label_colum"):
        nc.photos.evaluate(model, "target.csv", label_colum="sort")


def test_an_output_keeps_its_labels_in_python_too():
    nc.photos.fit("source.npz", adapt="target.npz", target_labels={"1": "a"}, output="model.npz")
    with pytest.raises(ValueError, match="holds 1 label that would be lost"):
        nc.photos.fit("source.npz", output="model.npz")


def test_no_page_or_file_of_features_replaces_a_taught_model(clip):
    model = nc.photos.fit("shop", names=PATTERNS, features=clip, output="model.npz")
    with pytest.raises(ValueError, match="holds 9 labels that would be lost"):
        nc.photos.review(model, "photos", "model.npz")
    with pytest.raises(ValueError, match="holds 9 labels that would be lost"):
        nc.photos.embed(model.extractor_, "photos", "model.npz")
    with pytest.raises(ValueError, match="is an input"):
        nc.photos.review(model, nc.io.list_images("photos"), "photos/a/0.png")


def test_embed_takes_a_networks_name_and_reads_the_labels_before_it_fetches_that(clip, cli):
    nc.photos.embed(clip, "photos", "python.npz", precision="float32", scale="each")
    cli(f"embed photos --features {clip} --precision float32 --scale each -o command.npz")
    with np.load("python.npz") as ours, np.load("command.npz") as theirs:
        np.testing.assert_equal(dict(ours), dict(theirs))
    with pytest.raises(ValueError, match="its own precision and scale"):
        nc.photos.embed(nc.features.DeepFeatures(clip), "photos", "python.npz", scale="each")
    Path("empty").mkdir()  # which would be refused as a network
    assert "absent.csv" in cli("embed photos --features empty --labels absent.csv -o e.npz", 1).err


def test_the_steps_are_logged_and_a_target_folder_is_opened_once(caplog):
    Path("photos/notes.txt").touch()
    for _ in range(2):  # the second time, the output holds labels
        caplog.clear()
        with caplog.at_level(logging.INFO, "nearclass"):
            few = {"a/0.png": "dots"}
            nc.photos.fit(names=PATTERNS, adapt="photos", target_labels=few, output="model.npz")
        assert caplog.text.count("left out of photos") == caplog.text.count("Adapted to 9") == 1


def test_predict_takes_the_options_of_the_command():
    model = nc.photos.fit("source.npz", attributes="attributes.csv")
    nc.save(model, "model.npz")
    below = float(np.median(nc.photos.predict(model, "target.npz", among="seen")["confidence"]))
    table = nc.photos.predict(
        model, "target.npz", top=99, flag_unknown=True, unknown_below=below, among="seen"
    )
    assert 0 < table["label"].count("unknown") < len(table["label"])
    options = f"--top 99 --flag-unknown --unknown-below {below} --among seen"
    assert_same_table(table, f"model.npz target.npz {options}")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"among": "unseen"}, "for zero-shot models"),
        ({"flag_unknown": True}, "needs a model fitted with"),
        ({"unknown_below": 50}, "unknown_below"),
        ({"top": 0}, "top"),
    ],
)
def test_predict_refuses_what_the_model_cannot_do(keywords, message):
    model = nc.photos.fit("source.npz", method="nbnn")
    with pytest.raises(ValueError, match=message):
        nc.photos.predict(model, "target.npz", **keywords)
