"""What a model's labels teach it, as it is now fitted and adapted."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from scipy.stats import entropy

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import ranks_in_class
from nearclass.engine.batch import ROUNDING, log_posteriors
from nearclass.engine.gaussian_process import GaussianProcess, Inputs, kernel_scale
from nearclass.engine.labelled import Labelled, recognise
from nearclass.trust.calibration import matching_temperature

MOST_LABELS = 3000  # in the Gaussian process, whose cost is their cube


@dataclass(frozen=True, eq=False)
class Taught:
    """The labels, and the Gaussian process that carries them to other items.

    Attributes:
        points, radii: Where each labelled item lies, and how near a copy of it must be.
        temperature: Of the process's probabilities.
        accuracy: The mean confidence on the batch, or NaN without one.
    """

    labelled: Labelled
    points: Floats
    radii: Floats
    process: GaussianProcess
    temperature: float = 1.0
    accuracy: float = float("nan")

    @classmethod
    def of(
        cls,
        labelled: Labelled,
        inputs: Inputs,
        radii: Floats,
        variance: float,
        is_news: Mask,
        batch: Inputs | None,
    ) -> "Taught":
        """Learn from the labels that are news to the model, and calibrate on any `batch`."""
        n_classes, codes = len(labelled.classes), labelled.codes
        some = np.argsort(ranks_in_class(codes, np.random.default_rng(0)), kind="stable")
        some = np.sort(some[is_news[some]][:MOST_LABELS])
        n_present = np.exp(entropy(batch.priors.mean(axis=0))) if batch else n_classes
        coverage = min(float(len(np.unique(codes[some])) / n_present), 1.0)
        scale = kernel_scale(variance, n_classes)
        process = GaussianProcess.fit(inputs[some], codes[some], scale, coverage)
        taught = cls(labelled, inputs.points, radii, process)
        return taught._calibrated(batch) if batch else taught

    def probabilities(self, inputs: Inputs) -> Floats:
        return self._finished(self.process.probabilities(inputs), inputs)

    def given(self, points: Floats, exactly: bool = False) -> Ints:
        """Return the label of each item that has one, and else UNLABELLED."""
        return np.append(self.labelled.codes, UNLABELLED)[self.recognise(points, exactly)]

    def support(self, inputs: Inputs) -> Floats:
        """Return the part of each item's variance that the labels explain: 1 if it has one."""
        unexplained = self.process.posterior(inputs)[1] / inputs.variances
        return np.where(self.given(inputs.points) == UNLABELLED, 1 - unexplained, 1.0)

    def open_set_scores(self, own: Floats, fitted: Inputs) -> Floats:
        """Labels make the items near them known, and dropping a class makes its items unknown."""
        kept = self.labelled.summed(fitted.priors).sum(axis=1)
        return np.maximum(own * kept, self.support(fitted.among(self.labelled)))

    def recognise(self, points: Floats, exactly: bool = False) -> Ints:
        """Return the position of the labelled item that each point shows, or UNLABELLED."""
        radii = self.radii.clip(max=ROUNDING) if exactly else self.radii
        return recognise(points, self.points, radii)

    def _calibrated(self, batch: Inputs) -> "Taught":
        """Labels of a few classes cannot judge the rest, so the estimate without labels counts."""
        found, shrinkage = self.process.probabilities(batch), (1 - self.process.coverage) ** 2
        before, after = (batch.known * batch.priors.max(axis=1)).mean(), found.max(axis=1).mean()
        accuracy = after + shrinkage * (before - after)
        temperature = matching_temperature(log_posteriors(found), accuracy)
        taught = replace(self, temperature=temperature if shrinkage else 1.0)
        return replace(taught, accuracy=float(taught._finished(found, batch).max(axis=1).mean()))

    def _finished(self, found: Floats, inputs: Inputs) -> Floats:
        found = softmax(log_posteriors(found) / self.temperature, axis=1)
        given = self.given(inputs.points)
        known = np.flatnonzero(given != UNLABELLED)
        found[known] *= 1e-12  # not 0, so that the other classes keep their order
        found[known, given[known]] = 1
        return found
