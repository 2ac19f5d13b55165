"""Classes placed by the text embeddings of their names."""

from nearclass.names.classifier import NameClassifier

__all__ = ["NameClassifier"]
