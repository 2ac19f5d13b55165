"""Scores, and the papers' protocols for any estimator with fit, adapt and predict."""

from nearclass.evaluation.office.methods import office_methods
from nearclass.evaluation.office.protocol import reproduce_office

__all__ = ["office_methods", "reproduce_office"]
