"""What the zero-shot baselines share: inputs freed of their units."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.core.estimator import from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import root_mean_square
from nearclass.zeroshot.base import AttributeClassifier, AttributeFit, ClassTable

Fitted = TypeVar("Fitted", bound="ScaledFit")


@dataclass(frozen=True, eq=False)
class ScaledFit(AttributeFit):
    """The units of the features and of the attributes."""

    centre: Floats
    feature_scale: float
    attribute_scale: float

    def extended(self, record: type[Fitted], *learnt: Any) -> Fitted:
        """Return a baseline's own record: these fields, followed by what it has learnt."""
        return record(*vars(self).values(), *learnt)


@dataclass(frozen=True, eq=False)
class BilinearFit(ScaledFit):
    weights: Floats  # (features, attributes), or LATEM's stack of them


@dataclass(eq=False, repr=False)
class AttributeBaseline(AttributeClassifier[Fitted, None]):
    """Centres the features, and scales them and the attributes to a typical length of 1.

    One grid of hyperparameters then serves every data set. A subclass lists its parameters as
    fields, and writes `_learn` and `_scores`.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.

    Attributes:
        weights_: What is learnt, except by `CMT` and `SR`. It applies to features less `centre_`
            over `feature_scale_`, and to attributes over `attribute_scale_`, which some methods
            centre too.
        intercepts_: Those of the logistic regressions in `DAP`, `IAP` and `ConSE`.
    """

    class_attributes: Any

    centre_ = from_fit("centre")
    feature_scale_ = from_fit("feature_scale")
    attribute_scale_ = from_fit("attribute_scale")
    weights_ = from_fit("weights")
    intercepts_ = from_fit("intercepts")

    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> Fitted:
        centre = X.mean(axis=0, dtype=np.float64)
        centred, attributes = X - centre, table.attributes[table.seen]
        scaled = ScaledFit(
            layout, table, centre, root_mean_square(centred), root_mean_square(attributes)
        )
        centred /= scaled.feature_scale
        signatures = attributes / scaled.attribute_scale
        return self._learn(centred, signatures, (table.seen.cumsum() - 1)[codes], scaled)

    @abstractmethod
    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> Fitted:
        """Extend `scaled`. `signatures` describe the seen classes, which `codes` count."""

    def _features(self, X: Floats) -> Floats:
        return (X - self.centre_) / self.feature_scale_

    def _signatures(self) -> Floats:
        return self.attributes_ / self.attribute_scale_

    def _standard_signatures(self) -> Floats:
        signatures = self._signatures()
        return standardised(signatures, signatures[self.seen_])


def standardised(signatures: Floats, seen: Floats) -> Floats:
    """Move and scale `signatures` so that the `seen` ones have mean 0 and a typical length of 1.

    Distances and cosines between classes then have the same range whatever the attributes share.
    """
    centre = seen.mean(axis=0)
    return (signatures - centre) / root_mean_square(seen - centre)


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors (as columns) of the rows' second moments."""
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = values >= 1e-12 * values[-1]
    return values[kept], vectors[:, kept]
