"""Whitened class prototypes and their adaptation, for domain adaptation and zero-shot alike."""

from nearclass.prototypes.classifier import PrototypeClassifier

__all__ = ["PrototypeClassifier"]
