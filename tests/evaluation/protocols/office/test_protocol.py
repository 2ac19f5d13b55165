import csv
from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import nearclass as nc
from nearclass.baselines import BOW, GFK, MATCH, VisualWords
from nearclass.evaluation import office_methods, reproduce_office
from nearclass.evaluation.protocols.office import methods as office
from nearclass.evaluation.protocols.office.data import OFFICE31, OFFICE_CALTECH, Domain, draw_split
from toy_domains import CLASSES, toy_domain

DATA = {letter: Domain(*toy_domain(seed, per_class=28)) for seed, letter in enumerate("ACDW")}


def split(protocol, pair, semi_supervised=False, draw=0, **options):
    return draw_split(
        protocol, DATA, tuple(pair), semi_supervised=semi_supervised, seed=(0, draw), **options
    )


@pytest.mark.parametrize(
    ("protocol", "pair", "semi_supervised", "per_class"),
    [
        (OFFICE_CALTECH, "WA", False, (20, 0, 8)),
        (OFFICE_CALTECH, "AC", True, (20, 3, 5)),
        (OFFICE_CALTECH, "AW", True, (15, 3, 10)),
        (OFFICE31, "AW", False, (20, 0, 28)),
        (OFFICE31, "WD", True, (8, 3, 25)),
    ],
)
def test_splits_have_the_papers_sizes(protocol, pair, semi_supervised, per_class):
    parts = split(protocol, pair, semi_supervised)
    for part, letter, size in zip(parts, pair + pair[1], per_class, strict=True):
        assert Counter(DATA[letter].labels[part]) == Counter(dict.fromkeys(CLASSES, size))
    assert not set(parts.labelled) & set(parts.test)


def test_all_sources_share_a_draws_test_images_and_none_is_trained_on():
    within = split(OFFICE_CALTECH, "AA", True)
    assert sorted(np.concatenate(within)) == list(range(84))
    assert (split(OFFICE_CALTECH, "CA", True).test == within.test).all()
    assert set(split(OFFICE_CALTECH, "AA", True, draw=1).test) != set(within.test)
    assert (split(OFFICE_CALTECH, "AA", True, max_test=4).test == within.test[:4]).all()


def test_an_estimator_sees_no_test_label():
    seen = {}

    class Spy:
        def fit(self, X, y):
            seen["train"] = len(X)

        def adapt(self, X, y=None):
            seen["labels"] = Counter(y)

        def predict(self, X):
            return ["mug"] * len(X)

    (row,) = reproduce_office(
        "office-caltech",
        DATA,
        methods={"spy": Spy()},
        pairs="A→W",
        settings="semi-supervised",
        draws=1,
    )
    assert seen == {"train": 45, "labels": {None: 30, "bike": 3, "mouse": 3, "mug": 3}}
    assert row["accuracy"] == pytest.approx(100 / 3)


def test_a_plain_classifier_on_embeddings_is_fitted_on_all_that_has_a_label():
    data = {k: (np.array([bag.mean(axis=0) for bag in bags]), y) for k, (bags, y) in DATA.items()}
    methods = {"logistic": LogisticRegression()}
    _, row = reproduce_office("office31", data, methods=methods, pairs=["dw"], draws=1)
    train, labelled, test = split(OFFICE31, "DW", True)
    (X, y), (target, truth) = data["D"], data["W"]
    model = LogisticRegression().fit([*X[train], *target[labelled]], [*y[train], *truth[labelled]])
    assert row["accuracy"] == pytest.approx(100 * model.score(target[test], truth[test]))


def test_the_shared_match_kernel_changes_no_result(monkeypatch):
    class Unshared(MATCH):
        pass

    monkeypatch.setattr(office, "_IMAGES_PER_TILE", 50)
    methods = {"shared": MATCH(), "plain": Unshared()}
    rows = reproduce_office(
        "office-caltech", DATA, methods=methods, pairs=["WA", "AA", "CW"], draws=3
    )
    accuracies = [row["accuracy"] for row in rows]
    assert accuracies[::2] == accuracies[1::2]
    assert len(set(accuracies)) > 5


def test_bow_counts_both_domains_over_the_whole_targets_vocabulary():
    methods = {"GFK": BOW(GFK(n_components=4), n_words=16)}
    row, _ = reproduce_office("office-caltech", DATA, methods=methods, pairs=["C-W"], draws=1)
    vocabulary = VisualWords(n_words=16).fit(DATA["W"].items)
    source, target = (vocabulary.transform(DATA[letter].items) for letter in "CW")
    train, _, test = split(OFFICE_CALTECH, "CW")
    model = GFK(n_components=4).fit(source[train], DATA["C"].labels[train]).adapt(target[test])
    assert row["accuracy"] == pytest.approx(100 * model.score(target[test], DATA["W"].labels[test]))


def test_table_2_holds_every_method_beside_the_papers_figure(tmp_path):
    methods = office_methods()
    for method in methods.values():
        if isinstance(method, BOW):
            method.n_words = 16
    rows = reproduce_office(
        "office31", DATA, methods=methods, pairs=["D-W"], draws=2, output=tmp_path
    )
    with (tmp_path / "results.csv").open() as file:
        table = {(row["method"], row["setting"]): row for row in csv.DictReader(file)}
    assert len(table) == 2 * len(methods) - 1
    assert ("Metric", "unsupervised") not in table
    ours = [r["accuracy"] for r in rows if (r["method"], r["setting"]) == ("NBNN", "unsupervised")]
    assert float(table["NBNN", "unsupervised"]["accuracy"]) == pytest.approx(
        np.mean(ours), abs=1e-3
    )
    cell = f"| NBNN | {np.mean(ours):.1f} ± {np.std(ours, ddof=1):.1f} (61.9) |"
    assert cell in (tmp_path / "results.md").read_text(encoding="utf-8")


def test_a_run_takes_more_draws_but_no_other_data_or_parameters(tmp_path):
    def run(data=DATA, method=None, **options):
        methods = {"mine": method or nc.NBNN()}
        return reproduce_office("office31", data, methods=methods, pairs=["W-D"], **options)

    run(draws=1, output=tmp_path)
    assert run(draws=2, output=tmp_path) == run(draws=2)
    with pytest.raises(ValueError, match="dslr was"):
        run(DATA | {"D": DATA["A"]}, output=tmp_path)
    with pytest.raises(ValueError, match="method mine was NBNN"):
        run(method=MATCH(), output=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": ["A-D"]}, "unknown pairs: 'A-D'. Choose from A-A, C-A"),
        ({"draws": 0}, "draws must be an integer of at least 1"),
        ({"methods": ["Metric"], "settings": "unsupervised"}, "only in the semi-supervised"),
        ({"data": {"A": DATA["A"]}}, "lacks the domains 'C', 'W'"),
        ({"data": DATA | {"A": toy_domain(0, per_class=20)}}, "amazon has nothing to test on"),
        ({"data": DATA | {"C": (DATA["C"].items, ["cup"] * 84)}}, "must have the same classes"),
        ({"data": DATA | {"C": (DATA["C"].items, ["cup"])}}, "84 items, but 1 labels"),
    ],
)
def test_bad_requests_say_what_is_wrong(options, message):
    with pytest.raises(ValueError, match=message):
        reproduce_office("office-caltech", **{"data": DATA, "methods": ["NBNN"]} | options)
