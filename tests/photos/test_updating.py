"""`update`: labels as Python holds them, and edits of the classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearclass as nc
from toy_images import PATTERNS
from toy_names import TEXTS, toy_embeddings
from toy_reviews import table

LABELS = {"0001.png": "Wood", "0030.png": "paper"}


@pytest.mark.parametrize(
    "labels",
    [
        LABELS | {"0002.png": None},
        {Path("photos", item): label for item, label in LABELS.items()},
        pd.Series(LABELS | {"0002.png": np.nan}),
        pd.DataFrame(
            {"label": [*LABELS.values(), pd.NA], "item": [*LABELS, "0002.png"]}, [7, 8, 9]
        ),
        {"item": list(LABELS), "label": list(LABELS.values()), "note": ["", ""]},
    ],
)
def test_labels_come_as_a_dict_or_a_frame(job, labels):
    nc.save(nc.photos.update(nc.load("model.npz"), "photos.npz", labels), "model.npz")
    assert job.taught() == {1: "wood", 30: "paper"}


def test_rows_without_names_go_by_predicts_table_and_not_by_a_guess(here):
    X, _ = toy_embeddings()
    np.save("X.npy", X)
    model = nc.NameClassifier(TEXTS).fit()
    frame = pd.DataFrame(nc.photos.predict(model, "X.npy")).iloc[[4]].assign(label="wood")
    assert nc.photos.update(model, "X.npy", frame).predict(X[4:5]) == "wood"
    with pytest.raises(ValueError, match="from 0 or 1"):
        nc.photos.update(model, "X.npy", {5: "wood"})
    with pytest.raises(ValueError, match="columns 'item' and 'label'"):
        nc.photos.update(model, "X.npy", frame.drop(columns="item"))


def test_labels_and_answers_follow_their_classes(job, cli):
    page = job.sit(30)
    audited = job.audit(30, page)
    taught = [
        next(row for row in range(start, 150) if row not in audited) for start in range(0, 150, 25)
    ]
    page.call("answer", answers=[{"rows": [row], "label": job.y[row]} for row in taught])
    edits = "--rename glass=metal --rename Metal=glass --rename paper=a=b --rename plastic=A=B"
    told = cli(f"update model.npz {edits} --drop wood --new-class stone -o model.npz").err
    assert "'a=b', 'glass', 'metal', 'stone', 'textile'" in told
    names = {
        "glass": "metal",
        "metal": "glass",
        "paper": "a=b",
        "plastic": "a=b",
        "textile": "textile",
    }
    assert job.taught() == {row: names[job.y[row]] for row in taught[:5]}
    expected = {
        job.items[row]: (names.get(job.y[row], "none of 4 classes"), "yes") for row in audited
    }
    assert table() == expected | {
        job.items[row]: (names.get(job.y[row], "none of 4 classes"), "no") for row in taught
    }
    assert nc.load("model.npz").predict(job.X[:125]).tolist() == [
        names[name] for name in job.y[:125]
    ]
    cli("update model.npz --rename a=b=c -o model.npz")
    assert page.card(taught[2])["answer"] == "c"


def test_labels_of_the_same_command_may_have_the_old_name(job):
    nc.photos.update("model.npz", "photos.npz", LABELS, rename={"wood": "oak"})
    assert job.taught() == {1: "oak", 30: "paper"}


def test_a_class_is_added_by_its_name(make_model, photos, clip):
    network = nc.features.DeepFeatures(clip)
    model = nc.features.ImageClassifier(
        network, nc.NameClassifier(network.encode_names(PATTERNS[:2]))
    ).fit()
    nc.photos.update(model, new_classes=[PATTERNS[2]])
    paths = nc.io.list_images(photos).paths
    np.testing.assert_allclose(
        model.predict_proba(paths), make_model().predict_proba(paths), atol=1e-4
    )


@pytest.mark.parametrize(
    ("edits", "classes"),
    [
        ("--rename 0=7 --rename 1=2 --new-class 10", [2, 3, 4, 5, 7, 10]),
        ("--rename 0=cat --drop 5 --new-class dog", ["1", "2", "3", "4", "cat", "dog"]),
    ],
)
def test_classes_that_are_numbers_stay_so_until_one_has_a_name(cli, edits, classes):
    X, y = toy_embeddings()
    nc.save(nc.PrototypeClassifier().fit(X, np.unique(y, return_inverse=True)[1]), "model.npz")
    cli(f"update model.npz {edits} -o model.npz")
    model = nc.load("model.npz")
    assert model.classes_.tolist() == classes
    assert model.predict(X[:1]) == classes[-2]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ("", "give labelled items"),
        ("--labels few.csv", "needs LABELLED"),
        ("--rename glass", "OLD=NEW"),
        ("--rename glass=", "not blank"),
        ("--rename stone=rock", "no class matches 'stone'"),
        ("--rename glass=a --rename glass=b", "two names"),
        ("--rename glass=a --drop Glass", "twice"),
        (" ".join(f"--drop {name}" for name in list(TEXTS)[1:]), "at least 2"),
        ("photos.npz --labels few.csv --drop wood", "not among the classes"),
    ],
)
def test_an_edit_that_cannot_be_made_changes_no_file(job, cli, edits, message):
    Path("few.csv").write_text("item,label\n0001.png,wood\n")
    job.sit().answer(149, "wood")
    before = [Path(name).read_bytes() for name in ("model.npz", "model.answers.csv")]
    assert message in cli(f"update model.npz {edits} -o model.npz", code=1).err
    assert [Path(name).read_bytes() for name in ("model.npz", "model.answers.csv")] == before


def test_a_call_that_fails_leaves_the_model_as_it_was(job):
    model = nc.load("model.npz")
    with pytest.raises(ValueError, match="not among the classes"):
        nc.photos.update(model, "photos.npz", {"0001.png": "stone"}, rename={"glass": "jar"})
    assert model.classes_.tolist() == list(TEXTS)
