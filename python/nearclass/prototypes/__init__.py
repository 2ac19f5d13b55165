"""Classes as whitened prototypes of a labelled source."""

from nearclass.engine.report import AdaptationReport
from nearclass.prototypes.classifier import PrototypeClassifier

__all__ = ["AdaptationReport", "PrototypeClassifier"]
