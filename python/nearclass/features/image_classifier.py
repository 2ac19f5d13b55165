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
            classifier.fit()
        else:
            images = as_images(X)
            labels = as_labels(y, len(images))
            target_rows(sample_domain, len(images))
            extractor = extractor._scaled_to(images)
            features, usable = _usable_features(extractor, images, stacklevel=3)
            domains = None if sample_domain is None else np.asarray(sample_domain)[usable]
            classifier.fit(features, labels[usable], domains)
        self._records = Records(Parts(extractor, classifier))
        return self

    def adapt(self, X: Any, y: Any = None) -> "ImageClassifier":
        """Move the classes towards unlabelled images. `y` holds any labels, None elsewhere."""
        images = as_images(X)
        return self._learn("adapt", images, None if y is None else as_labels(y, len(images)))

    @available_if(lambda model: hasattr(model.classifier, "partial_fit"))
    def partial_fit(self, X: Any, y: Any) -> "ImageClassifier":
        """Learn from more labelled images, without those given before."""
        if not is_fitted(self):
            return self.fit(X, y)
        images = as_images(X)
        return self._learn("partial_fit", images, as_labels(y, len(images)))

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

    def _learn(self, method: str, images: list[Any], labels: Any) -> "ImageClassifier":
        """Call a method of a copy of the classifier, so that a failure changes nothing."""
        extractor, classifier = self.extractor_._scaled_to(images), copy.copy(self.classifier_)
        features, usable = _usable_features(extractor, images, stacklevel=4)
        getattr(classifier, method)(features, None if labels is None else labels[usable])
        self._records = Records(Parts(extractor, classifier))
        return self


def _usable_features(extractor: Extractor, images: list[Any], stacklevel: int) -> tuple[Any, Ints]:
    extraction = extractor.extract(images)
    skipped = [f"{image_name(images, i)}: {reason}" for i, reason in extraction.problems.items()]
    if len(skipped) == len(images):
        raise ValueError(f"X has no usable image. {some_of(skipped)}")
    if skipped:
        message = f"skipped {len(skipped)} of {len(images)} images: {some_of(skipped)}"
        warnings.warn(message, stacklevel=stacklevel)
    return extraction.features, extraction.usable
