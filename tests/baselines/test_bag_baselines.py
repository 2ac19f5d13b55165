import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from nearclass.baselines import BOW, MATCH, IntersectionSVM, VisualWords
from toy_domains import toy_domain

SOURCE, Y = toy_domain(0, per_class=4)
TARGET, TARGET_Y = toy_domain(1, per_class=4)
FEW = [*TARGET_Y[:3], *[None] * 9]


def test_histograms_are_each_words_share_of_the_nearest_centres():
    vocabulary = VisualWords(n_words=7).fit(SOURCE)
    for bag, histogram in zip(TARGET, vocabulary.transform(TARGET), strict=True):
        nearest = cdist(bag, vocabulary.words_).argmin(axis=1)
        np.testing.assert_allclose(histogram, [np.mean(nearest == word) for word in range(7)])


def test_words_are_the_means_of_their_descriptors():
    descriptors = np.concatenate(SOURCE)
    words = VisualWords(n_words=5).fit(SOURCE).words_
    nearest = cdist(descriptors, words).argmin(axis=1)
    means = [descriptors[nearest == word].mean(axis=0) for word in range(5)]
    np.testing.assert_allclose(words, means, atol=1e-6)


def test_few_distinct_descriptors_are_each_a_word():
    histograms = VisualWords().fit_transform([np.eye(2)[[0, 0, 0, 1]], np.eye(2)[[1]]])
    np.testing.assert_array_equal(histograms, [[0.25, 0.75], [1, 0]])


def test_bow_adapts_by_counting_both_domains_over_the_targets_vocabulary():
    vocabulary = VisualWords(n_words=9).fit(TARGET)
    source, target = vocabulary.transform(SOURCE), vocabulary.transform(TARGET)
    reference = KNeighborsClassifier(1).fit(np.vstack([source, target[:3]]), [*Y, *FEW[:3]])
    model = BOW(n_words=9).fit(SOURCE, Y).adapt(TARGET, FEW)
    nearest = reference.kneighbors(target)[0][:, 0]
    np.testing.assert_allclose(
        model.decision_function(TARGET).max(axis=1), -(nearest**2), atol=1e-12
    )


def test_bow_refuses_a_foreign_classifier():
    with pytest.raises(TypeError, match="after VisualWords in a Pipeline"):
        BOW(SVC()).fit(SOURCE, Y)


def test_the_svm_agrees_with_scikit_learns_on_a_sum_of_minima():
    rng = np.random.default_rng(0)
    train, test = rng.dirichlet(np.ones(8), size=(2, 30))
    y = np.arange(30) % 3
    svm = SVC(C=100, kernel=lambda a, b: np.minimum(a[:, None], b).sum(axis=2))
    reference = OneVsRestClassifier(svm).fit(np.vstack([train, test[:3]]), [*y, *y[:3]])
    model = IntersectionSVM().fit(train, y).adapt(test, [*y[:3], *[None] * 27])
    np.testing.assert_allclose(
        model.decision_function(test), reference.decision_function(test), atol=5e-3
    )


@pytest.mark.parametrize("power", [1, 10])
def test_match_distances_equal_the_double_sum(power):
    def kernel(a, b):
        return sum(float(f @ g) ** power for f in a for g in b) / (len(a) * len(b))

    references, labels = [*SOURCE, *TARGET[:3]], np.array([*Y, *FEW[:3]])
    distances = np.array(
        [[kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for b in references] for a in TARGET[:5]]
    )
    model = MATCH(power=power).fit(SOURCE, Y).adapt(TARGET, FEW)
    nearest = np.array([distances[:, labels == label].min(axis=1) for label in model.classes_])
    expected = -nearest / nearest.mean(axis=0)
    np.testing.assert_allclose(model.decision_function(TARGET[:5]).T, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_match_does_not_depend_on_the_descriptors_scale(scale):
    source, target = ([scale * bag for bag in bags] for bags in (SOURCE, TARGET))
    scaled = MATCH().fit(source, Y).predict(target)
    assert (scaled == MATCH().fit(SOURCE, Y).predict(TARGET)).all()
