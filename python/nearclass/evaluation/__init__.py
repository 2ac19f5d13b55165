"""Scores, and the papers' protocols for any estimator with fit, adapt and predict."""

__all__: list[str] = []
