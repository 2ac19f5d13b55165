"""What holds for every estimator."""

import copy
import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearclass as nc
from nearclass.cli import main
from nearclass.core.estimator import KINDS, Can, declare, is_adapted, kind_of
from nearclass.features import ImageClassifier, RootSIFT
from toy_images import PATTERNS, toy_image
from toy_models import CLASSIFIERS, adapt_again, toy_model, toy_rows
from toy_shifts import domains

every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)

X, Y = toy_rows(3)
PACKAGE = str(Path(nc.__file__).parent)
IMAGES = [toy_image(pattern, seed) for seed in range(2) for pattern in PATTERNS]


def run_until(call, last_line):
    """Interrupt `call` at its n-th line in the package. Return how many lines it ran."""
    count = 0

    def trace(frame, event, _):
        nonlocal count
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        count += event == "line"
        if count == last_line:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(previous)
    return count


def assert_interruptions_change_nothing(make_model, call, path):
    def stored(model):
        nc.save(model, path)
        return path.read_bytes()

    call(make_model())  # so that no import is interrupted
    model, finished = make_model(), make_model()
    before, n_lines = stored(model), run_until(lambda: call(finished), None)
    assert stored(finished) != before
    # Only the lines that return come after the one assignment.
    for line in {
        *np.linspace(1, n_lines - 3, 8, dtype=int),
        *range(max(n_lines - 12, 1), n_lines - 2),
    }:
        with pytest.raises(KeyboardInterrupt):
            run_until(lambda: call(model), line)
        assert stored(model) == before, line


def fit_and_adapt(model):
    rows, labels = toy_rows(2)
    model.fit(np.r_[X, rows], np.r_[Y, labels], np.repeat([1, -1], len(X)))


@pytest.mark.filterwarnings("ignore::nearclass.trust.AdaptationWarning")
@every_classifier
def test_an_interrupted_fit_leaves_the_model_as_it_was(name, tmp_path):
    assert_interruptions_change_nothing(lambda: toy_model(name), fit_and_adapt, tmp_path / "model")


@pytest.mark.parametrize("name", [n for n, cls in CLASSIFIERS.items() if cls._kind.adapted])
def test_an_interrupted_adapt_leaves_the_model_as_it_was(name, tmp_path):
    assert_interruptions_change_nothing(lambda: toy_model(name), adapt_again, tmp_path / "model")


@pytest.mark.parametrize("name", ["ZeroShotClassifier", "RelationalZSL", "SAE"])
def test_an_interrupted_add_classes_leaves_the_model_as_it_was(name, tmp_path):
    def add(model):
        model.add_classes({"ab": [1, 0, 0, 1]})

    assert_interruptions_change_nothing(lambda: toy_model(name), add, tmp_path / "model")


@pytest.mark.parametrize("name", [n for n, c in CLASSIFIERS.items() if Can.UPDATE in c._kind.can])
def test_an_interrupted_partial_fit_leaves_the_model_as_it_was(name, tmp_path):
    def update(model):
        model.partial_fit(X[:3], Y[:3])

    def make():
        update(copy.copy(model := toy_model(name)))  # so that every run finds the same caches
        return model

    assert_interruptions_change_nothing(make, update, tmp_path / "model")


def test_an_interrupted_vocabulary_is_left_as_it_was(tmp_path):
    def make():
        return nc.baselines.VisualWords(n_words=4).fit(X)

    assert_interruptions_change_nothing(make, lambda words: words.fit(X[:, :3]), tmp_path / "model")


@pytest.mark.parametrize("verb", ["fit", "adapt"])
def test_an_interrupted_image_classifier_is_left_as_it_was(verb, tmp_path):
    pytest.importorskip("cv2")

    def make():
        return ImageClassifier(RootSIFT(width=96), nc.NBNN()).fit(IMAGES[:3], PATTERNS)

    def call(model):
        getattr(model, verb)(IMAGES[3:], PATTERNS)

    assert_interruptions_change_nothing(make, call, tmp_path / "model")


@pytest.mark.parametrize("name", [n for n, c in CLASSIFIERS.items() if Can.CHECK in c._kind.can])
def test_an_adapt_that_fails_in_its_last_step_leaves_the_model_as_it_was(name, monkeypatch):
    model = toy_model(name)
    before, check = model.predict_proba(X), model.check_
    monkeypatch.setattr("nearclass.trust.check.AdaptationCheck", None)
    with pytest.raises(TypeError, match="not callable"):
        adapt_again(model)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert repr(model.check_) == repr(check)


@every_classifier
def test_unadapted_is_the_fitted_model_and_leaves_the_adapted_one(name):
    model = toy_model(name)
    adapted, earlier = model.predict_proba(X), nc.trust.unadapted(model)
    np.testing.assert_array_equal(model.predict_proba(X), adapted)
    fitted = clone(model).fit(*toy_rows(0))
    np.testing.assert_array_equal(earlier.predict_proba(X), fitted.predict_proba(X))
    assert np.array_equal(earlier.predict_proba(X), adapted) == (kind_of(model).adapted is None)
    assert not hasattr(earlier, "check_")
    adapt_again(earlier)
    np.testing.assert_array_equal(model.predict_proba(X), adapted)


def test_an_image_classifier_is_unadapted_and_takes_domains_through_its_parts():
    pytest.importorskip("cv2")
    model = ImageClassifier(RootSIFT(width=96), nc.NBNN()).fit(IMAGES[:3], PATTERNS)
    fitted = model.predict_proba(IMAGES[3:])
    earlier = nc.trust.unadapted(model.adapt(IMAGES[3:], PATTERNS))
    np.testing.assert_array_equal(earlier.predict_proba(IMAGES[3:], sample_domain=[-1] * 3), fitted)
    assert is_adapted(model.classifier_)
    assert model.score(IMAGES[3:], PATTERNS, sample_domain=[-1] * 3) == 1


@every_classifier
def test_sample_domain_is_checked_and_changes_no_answer(name):
    model, domains = toy_model(name), np.resize([1, -1], len(X))
    for method in (model.predict, model.predict_proba, model.decision_function):
        np.testing.assert_array_equal(method(X, sample_domain=domains), method(X))
        with pytest.raises(ValueError, match="sample_domain must hold one number for each"):
            method(X, sample_domain=[-1])
    assert model.score(X, Y, sample_domain=domains) == model.score(X, Y)


@every_classifier
def test_fitted_attributes_are_read_only_and_absent_until_fitted(name):
    model = toy_model(name)
    assert set(vars(model)) == {*model.get_params(deep=False), "_records"}
    for attribute in (a for a in dir(model) if a.endswith("_") and not a.startswith("_")):
        assert not hasattr(clone(model), attribute)
        with pytest.raises(AttributeError):
            setattr(model, attribute, None)
    with pytest.raises(NotFittedError):
        nc.trust.unadapted(clone(model))


@every_classifier
def test_a_model_can_do_what_its_kind_declares(name):
    model = toy_model(name)
    signs = {
        Can.CHECK: "check_",
        Can.REPORT: "adaptation_",
        Can.FLAG_UNKNOWN: "score_samples",
        Can.UPDATE: "partial_fit",
        Can.ZERO_SHOT: "seen_",
        Can.NAMES: "class_embeddings",
        Can.VOTE: "descriptor_distances",
        Can.SHOW_PROGRESS: "progress",
    }
    kind = kind_of(model)
    assert (Can.HOLD_LABELS in kind.can) == (len(model._taught_items()[1]) > 0)
    assert [c for c in signs if c in kind.can] == [c for c in signs if hasattr(model, signs[c])]
    for record, declared in zip(model._records[:2], (kind.fitted, kind.adapted), strict=True):
        assert type(record) is (declared or type(None))
        for field in dataclasses.fields(record) if record else ():
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(record, field.name, None)


def test_a_tag_is_declared_once():
    with pytest.raises(ValueError, match="the tag 'nbnn' is NBNN's"):
        declare("nbnn")(type("Other", (nc.NBNN,), {}))


@pytest.fixture
def new_model():
    """Define the example model of docs/development.md, for one test."""
    page = (Path(__file__).parents[2] / "docs/development.md").read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    yield names["NearestCentroid"]
    del KINDS["centroids"]


def test_scores_and_an_embedding_are_enough_to_adapt_and_to_learn_from_labels(new_model):
    rows, labels, batch, truth = domains(apart=5.0, shift=18.0)
    model = new_model().fit(rows, labels)
    assert model.score(batch, truth) < 0.9 < 0.97 < model.adapt(batch).score(batch, truth)
    assert nc.trust.is_unknown(model, batch).mean() < 0.1
    truth = np.where(truth == 0, 10, truth)  # a class that it has never heard of
    for _ in range(3):
        asked = nc.trust.worth_labelling(model, batch, 10)
        model.partial_fit(batch[asked], truth[asked])
    assert model.score(batch, truth) > 0.97
    assert model.check_.estimated_accuracy == pytest.approx(model.score(batch, truth), abs=0.1)


def test_one_declaration_is_enough_to_save_load_and_evaluate(
    new_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    X, Y, batch, truth = domains(apart=5.0, shift=18.0)
    np.savez("source.npz", X=X, y=Y)
    np.savez("target.npz", X=batch, y=truth)
    model = new_model().fit(X, Y).adapt(batch)
    nc.save(model, "python.npz")
    np.testing.assert_array_equal(nc.load("python.npz").predict_proba(X), model.predict_proba(X))

    line = "fit source.npz --adapt target.npz --method centroids -o model.npz"
    assert main(line.split()) == 0
    assert Path("model.npz").read_bytes() == Path("python.npz").read_bytes()
    assert main(["evaluate", "model.npz", "target.npz", "--json", "--report", "."]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["accuracy"] == model.score(batch, truth) > scores["before_adapting"]["accuracy"]
    assert "NearestCentroid, 500 labelled items" in Path("index.html").read_text(encoding="utf-8")
