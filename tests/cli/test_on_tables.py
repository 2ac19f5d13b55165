import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import nearclass as nc
from toy_domains import toy_domain
from toy_models import ATTRIBUTES, toy_rows

X, Y = toy_rows(0)
TARGET, TARGET_Y = toy_rows(1)
MIXED, MIXED_Y = toy_rows(1, n_classes=10)


def write_table(name, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def write_features(name, rows, labels=None, order="uvwxyz"):
    columns = {"item": [f"row{n}" for n in range(len(rows))]}
    columns |= {} if labels is None else {"label": labels}
    write_table(name, columns | {c: rows[:, "uvwxyz".index(c)] for c in order})


@pytest.fixture(autouse=True)
def files(cli):
    write_features("source.csv", X, Y)
    write_features("target.csv", TARGET, TARGET_Y)
    write_features("mixed.csv", MIXED, MIXED_Y)
    values = np.array(list(ATTRIBUTES.values())).T
    write_table("classes.csv", {"class": ATTRIBUTES} | dict(zip("pqrs", values, strict=True)))


@pytest.mark.parametrize(
    ("method", "model"),
    [
        ("", nc.PrototypeClassifier()),
        ("--method NBNN", nc.NBNN()),
        ("--method i2cdml", nc.I2CDML()),
        ("--method DA-NBNN --set n_rounds=2", nc.DANBNN(n_rounds=2)),
        ("--attributes classes.csv", nc.ZeroShotClassifier(ATTRIBUTES)),
        (
            "--attributes classes.csv --method relational --set n_hidden=8 --set gamma=auto",
            nc.RelationalZSL(ATTRIBUTES, "auto", n_hidden=8),
        ),
    ],
)
def test_every_method_answers_as_in_python(cli, method, model):
    said = cli(f"fit source.csv --adapt target.csv {method} -o model.npz")
    assert f"Using {type(model).__name__}" in said.err
    assert said.out == ""
    result = cli("predict model.npz target.csv")
    assert result.err == ""
    assert list(result.rows[0]) == ["item", "label", "confidence", "note"]
    assert result.column("label") == model.fit(X, Y).adapt(TARGET).predict(TARGET).tolist()
    confidences = np.array(result.column("confidence"), float)
    np.testing.assert_allclose(confidences, model.predict_proba(TARGET).max(axis=1), atol=1e-4)
    assert json.loads(cli("evaluate model.npz target.csv --json").out)["n_items"] == len(TARGET)


def test_every_kind_of_file_gives_the_same_model(cli):
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.savez("both.npz", X=X, y=Y)
    savemat("both.mat", {"fts": X.T, "labels": Y.astype(object)})
    write_features("bare.csv", X)
    write_table("labels.csv", {"item": [f"row{n}" for n in range(len(X))][::-1], "class": Y[::-1]})
    write_features("shuffled.csv", TARGET, order="zyxwvu")
    cli("fit source.csv -o model.npz")
    expected = cli("predict model.npz target.csv").out
    assert cli("predict model.npz shuffled.csv").out == expected
    for source in ("x.npy --labels y.npy", "both.npz", "both.mat", "bare.csv --labels labels.csv"):
        cli(f"fit {source} -o model.npz")
        assert cli("predict model.npz target.csv").out == expected


def test_classes_spelt_alike_are_pointed_out(cli):
    write_features("typo.csv", X, ["A", *Y[1:]])
    assert "spelt alike: 'A', 'a'" in cli("fit typo.csv -o model.npz").err


def test_bags_of_descriptors_go_to_danbnn(cli):
    bags, labels = toy_domain(0, per_class=4)
    offsets = np.cumsum([0, *map(len, bags)])
    np.savez("bags.npz", descriptors=np.concatenate(bags), offsets=offsets, y=labels)
    assert "Using DANBNN" in cli("fit bags.npz -o model.npz").err
    assert cli("predict model.npz bags.npz").column("label") == labels.tolist()
    assert "one row per item" in cli("fit bags.npz --method prototypes -o model.npz", 1).err


def test_adapting_later_or_twice_is_the_same_and_ignores_the_tables_labels(cli):
    write_features("unlabelled.csv", TARGET)
    cli("fit source.csv --adapt unlabelled.csv -o once.npz")
    cli("fit source.csv --adapt mixed.csv -o twice.npz")
    assert "none of them labelled" in cli("adapt twice.npz target.csv -o twice.npz").err
    assert cli("predict twice.npz target.csv").out == cli("predict once.npz target.csv").out


def test_suggested_items_come_back_as_target_labels(cli):
    cli("fit source.csv -o model.npz")
    items = cli("suggest model.npz target.csv -n 5").column("item")
    chosen = [int(item.removeprefix("row")) for item in items]
    assert (
        chosen == nc.trust.worth_labelling(nc.PrototypeClassifier().fit(X, Y), TARGET, 5).tolist()
    )
    write_table("few.csv", {"item": items, "label": [*np.char.upper(TARGET_Y[chosen[:4]]), ""]})
    cli("adapt model.npz target.csv --target-labels few.csv -o adapted.npz")
    few = [label if n in chosen[:4] else None for n, label in enumerate(TARGET_Y)]
    expected = nc.PrototypeClassifier().fit(X, Y).adapt(TARGET, few).predict_proba(TARGET)
    found = np.array(cli("predict adapted.npz target.csv").column("confidence"), float)
    np.testing.assert_allclose(found, expected.max(axis=1), atol=1e-4)


def test_update_adds_classes_and_corrections_and_stays_adapted(cli):
    cli("fit source.csv --adapt mixed.csv -o model.npz")
    write_table(
        "few.csv", {"item": ["row8", "row18", "row0", "row1"], "label": ["i", "i", "C", ""]}
    )
    said = cli("update model.npz mixed.csv --labels few.csv --new-class i -o model.npz").err
    assert "Updated with 3 items; new classes: 'i'" in said
    assert "still adapted" in said
    for _ in range(2):
        labels = cli("predict model.npz mixed.csv").column("label")
        assert [labels[row] for row in (8, 18, 0)] == ["i", "i", "c"]
        cli("adapt model.npz mixed.csv -o model.npz")


def test_a_random_sample_is_labelled_and_audited(cli):
    cli("fit source.csv --adapt target.csv -o model.npz")
    items = cli("suggest model.npz target.csv -n 12 --random").column("item")
    assert len(set(items)) == 12
    assert items != cli("suggest model.npz target.csv -n 12 --random --seed 1").column("item")
    rows = [int(item.removeprefix("row")) for item in items]
    write_table("sample.csv", {"item": items, "label": TARGET_Y[rows]})
    result = cli("evaluate model.npz target.csv --labels sample.csv --json")
    assert "the 12 of 32 items" in result.err
    audit = nc.trust.audit(
        nc.PrototypeClassifier().fit(X, Y).adapt(TARGET), TARGET[rows], TARGET_Y[rows]
    )
    scores = json.loads(result.out)
    assert (scores["accuracy"], *scores["accuracy_interval"]) == (audit.accuracy, *audit.interval)


def test_unknown_classes_are_flagged_and_stray_rows_are_named(cli):
    batch = np.vstack([MIXED[:-1], MIXED[-1] + [2, -2, 2, -2, 2, -2]])
    write_features("odd.csv", np.vstack([batch, np.full(6, -9999)]))
    assert "far out of scale: 'row40'" in cli("fit source.csv --adapt odd.csv -o model.npz").err
    plain = cli("predict model.npz odd.csv").rows
    assert [row["note"] for row in plain] == [""] * 40 + ["constant or far out of scale"]
    assert plain[-1]["confidence"] == "0.1250"
    flagged = [
        label == "unknown"
        for label in cli("predict model.npz odd.csv --flag-unknown").column("label")
    ]
    model = nc.PrototypeClassifier().fit(X, Y).adapt(batch)
    assert flagged == [*nc.trust.is_unknown(model, batch), True]
    assert flagged[-2] > any(flagged[:8])


def test_staying_put_is_said(cli):
    write_features("few.csv", TARGET[:5])
    said = cli("fit source.csv --adapt few.csv -o model.npz").err
    assert "stayed put, because the batch is too small" in said
    assert "Check: stayed put; estimated accuracy" in said


@pytest.mark.parametrize(
    ("line", "methods"),
    [
        ("update model.npz target.csv -o m", "danbnn or names or prototypes or zero-shot"),
        ("predict model.npz target.csv --flag-unknown", "names or prototypes or zero-shot"),
    ],
)
def test_what_a_method_cannot_do_names_those_that_can(cli, line, methods):
    cli("fit source.csv --method nbnn -o model.npz")
    assert f"--method {methods}, and this is a NBNN" in cli(line, code=1).err


def test_top_classes_and_unknown(cli):
    cli("fit source.csv -o model.npz")
    plain = cli("predict model.npz mixed.csv").rows
    rows = cli("predict model.npz mixed.csv --top 2 --unknown-below 0.7").rows
    assert 0 < sum(row["label"] == "unknown" for row in rows) < len(rows)
    for row, best in zip(rows, plain, strict=True):
        doubtful = ("unknown", f"best guess: {best['label']}")
        sure = float(best["confidence"]) >= 0.7
        assert (row["label"], row["note"]) == ((best["label"], "") if sure else doubtful)
        assert row["label_2"] != best["label"]
        assert float(row["confidence_2"]) <= float(row["confidence"])


def test_zero_shot_scores_before_and_after_adapting(cli):
    cli("fit source.csv --attributes classes.csv --adapt mixed.csv -o model.npz")
    assert set(cli("predict model.npz mixed.csv --among unseen").column("label")) == {"i", "j"}
    scores = json.loads(cli("evaluate model.npz mixed.csv --json").out)
    model = nc.ZeroShotClassifier(ATTRIBUTES).fit(X, Y)
    assert scores["before_adapting"]["accuracy"] == model.score(MIXED, MIXED_Y)
    right = model.adapt(MIXED).predict(MIXED) == MIXED_Y
    seen, unseen = right[MIXED_Y < "i"].mean(), right[MIXED_Y >= "i"].mean()
    assert (scores["seen"], scores["unseen"]) == pytest.approx((seen, unseen))
    assert scores["harmonic_mean"] == pytest.approx(2 * seen * unseen / (seen + unseen))
    assert f"{right.mean():.1%}" in cli("evaluate model.npz mixed.csv").out.splitlines()[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit gone.csv -o m", "gone.csv: No such file"),
        ("fit bare.csv -o m", "bare.csv has no column or array named 'label'"),
        ("fit source.csv --label-column kind -o m", "no column or array named 'kind'"),
        ("fit source.csv -o source.csv", "source.csv is an input"),
        ("fit source.csv -o .", "is a folder"),
        ("fit source.csv -o source.csv/m", "cannot be written"),
        ("fit source.csv --features sift -o m", "--features is for images"),
        ("fit source.csv --method relational -o m", "needs --attributes"),
        ("fit source.csv --method nbnn --attributes classes.csv -o m", "not nbnn"),
        ("fit source.csv --set depth=3 -o m", "prototypes takes NAME=VALUE for"),
        ("fit source.csv --set random_state=any -o m", "--set random_state=any"),
        ("fit source.csv --set step=far -o m", "step must be a number"),
        ("fit source.csv --attributes two.csv -o m", "two.csv: no class matches 'c', 'd'"),
        ("fit source.csv --labels two.csv -o m", "two.csv has 2 labels, but source.csv has 32"),
        ("fit source.csv --target-labels two.csv -o m", "needs --adapt"),
        ("fit source.csv --jobs 0 -o m", "jobs must be"),
        ("adapt model.npz target.csv --target-labels stray.csv -o m", "in target.csv: 'row99'"),
        ("predict source.csv model.npz", "source.csv is not a nearclass model file"),
        ("predict model.npz model.npz", "model.npz is a model"),
        ("predict model.npz narrow.csv", "lacks columns that the model needs: 'z'"),
        (
            "predict model.npz narrow.npy",
            "narrow.npy has 5 features, but the model was fitted on 6",
        ),
        ("predict model.npz target.csv --among unseen", "for zero-shot models"),
        ("evaluate model.npz mixed.csv", "no class matches 'i', 'j'"),
        ("explain model.npz photo.jpg -o m", "votes are drawn for nbnn"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(cli, line, message):
    write_features("bare.csv", X)
    write_features("narrow.csv", X, order="uvwxy")
    np.save("narrow.npy", X[:, :5])
    write_table("two.csv", {"class": ["a", "b"], "p": [0.5, 1]})
    write_table("stray.csv", {"item": ["row99"], "label": ["a"]})
    cli("fit source.csv -o model.npz")
    last = cli(line, code=1).err.splitlines()[-1]
    assert last.startswith("nearclass: error: ")
    assert message in last
    assert not Path("m").exists()
