"""Classes as whitened prototypes of a labelled source."""

from nearclass.prototypes.classifier import PrototypeClassifier

__all__ = ["PrototypeClassifier"]
