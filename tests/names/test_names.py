import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearclass as nc
from nearclass.core.attributes import ClassEmbeddings
from nearclass.core.statistics import unit_length
from toy_names import TEXTS, toy_embeddings

X, Y = toy_embeddings()


def named(*examples, texts=TEXTS):
    return nc.NameClassifier(texts).fit(*examples)


def without(name):
    return {other: text for other, text in TEXTS.items() if other != name}


class AnyNames(nc.NameClassifier):
    """scikit-learn's checks bring their own classes and widths, so `fit` makes up their names."""

    def _fit(self, X, codes, layout):
        texts = np.random.default_rng(0).standard_normal((layout.n_classes, layout.n_features))
        named = nc.NameClassifier(dict(zip(layout.classes.tolist(), texts, strict=True)))
        return named._fit(X, codes, layout)


@parametrize_with_checks([AnyNames(None)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_before_adapting_it_is_the_softmax_of_the_cosines_at_the_networks_scale():
    cosines = unit_length(X) @ np.array([*TEXTS.values()]).T
    np.testing.assert_allclose(named().decision_function(1e200 * X), cosines, atol=1e-12)
    np.testing.assert_allclose(named().predict_proba(X), softmax(100 * cosines, axis=1))
    own = nc.NameClassifier(pickle.loads(pickle.dumps(ClassEmbeddings(TEXTS, 30.0))))
    for model in (clone(own), nc.NameClassifier(TEXTS, logit_scale=30)):
        np.testing.assert_allclose(model.fit().predict_proba(X), softmax(30 * cosines, axis=1))


def test_several_embeddings_of_a_class_count_alike_whatever_their_length():
    model = named(texts={"a": [[9, 0, 0], [0, 1, 0]], "b": [0, 0, 2]})
    np.testing.assert_allclose(model.text_embeddings_, [[0.5**0.5, 0.5**0.5, 0], [0, 0, 1]])


def test_adapting_learns_each_classs_look_for_later_images_too():
    model = named()
    assert model.score(X, Y) < 0.9
    assert model.adapt(X).score(X, Y) > 0.98
    assert model.score(*toy_embeddings(seed=1)) > 0.97
    assert model.check_.estimated_accuracy == pytest.approx(model.score(X, Y), abs=0.13)
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1])


@pytest.mark.parametrize("lean", [0.15, 0.3])
def test_a_batch_that_leans_to_one_name_is_centred(lean):
    batch, truth = toy_embeddings(lean=lean)
    model = named()
    assert model.score(batch, truth) < 0.6
    assert model.adapt(batch).score(batch, truth) > 0.97
    assert model.score(*toy_embeddings(seed=1, lean=lean)) > 0.95


@pytest.mark.parametrize("counts", [(80,), (50, 50), (0, 40, 40, 40), (100, 50, 25, 12, 6, 3)])
def test_a_batch_of_few_classes_is_not_spread_over_the_others(counts):
    batch, truth = toy_embeddings(counts)
    assert named().adapt(batch).score(batch, truth) >= named().score(batch, truth)


@pytest.mark.parametrize(("counts", "why"), [((60,), "one class"), ((2,) * 6, "too small")])
def test_without_clusters_it_stays_put_and_says_why(counts, why):
    model = named().adapt(toy_embeddings(counts, lean=0.1)[0])
    assert model.check_.stayed_put
    assert why in model.adaptation_.reason
    np.testing.assert_array_equal(model.predict(X), named().predict(X))


def test_known_shares_shut_out_the_other_classes():
    model = named().adapt(X[:80], class_proportions={"glass": 1, "metal": 1})
    assert model.predict(X[:80]).tolist() == Y[:80].tolist()


def test_examples_help_and_take_little_from_the_classes_without_any():
    rows, labels = toy_embeddings((20,) * 6, seed=2)
    assert named(rows, labels).score(X, Y) > named().score(X, Y) + 0.05
    others = X[120:], Y[120:]
    assert named(rows[:60], labels[:60]).score(*others) > named().score(*others) - 0.03


@pytest.mark.parametrize(("adapted", "least"), [(False, 0.6), (True, 0.85)])
def test_a_new_class_needs_no_name(adapted, least, tmp_path):
    model = named(texts=without("paper"))
    model = model.adapt(X) if adapted else model
    before = model.score(X[Y != "paper"], Y[Y != "paper"])
    nc.save(model.partial_fit(X[80:83], ["paper"] * 3), tmp_path / "model")
    right = nc.load(tmp_path / "model").predict(X) == Y
    assert right[Y == "paper"].mean() > least
    assert right[Y != "paper"].mean() > before - 0.02


def test_the_names_read_only_the_first_columns_and_neighbours_read_all():
    # The first network sees only what the names mean, and the second only how a class looks.
    rng, codes = np.random.default_rng(0), np.arange(240) % 6
    meanings = 0.03 * np.eye(7)[codes] + np.eye(7)[6] + rng.normal(0, 0.012, (240, 7))
    both = np.hstack([meanings, 50 * (np.eye(20)[codes] + rng.normal(0, 0.15, (240, 20)))])
    texts = dict(enumerate(np.eye(7)[:6]))
    one, two = nc.NameClassifier(texts).fit(), nc.NameClassifier(texts, extra_columns=20).fit()
    np.testing.assert_allclose(two.predict_proba(both), one.predict_proba(meanings))
    assert (
        one.adapt(meanings).score(meanings, codes)
        < 0.92
        < 0.99
        < two.adapt(both).score(both, codes)
    )
    with pytest.raises(ValueError, match="extra_columns is 20"):
        two.fit(meanings, codes)


def test_without_labels_names_that_tell_nothing_claim_little():
    rng = np.random.default_rng(0)
    faint = {name: TEXTS["wood"] + rng.normal(0, 1e-4, 48) for name in TEXTS}
    faint["wood"] += 0.2 * unit_length(X).mean(axis=0)
    model = named(texts=faint)
    assert model.predict_proba(X).max(axis=1).mean() > 0.95
    confidence = model.adapt(X).predict_proba(X).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X, Y), abs=0.1)


def test_copies_of_one_image_change_nothing():
    once, with_copies = named().adapt(X), named().adapt(np.vstack([X, np.tile(X[0], (400, 1))]))
    np.testing.assert_allclose(with_copies.predict_proba(X), once.predict_proba(X), atol=1e-4)


def test_a_burst_counts_as_one_item():
    bursts = X.repeat(10, axis=0) + np.random.default_rng(0).normal(0, 0.01, (2400, 48))
    model = named().adapt(bursts)
    assert model.score(bursts, Y.repeat(10)) >= named().adapt(X).score(X, Y) - 0.01
    asked = nc.trust.worth_labelling(model, bursts, 20)
    assert len(set(asked // 10)) == 20
    model.partial_fit(bursts[asked], Y[asked // 10])
    assert not set(nc.trust.worth_labelling(model, bursts, 20) // 10) & set(asked // 10)


def test_an_example_class_without_a_name_is_pointed_out():
    with pytest.warns(UserWarning, match="no embedding, only their examples: 'Paper'"):
        model = named(X[80:83], ["Paper"] * 3)
    assert not model.text_embeddings_[0].any()


@pytest.mark.parametrize("make", [named, lambda: nc.PrototypeClassifier().fit(X + 0.01, Y)])
@pytest.mark.parametrize("batch", [None, slice(None), slice(1, None)])
def test_a_corrected_item_keeps_its_latest_label_whether_or_not_the_batch_holds_it(make, batch):
    model = make() if batch is None else make().adapt(X[batch])
    for label in ("wood", "metal"):
        assert model.partial_fit(X[:1], [label]).predict(X[:1]) == [label]
        assert model.predict_proba(X[:1]).max() > 0.99
        assert not nc.trust.is_unknown(model, X[:1])[0]
    assert model.score(X[1:40], Y[1:40]) > 0.75
    assert model.adapt(X, ["paper"] + [None] * 239).predict(X[:1]) == ["paper"]


def test_unknown_classes_and_constant_rows_are_flagged():
    batch = np.vstack([X, np.zeros(48), np.full(48, -9999.0)])
    with pytest.warns(nc.trust.StrayRowsWarning, match="rows 240, 241"):
        model = named(texts=without("wood")).adapt(batch)
    flagged = nc.trust.is_unknown(model, batch)
    assert flagged[240:].all()
    assert flagged[200:240].mean() > 0.4 > 0.1 > flagged[:200].mean()
    confidences = model.predict_proba(X).max(axis=1)
    assert confidences[flagged[:240]].mean() < confidences[:200].mean() - 0.2
    clean = named(texts=without("wood")).adapt(X)
    np.testing.assert_array_equal(model.predict_proba(X), clean.predict_proba(X))


def test_skadas_convention_needs_no_source():
    model = nc.NameClassifier(TEXTS).fit(X, [-1] * len(X), sample_domain=[-1] * len(X))
    np.testing.assert_array_equal(model.predict(X), named().adapt(X).predict(X))


@pytest.mark.parametrize(
    ("texts", "examples", "message"),
    [
        ({"a": [1, 0]}, (), "at least 2 are needed"),
        ({"a": [1, 0], "b": [0, 0]}, (), "only zeros for 'b'"),
        ({"a": [1, 0], "b": [2, 0], "c": [0, 1]}, (), "same embedding as another: 'a', 'b'"),
        ({"a": [1, 0], "b": [np.nan, 1]}, (), "NaN or infinity for 'b'"),
        (TEXTS, (X[:, :9], Y), "X has 9 features, but class_embeddings has 48"),
        (TEXTS, (X[:2], [0, 1]), "mixes strings and numbers"),
        (TEXTS, (X,), "requires y"),
    ],
)
def test_bad_input_is_refused(texts, examples, message):
    with pytest.raises(ValueError, match=message):
        named(*examples, texts=texts)


def test_it_takes_aerial_images_from_names_to_over_96_percent(data_dir):
    accuracies = []
    for path in sorted((data_dir / "whurs19").glob("*.npz")):
        with np.load(path) as file:
            model = named(texts=dict(zip(file["classes"], file["text"], strict=True)))
            accuracies.append(model.adapt(file["X"]).score(file["X"], file["y"]))
    assert len(accuracies) == 6
    assert np.mean(accuracies) > 0.96


@pytest.fixture(scope="module")
def aerial(data_dir):
    with np.load(data_dir / "whurs19/CLIP_RN50.npz") as file:
        return dict(zip(file["classes"], file["text"], strict=True)), file["X"], file["y"]


def test_no_real_batch_of_nearly_one_class_is_split(aerial):
    (texts, rows, labels), rng = aerial, np.random.default_rng(0)
    for name in texts:
        batch = np.append(
            np.flatnonzero(labels == name), rng.choice(np.flatnonzero(labels != name), 3)
        )
        model, part = named(texts=texts), (rows[batch], labels[batch])
        assert model.score(*part) - model.adapt(part[0]).score(*part) <= 0.1


def test_adapting_to_some_real_classes_does_not_harm_the_others(aerial):
    (texts, rows, labels), rng = aerial, np.random.default_rng(0)
    for _ in range(3):
        chosen = np.isin(labels, rng.permutation(list(texts))[:6])
        model, others = named(texts=texts), (rows[~chosen], labels[~chosen])
        assert model.score(*others) - model.adapt(rows[chosen]).score(*others) <= 0.03


def test_forty_labels_sort_steel_defects_whose_names_fail(data_dir):
    with np.load(data_dir / "jobs/steel-neu.npz") as file:
        texts = dict(zip(file["classes"], file["text"], strict=True))
        rows, labels = np.hstack([file["siglip"], file["dinov2"]]), file["y"]
    model = nc.NameClassifier(texts, extra_columns=384).fit().adapt(rows)
    assert model.score(rows, labels) < 0.4
    assert model.check_.estimated_accuracy == pytest.approx(model.score(rows, labels), abs=0.15)
    asked = nc.trust.worth_labelling(model, rows, 40)
    accuracy = model.partial_fit(rows[asked], labels[asked]).score(rows, labels)
    assert accuracy > 0.97
    assert model.check_.estimated_accuracy == pytest.approx(accuracy, abs=0.04)
