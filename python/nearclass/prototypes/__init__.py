"""Whitened class prototypes and their adaptation, for domain adaptation and zero-shot alike."""

from nearclass.prototypes.base import AdaptationReport
from nearclass.prototypes.classifier import PrototypeClassifier

__all__ = ["AdaptationReport", "PrototypeClassifier"]
