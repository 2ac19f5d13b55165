import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbnn_reference as reference
import nearclass as nc
from nbnn_reference import shifted_bags
from nearclass.bags import as_bags
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import learn_metrics
from nearclass.nbnn.selection import choose_targets
from nearclass.search.gallery import Gallery


@pytest.mark.parametrize(
    ("seed", "known", "lambdas"),
    [(0, {}, (0.5, 0.5)), (1, {}, (0.7, 0.4)), (2, {0: 0, 1: 1, 5: 2}, (0.5, 0.5))],
)
def test_each_round_agrees_with_the_reference(seed, known, lambdas):
    source, y, target, _ = shifted_bags(seed)
    model = nc.DANBNN(4, max_iter=10, lambda_s=lambdas[0], lambda_t=lambdas[1], as_published=True)
    model.fit(source, y)
    model.adapt(target, [known.get(image) for image in range(len(target))])
    rounds = list(reference.danbnn_rounds(source, y, target, 4, 10, known, lambdas))
    for ours, expected in zip(model.history_, rounds, strict=True):
        for key in ("added", "added_labels", "removed"):
            assert ours[key] == expected[key]
        assert ours["objective"] == pytest.approx(expected["objective"], rel=1e-3)
    np.testing.assert_allclose(model.get_mahalanobis_matrix(), rounds[-1]["metrics"], atol=1e-4)
    # Pseudo-labelled images too are predicted without their own descriptors.
    unlabelled = [image for image in range(len(target)) if image not in known]
    distances = rounds[-1]["distances"][unlabelled]
    scores = model.decision_function(target)[unlabelled]
    np.testing.assert_allclose(
        scores, -distances / distances.mean(axis=1, keepdims=True), rtol=1e-3
    )


@given(st.integers(0, 2**16), st.booleans())
def test_updated_matches_equal_a_full_search(seed, with_ties):
    rng = np.random.default_rng(seed)
    source, y, target, _ = shifted_bags(seed, n_source=6, width=rng.choice([3, 30]), size=60)
    descriptors, offsets = as_bags(source + target).stacked()
    descriptors = descriptors.round() if with_ties else descriptors
    matches = Matches(Gallery(descriptors, offsets, np.r_[y, [-1] * 24], 3))
    newcomers, leavers = 6 + rng.permutation(24), rng.permutation(6)
    for k in range(3):
        removed = leavers[2 * k : 2 * k + 2]
        added_codes = np.r_[y[removed], rng.integers(3, size=2)]
        matches.update(np.sort(newcomers[4 * k : 4 * k + 4]), added_codes, removed)
        fresh = Matches(Gallery(descriptors, offsets, matches.codes, 3))
        live = matches.pool.rows_of(np.setdiff1d(np.arange(30), leavers[: 2 * k + 2]))
        np.testing.assert_array_equal(matches.rows[:, live], fresh.rows[:, live])
        np.testing.assert_array_equal(matches.distances[:, live], fresh.distances[:, live])


def test_targets_inside_the_band_come_before_closer_ones_outside():
    margins = np.array([0.1, 1.05, 0.6, 3.0, 0.3])
    distances = np.c_[np.zeros(5), margins, margins + 9]
    assert choose_targets(distances, 2)[0].tolist() == [2, 4]
    assert choose_targets(distances, 4)[0].tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_gets_as_low_as_200_plain_steps(seed):
    source, y, _, _ = shifted_bags(seed, n_classes=4, n_source=32, width=8, size=30)
    scatters = reference.scatters([bag / 5 for bag in source], dict(enumerate(y)), 4)
    weights, halves = np.ones(32), np.full(32, 0.5)
    metrics = reference.identities(scatters)
    for step in range(1, 201):
        value, gradient, _ = reference.triplet_loss(scatters, y, metrics, weights, halves)
        metrics = reference.project_psd(metrics - gradient / (32 * np.sqrt(step)))
    packed = scatters[(..., *np.triu_indices(8))].astype(np.float32)
    assert learn_metrics(packed, y, weights, halves, nc.DANBNN().max_iter).objective <= value


def test_a_long_run_caps_gamma_and_empties_no_class():
    source, y, target, truth = shifted_bags(0, n_source=6, n_target=30, shift=0)
    target = [bag for bag, code in zip(target, truth, strict=True) if code < 2]
    model = nc.DANBNN(12, max_iter=5, as_published=True).fit(source, y).adapt(target)
    assert [entry["gamma_t"] for entry in model.history_[8:]] == pytest.approx([0.9, 1, 1, 1])
    assert set(model._gallery.codes) == {-1, 0, 1, 2}


def test_adapting_helps_across_a_shift():
    gains = []
    for seed in range(4):
        source, y, target, truth = shifted_bags(seed, 4, 40, 80, width=8, size=8, shift=1.2)
        model = nc.DANBNN(as_published=True).fit(source, y)
        gains.append(-model.score(target, truth) + model.adapt(target).score(target, truth))
    assert np.mean(gains) > 0.03


def test_threads_do_not_change_the_result():
    source, y, target, _ = shifted_bags(0, width=30, size=100)
    one, three = (nc.DANBNN(2, n_jobs=n).fit(source, y).adapt(target) for n in (1, 3))
    assert one.history_ == three.history_
    np.testing.assert_array_equal(one.metrics_, three.metrics_)


def test_progress_shows_on_request(capsys):
    source, y, target, _ = shifted_bags(0)
    for progress in (False, True):
        nc.DANBNN(1, progress=progress).fit(source, y).adapt(target)
        assert ("Adapting" in capsys.readouterr().err) == progress
