"""An extractor and a classifier as one model."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from nearclass._checks import Floats, Ints, some_of
from nearclass.core.classifier import Classifier, DomainAware, target_rows
from nearclass.core.estimator import Can, Estimator, Records, declare, from_fit, is_fitted, kind_of
from nearclass.core.labels import as_labels
from nearclass.features.extractor import Extractor, as_images, image_name
from nearclass.trust import worth_labelling


@dataclass(frozen=True, eq=False)
class Parts:
    """What adapting adds is kept by the classifier."""

    extractor: Extractor
    classifier: Classifier[Any, Any]


@declare("image-classifier", takes="images", fitted=Parts)
class ImageClassifier(DomainAware, Estimator[Parts, None]):
    """Fits, adapts and predicts on the images themselves: paths, arrays or Pillow images.

    `fit` and `adapt` skip unusable images with a warning that names them; predicting one raises
    `UnusableImageError`. The first images of more than 8 bits that it learns from set the
    extractor's scale. This is what `nearclass fit` saves when it is given a folder.

    Args:
        extractor: `DeepFeatures`, `JoinedFeatures`, `RootSIFT` or `SURF`.
        classifier: Any nearclass classifier that takes the extractor's output.

    Attributes:
        extractor_: The fitted copy of the extractor.
        classifier_: That of the classifier. Its `classes_`, `check_` and `adaptation_` show here
            too, and so do `score_samples` and `partial_fit`, where it has them.
    """

    extractor_ = from_fit("extractor")
    classifier_ = from_fit("classifier")
    classes_ = from_fit("classifier.classes_")
    check_ = from_fit("classifier.check_")
    adaptation_ = from_fit("classifier.adaptation_")

    def __init__(self, extractor: Extractor, classifier: Any) -> None:
        self.extractor = extractor
        self.classifier = classifier

    def fit(self, X: Any = None, y: Any = None, sample_domain: Any = None) -> "ImageClassifier":
        """Learn from labelled images; those whose `sample_domain` is below 0 are adapted to.

        A `NameClassifier` needs no images.
        """
        extractor, classifier = clone(self.extractor).fit(), clone(self.classifier)
        if X is None and y is None and Can.NAMES in kind_of(classifier).can:
            self._records = Records(Parts(extractor, classifier.fit()))
            return self
        images = as_images(X)
        labels = as_labels(y, len(images))
        target_rows(sample_domain, len(images))  # which checks it before the long work
        return self._learn(Parts(extractor, classifier), "fit", images, labels, sample_domain)

    def adapt(self, X: Any, y: Any = None) -> "ImageClassifier":
        """Move the classes towards unlabelled images. `y` holds any labels, None elsewhere."""
        images = as_images(X)
        labels = None if y is None else as_labels(y, len(images))
        return self._learn(self._fitted, "adapt", images, labels)

    @available_if(lambda model: hasattr(model.classifier, "partial_fit"))
    def partial_fit(self, X: Any, y: Any) -> "ImageClassifier":
        """Learn from more labelled images, without those given before."""
        if not is_fitted(self):
            return self.fit(X, y)
        images = as_images(X)
        return self._learn(self._fitted, "partial_fit", images, as_labels(y, len(images)))

    @available_if(lambda model: hasattr(model.classifier, "score_samples"))
    def score_samples(self, X: Any) -> Floats:
        """Score how like some known class each image is."""
        return self.classifier_.score_samples(self.extractor_.transform(X))

    def predict(self, X: Any, *, sample_domain: Any = None, **options: Any) -> NDArray[Any]:
        """Return each image's class. `options`, such as `among`, go to the classifier."""
        features = self.extractor_.transform(X)
        return self.classifier_.predict(features, sample_domain=sample_domain, **options)

    def predict_proba(self, X: Any, *, sample_domain: Any = None, **options: Any) -> Floats:
        """Return each image's probability of each of `classes_`."""
        features = self.extractor_.transform(X)
        return self.classifier_.predict_proba(features, sample_domain=sample_domain, **options)

    def decision_function(self, X: Any, *, sample_domain: Any = None) -> Floats:
        """Return the classifier's scores."""
        features = self.extractor_.transform(X)
        return self.classifier_.decision_function(features, sample_domain=sample_domain)

    @classmethod
    def _from_fitted(cls, extractor: Extractor, classifier: Any) -> "ImageClassifier":
        return cls(clone(extractor), clone(classifier))._holding(Parts(extractor, classifier))

    def _worth_labelling(self, X: Any, n: int, **options: Any) -> Ints:
        return worth_labelling(self.classifier_, self.extractor_.transform(X), n, **options)

    def _unadapted(self) -> "ImageClassifier":
        return self._holding(Parts(self.extractor_, self.classifier_._unadapted()))

    def _learn(
        self, parts: Parts, method: str, images: list[Any], *columns: Any
    ) -> "ImageClassifier":
        """Call a method of a copy of the classifier, with the usable images and their `columns`."""
        extractor, classifier = parts.extractor._scaled_to(images), copy.copy(parts.classifier)
        found = extractor.extract(images)
        skipped = [f"{image_name(images, n)}: {reason}" for n, reason in found.problems.items()]
        if len(skipped) == len(images):
            raise ValueError(f"X has no usable image. {some_of(skipped)}")
        if skipped:
            message = f"skipped {len(skipped)} of {len(images)} images: {some_of(skipped)}"
            warnings.warn(message, stacklevel=3)
        kept = (None if column is None else np.asarray(column)[found.usable] for column in columns)
        getattr(classifier, method)(found.features, *kept)
        self._records = Records(Parts(extractor, classifier))
        return self
