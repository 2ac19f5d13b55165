"""Learning from labels, for a classifier that supplies its scores and an embedding."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, Labels, Mask, some_of
from nearclass.core.estimator import Can, Records, from_adapt, is_fitted
from nearclass.core.labels import UNLABELLED, as_labels, encode_labels
from nearclass.core.layout import as_items
from nearclass.core.statistics import by_chunks, evenly_spaced
from nearclass.engine.batch import HEIGHT, Batch, Link, Sphere, log_posteriors
from nearclass.engine.gaussian_process import CANDIDATES, Inputs, kernel_scale, most_informative
from nearclass.engine.labelled import Labelled, copy_radii, superseded, variance_of
from nearclass.engine.taught import Taught
from nearclass.trust.check import AdaptationCheck, with_evidence

Model = Any  # a Classifier that is also a Learner


class Learner(ABC):
    """A mixin for a `Classifier`, which then keeps labels and learns from them at once.

    Labels lie on top of what `fit` and `adapt` found. So they cost one small solve, and tell
    honestly how far that can be trusted.
    """

    _can = Can.CHECK | Can.UPDATE | Can.HOLD_LABELS
    _check = from_adapt("check")

    @abstractmethod
    def _embed(self, X: Any) -> Floats:
        """Return a row for each item, in a space that `fit` fixed and where classmates are near."""

    @abstractmethod
    def _fitted_scores(self, X: Any) -> Floats:
        """Score the fitted classes as `fit` left them, in units of its temperature."""

    @abstractmethod
    def _adapted_scores(self, X: Any) -> Floats:
        """Return the adapted model's logits for each item alone, before its neighbours vote."""

    @abstractmethod
    def _adapt_to(self, X: Any, labelled: Labelled) -> Any:
        """Return the adapted record, which has a `batch`, a `temperature` and a `check`."""

    @property
    def classes_(self: Model) -> Labels:
        return self._taught.labelled.classes if self._taught else self._fitted.layout.classes

    @property
    def temperature_(self: Model) -> float:
        return 1.0 if self._taught else (self._adapted or self._fitted).temperature

    @property
    def check_(self: Model) -> AdaptationCheck:
        """What the last `adapt` did to its batch, and how accurate the model probably is there."""
        if self._taught is None or self._batch is None:
            return self._check
        return replace(self._check, estimated_accuracy=self._taught.accuracy)

    def partial_fit(self: Model, X: Any, y: Any, classes: Any = None) -> Model:
        """Learn from more labelled items, of new classes too. They count until the next `fit`.

        `classes` is scikit-learn's list of the labels that may come. It is checked, but not needed.
        """
        items = self._check_items(X) if is_fitted(self) else as_items(X, self._kind.takes)[0]
        names, codes = encode_labels(as_labels(y, len(items)))
        if classes is not None and (others := set(names.tolist()) - set(classes)):
            raise ValueError(f"y has labels that are not in classes: {some_of(sorted(others))}")
        if not is_fitted(self):
            return self.fit(X, y)
        if len(items) == 0:
            raise ValueError("X has no labelled items to learn from")
        labelled = self._labelled_with(items, names[codes], with_batch=False)
        self._records = self._after_labels(labelled, len(items))
        return self

    def _forget(self: Model, X: Any) -> None:
        """Withdraw the labels that these items get."""
        X = self._check_items(X)
        draft = self._holding(*self._records)
        while (found := draft._recognise(X)).max() != UNLABELLED:  # a copy may have a label too
            kept = ~np.isin(np.arange(count_labels(draft)), found)
            draft._records = draft._after_labels(draft._labelled.select(kept), 0)
        self._records = draft._records

    def _edit_classes(self: Model, names: list[Any], added: dict[Any, Floats | None]) -> None:
        """Give each class a name, or None to drop it. `added` has any new one's embedding."""
        self._check_teachable()
        labelled = self._labelled.renamed(names, added)
        if len(labelled.classes) < 2:
            raise ValueError("a model needs at least 2 classes")
        self._records = self._after_edit(labelled, added)

    def _keep_classes(self: Model, classes: list[Any]) -> None:
        """Put back any of these classes that has gone with its last label."""
        if gone := set(classes) - set(self.classes_.tolist()):
            self._edit_classes(self.classes_.tolist(), dict.fromkeys(gone))

    def _after_edit(self, labelled: Labelled, added: dict[Any, Floats | None]) -> Records:
        return self._teach(labelled)

    @property
    def _labelled(self: Model) -> Labelled:
        return labelled_of(self)

    @property
    def _taught(self: Model) -> Taught | None:
        return self._records.taught

    @property
    def _batch(self: Model) -> Batch | None:
        return self._adapted and self._adapted.batch

    def _taught_items(self: Model) -> tuple[Any, Labels]:
        return self._labelled.items(self._kind.takes), self._labelled.labels

    def _recognise(self: Model, X: Any, exactly: bool = False) -> Ints:
        if (taught := self._taught) is None:
            return np.full(len(X), UNLABELLED)
        return by_chunks(lambda part: taught.recognise(self._points(part), exactly), X)

    def _labelled_with(self: Model, X: Any, y: Labels, with_batch: bool) -> Labelled:
        """Return the labels so far, followed by these."""
        self._check_teachable()
        return self._labelled.followed_by(X, y, with_batch) if len(X) else self._labelled

    def _after_adapt(self: Model, X: Any, codes: Ints, **options: Any) -> Records:
        given = codes != UNLABELLED
        labelled = self._labelled_with(X[given], self.classes_[codes[given]], with_batch=True)
        return self._adapted_with(X, labelled, int(given.sum()), **options)

    def _after_labels(self, labelled: Labelled, n_new: int) -> Records:
        return self._teach(labelled, n_new)

    def _adapted_with(
        self: Model, X: Any, labelled: Labelled, n_new: int, **options: Any
    ) -> Records:
        draft = self._holding(self._fitted, self._adapt_to(X, labelled, **options))
        records = draft._teach(labelled, n_new)
        if len(labelled) == 0:
            return records
        labelled = records.taught.labelled
        items = labelled.items(self._kind.takes)
        before, after = (
            labelled.homes[scores.argmax(axis=1)] == labelled.codes
            for scores in (draft._fitted_scores(items), draft._prior_scores(items))
        )
        check = with_evidence(draft._adapted.check, before, after)
        return records._replace(adapted=replace(draft._adapted, check=check))

    def _unadapted(self: Model) -> Model:
        draft, labelled = self._holding(self._fitted), self._labelled
        draft._records = draft._teach(labelled.select(~labelled.with_batch))
        return draft

    def _teach(self: Model, labelled: Labelled, n_new: int = 0) -> Records:
        """Return the records after learning from these labels, of which the last few are new."""
        if not labelled.changes(self._fitted.layout.classes):
            return Records(self._fitted, self._adapted)
        batch, untaught = self._batch, self._holding(self._fitted, self._adapted)
        inputs = untaught._inputs(labelled.items(self._kind.takes), labelled)
        variance = batch.variance if batch else variance_of(inputs.points, labelled.codes)
        radii = copy_radii(inputs.points, batch, variance)
        if (gone := superseded(inputs.points, labelled, radii, variance, n_new)).any():
            return self._teach(labelled.select(~gone))
        sample = None
        if batch:
            some = evenly_spaced(len(batch.points), CANDIDATES)
            priors = self._priors(log_posteriors(batch.posteriors[some]))
            points = batch.points[some].astype(np.float32)
            sample = Inputs(points, batch.coordinates[some], priors, np.ones(len(some)))
            sample = sample.among(labelled)
        taught = Taught.of(labelled, inputs, radii, variance, ~self._in_source(labelled), sample)
        return Records(self._fitted, self._adapted, taught)

    def _scores(self: Model, X: Any) -> Floats:
        if (taught := self._taught) is None:
            return by_chunks(self._prior_scores, X)
        found = by_chunks(lambda part: taught.probabilities(self._inputs(part, taught.labelled)), X)
        return log_posteriors(found)

    def _prior_scores(self: Model, X: Any, link: Link | None = None) -> Floats:
        """Score the fitted classes without labels."""
        if (batch := self._batch) is None:
            return self._adapted_scores(X) if self._adapted else self._fitted_scores(X)
        link = link or batch.link(batch.sphere(self._embed(X)))
        new, temperature = X[link.is_new], self._fitted.temperature
        posteriors = batch.posteriors_of(
            link,
            softmax(self._adapted_scores(new), axis=1),
            lambda: softmax(self._fitted_scores(new) / temperature, axis=1),
        )
        return log_posteriors(posteriors)

    def _points(self: Model, X: Any) -> Floats:
        sphere = self._batch.sphere if self._batch else Sphere(np.zeros(1), HEIGHT)
        return sphere(self._embed(X)).astype(np.float32)

    def _inputs(self: Model, X: Any, labelled: Labelled) -> Inputs:
        known = self._known(X) if labelled.has_new_classes else np.ones(len(X))
        return self._fitted_inputs(X, known).among(labelled)

    def _fitted_inputs(self: Model, X: Any, known: Floats) -> Inputs:
        """Return what does not change with the labels, with a prior for each fitted class."""
        points, link, coordinates = self._points(X), None, np.empty((len(X), 0), np.float32)
        if batch := self._batch:
            link = batch.link(points)
            coordinates = link.extend(batch.coordinates, 0.0, 1.0)
        return Inputs(points, coordinates, self._priors(self._prior_scores(X, link)), known)

    def _priors(self: Model, scores: Floats) -> Floats:
        return softmax(scores.astype(float) / (self._adapted or self._fitted).temperature, axis=1)

    def _worth_labelling(self: Model, X: Any, n: int, **options: Any) -> Ints:
        """Choose from one sample of the items after another, until there are `n`."""
        X = self._check_items(X)
        waiting = np.random.default_rng(count_labels(self)).permutation(len(X))
        chosen: list[int] = []
        while len(chosen) < n and len(waiting):
            pool, waiting = np.sort(waiting[:CANDIDATES]), waiting[CANDIDATES:]
            is_free = ~self._strays(X[pool]) & (self._recognise(X[pool]) == UNLABELLED)
            if len(pool := pool[is_free]) == 0:
                continue
            inputs = self._inputs(X[pool], self._labelled)
            if options:  # such as `among`
                inputs = replace(inputs, priors=self.predict_proba(X[pool], **options))
            # Only a sample's best are taken, unless the later ones cannot make up the rest.
            wanted = n - len(chosen)
            most = max(CANDIDATES // 5, wanted - len(waiting) + count_labels(self))
            chosen += pool[self._most_informative(inputs, min(wanted, most))].tolist()
        return np.array(chosen, dtype=np.int64)

    def _most_informative(self: Model, inputs: Inputs, n: int, n_asked: int = 0) -> Ints:
        if count_labels(self):
            covariance = self._taught.process.covariance(inputs)
            probabilities = self._taught.probabilities(inputs)
        else:
            variance = variance_of(inputs.points, np.arange(len(inputs.points)))
            scale = kernel_scale(variance, len(self.classes_))
            covariance, probabilities = inputs.kernel(inputs, scale), inputs.priors
        return most_informative(covariance, 1 - probabilities.max(axis=1), n, n_asked)

    def _check_teachable(self) -> None:  # noqa: B027
        """Refuse if the model's settings rule out learning from labels."""

    def _known(self, X: Any) -> Floats:
        """Say how surely each item is of a fitted class, from 0 to 1."""
        return np.ones(len(X))

    def _in_source(self, labelled: Labelled) -> Mask:
        """Mark the labels that the fitted record has learnt already."""
        return np.zeros(len(labelled), dtype=bool)

    def _strays(self, X: Any) -> Mask:
        """Mark the items that measure nothing."""
        return np.zeros(len(X), dtype=bool)


def labelled_of(model: Model) -> Labelled:
    taught = model._records.taught
    return taught.labelled if taught else Labelled.none(model._fitted.layout)


def count_labels(model: Model) -> int:
    taught = model._records.taught
    return len(taught.labelled) if taught else 0
