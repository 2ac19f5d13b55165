"""The recommended zero-shot model."""

from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.prototypes import PrototypeClassifier
from nearclass.prototypes._statistics import class_means
from nearclass.zeroshot._base import AttributeClassifier


class ZeroShotClassifier(AttributeClassifier, PrototypeClassifier):
    """Seen prototypes are class means; unseen ones are regressed from the attributes."""

    def __init__(self, class_attributes: Any) -> None:
        self.class_attributes = class_attributes

    def _fit_seen(self, X: Floats, codes: Ints) -> None:
        PrototypeClassifier._fit(self, X, codes)
        means = class_means(X, codes, len(self.classes_))[self.seen_]
        attributes = self.attributes_ - self.attributes_[self.seen_].mean(axis=0)
        weights = np.linalg.lstsq(attributes[self.seen_], means - means.mean(axis=0), rcond=0.1)[0]
        self.prototypes_[~self.seen_] = attributes[~self.seen_] @ weights + means.mean(axis=0)
