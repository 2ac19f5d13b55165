"""What `DANBNN` adds to the paper: the ensemble, the neighbour graph and their safeguards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import nearclass as nc
from nbnn_reference import shifted_bags
from nearclass.bags import as_bags
from nearclass.engine.graph import Graph
from nearclass.nbnn import danbnn
from nearclass.nbnn.consensus import clustering, fit_codebook, ridge
from nearclass.nbnn.selection import by_confidence
from nearclass.search.gallery import Gallery
from nearclass.trust.calibration import fit_temperature


def problem(seed, n_target=120):
    return shifted_bags(seed, 6, 60, n_target, width=8, size=30, shift=1.2)


def test_vlad_agrees_with_a_loop():
    source, y, _, _ = problem(0)
    pool = Gallery(*as_bags([bag.astype(np.float32) for bag in source]).stacked(), y, 6)
    codebook = fit_codebook(pool)
    assert len(codebook.words) > 1
    for bag, vector in zip(source, codebook.encode(pool), strict=True):
        sums = np.zeros((len(codebook.words), 9))
        for descriptor in bag @ codebook.whitening:
            word = np.linalg.norm(descriptor - codebook.words, axis=1).argmin()
            residual = descriptor - codebook.words[word]
            sums[word] += [*residual / np.linalg.norm(residual), 0.3]
        expected = np.concatenate([each / (np.linalg.norm(each) or 1) ** 0.5 for each in sums])
        assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-4)


def test_the_second_opinion_is_ridge_calibrated_by_leaving_one_out():
    codes = np.arange(15) % 3
    rows = np.random.default_rng(0).normal(size=(15, 20)) + 2 * np.eye(20)[codes]
    targets, peer = np.eye(3)[codes] - 1 / 3, Ridge(fit_intercept=False)
    held_out = [
        peer.fit(np.delete(rows, i, 0), np.delete(targets, i, 0)).predict(rows[[i]])[0]
        for i in range(15)
    ]
    temperature = fit_temperature(np.array(held_out), codes)
    weights, logits = ridge(rows, codes, 3)
    assert_allclose(weights, peer.fit(rows, targets).coef_.T / temperature, atol=1e-3)
    assert_allclose(logits, held_out / np.float64(temperature), atol=1e-3)


def test_neighbours_count_only_if_they_share_classes():
    logits, images = np.eye(4)[np.arange(40) % 4], np.arange(40)[:, None]
    assert clustering(logits, logits, Graph((images + 4) % 40, np.ones((40, 1)))) == 1
    assert clustering(logits, logits, Graph((images + 1) % 40, np.ones((40, 1)))) == 0


def test_a_class_takes_its_surest_images_but_no_more_than_half():
    first = np.array([0.9, 0.6, 0.99, 0.8, 0.7, 0.95, 0.1, 0.2, 0.3])
    codes = np.array([0, 1, -1, -1, 0, -1, -1, -1, -1, -1, -1])
    change = by_confidence(np.c_[first, 1 - first], codes, per_class=5)
    assert [part.tolist() for part in change] == [[2, 7, 8], [0, 0, 1], []]


def change(seed, kept, as_published=False):
    """Return what adapting to the `kept` images gains on them, and on the others."""
    source, y, target, truth = problem(seed, 240)
    parts = [(as_bags(target)[rows], truth[rows]) for rows in (kept(truth), ~kept(truth))]
    model = nc.DANBNN(max_iter=10, as_published=as_published).fit(source, y)
    before = np.array([model.score(*part) for part in parts])
    model.adapt(parts[0][0])
    return [model.score(*part) for part in parts] - before


def test_adapting_helps_its_batch_and_later_images():
    gains = np.mean([change(seed, lambda truth: np.arange(240) < 120) for seed in range(4)], axis=0)
    assert gains.min() > 0.1


def test_a_batch_of_two_classes_is_not_harmed_and_spoils_the_others_less():
    ours, papers = (
        np.mean([change(seed, lambda truth: truth < 2, as_published) for seed in range(4)], axis=0)
        for as_published in (False, True)
    )
    assert ours[0] >= 0
    assert ours[1] > papers[1] + 0.1


def test_the_confidence_is_a_rough_estimate_of_the_true_accuracy():
    gaps = []
    for seed, (below, above) in enumerate([(0.52, 0.02), (0.02, 0.22), (0.12, 0.07), (0.12, 0.02)]):
        source, y, target, truth = problem(seed)
        model = nc.DANBNN(max_iter=10).fit(source, y).adapt(target)
        confidence = model.predict_proba(target).max(axis=1).mean()
        assert confidence == pytest.approx(model.check_.estimated_accuracy, abs=1e-3)
        gaps.append(confidence - model.score(target, truth))
        assert -below < gaps[-1] < above
    assert np.mean(gaps) < 0.05


def test_a_small_batch_moves_nothing():
    source, y, target, _ = problem(0, 16)
    model = nc.DANBNN().fit(source, y)
    before = model.predict_proba(target)
    assert_allclose(model.adapt(target).predict_proba(target), before, atol=1e-4)
    assert model.check_.stayed_put
    assert [entry["added"] for entry in model.history_] == [[]] * 5


def test_labelled_images_keep_their_labels():
    source, y, target, truth = problem(0)
    given = [(code + 1) % 6 for code in truth[:3]]
    model = nc.DANBNN(2, max_iter=10).fit(source, y).adapt(target, given + [None] * 117)
    assert model.predict(target[:3]).tolist() == given


def test_a_large_batch_is_sampled(monkeypatch):
    monkeypatch.setattr(danbnn, "MOST_IMAGES", 101)
    source, y, target, _ = problem(0, 201)
    model = nc.DANBNN(max_iter=10).fit(source, y).adapt(target)
    added = np.concatenate([entry["added"] for entry in model.history_])
    assert added.max() > 101
    assert len(model._adapted.batch.posteriors) == 101
    alone = np.concatenate([model.predict_proba([bag]) for bag in target[:4]])
    assert_allclose(alone, model.predict_proba(target[:4]), atol=1e-5)


def test_features_that_tell_nothing_give_no_confidence():
    rng = np.random.default_rng(0)
    model = nc.DANBNN(2, max_iter=3).fit(rng.normal(size=(90, 20, 8)), np.arange(90) % 3)
    target = rng.normal(size=(100, 20, 8))
    confidence = model.adapt(target).predict_proba(target).max(axis=1).mean()
    assert confidence == pytest.approx(1 / 3, abs=0.07)


def test_two_source_images_a_class_do_not_cap_the_confidence():
    source, y, target, truth = shifted_bags(0, 8, 16, 160, width=8, size=20, shift=0.3)
    model = nc.DANBNN(2, max_iter=3).fit(source, y).adapt(target)
    assert model.check_.estimated_accuracy == pytest.approx(model.score(target, truth), abs=0.25)
