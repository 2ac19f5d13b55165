"""What a model expects of its input: how many features, and under which names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nearclass._checks import Floats, Labels, as_matrix
from nearclass.bags import Bags, as_bags
from nearclass.core.estimator import Input


@dataclass(frozen=True, eq=False)
class NamedRows:
    """A matrix with its columns' names, as a DataFrame has them, and its table's other roles."""

    values: Floats
    columns: list[str]
    roles: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)


@dataclass(frozen=True, eq=False)
class Layout:
    """The classes that a classifier answers with, and the features that it was fitted on.

    `roles` gives the other headings of its table: "label", "item", "vectors" or "ignored".
    """

    classes: Labels
    n_features: int
    feature_names: Labels | None
    roles: dict[str, str]

    @classmethod
    def of(cls, X: Any, classes: Labels, n_features: int) -> "Layout":
        roles = X.roles if isinstance(X, NamedRows) else {}
        return cls(classes, n_features, feature_names_of(X, n_features), roles)

    @property
    def n_classes(self) -> int:
        return len(self.classes)


def as_items(X: Any, takes: Input) -> tuple[Floats | Bags, int]:
    """Return `X` as checked rows or bags, and their number of features."""
    X = X.values if isinstance(X, NamedRows) else X
    if takes == "bags":
        bags = as_bags(X)
        return bags, bags.width
    rows = as_matrix(X, "X")
    return rows, rows.shape[1]


def feature_names_of(X: Any, width: int) -> Labels | None:
    """Return the names of a table's columns, where scikit-learn's estimators would keep them."""
    if isinstance(X, NamedRows):
        return np.array(X.columns, dtype=object) if X.columns else None
    listener = BaseEstimator()
    if _names_each(X, width):
        validate_data(listener, X, skip_check_array=True)
    return vars(listener).get("feature_names_in_")


def check_features(model: Any, X: Any, width: int) -> None:
    """Refuse another number of features than `model` was fitted on, or other names."""
    if isinstance(X, NamedRows):
        if X.columns != list(getattr(model, "feature_names_in_", [])):
            raise ValueError("X has another model's columns: use nc.io.match_columns with this one")
    elif width:  # an empty list of bags has none
        table = X if _names_each(X, width) else np.empty((0, width))
        validate_data(model, table, reset=False, skip_check_array=True)


def _names_each(X: Any, width: int) -> bool:
    """A table whose one column holds vectors does not name their features."""
    return len(getattr(X, "columns", ())) == width
