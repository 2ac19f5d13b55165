"""The base of the classifiers that take bags of descriptors."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from nearclass._base import Classifier
from nearclass.bags import Bags, as_bags


class BagClassifier(Classifier):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _check_items(self, X: Any, reset: bool = False) -> Bags:
        return check_bags(self, X, reset)


def check_bags(estimator: Any, X: Any, reset: bool) -> Bags:
    """Return `X` as bags; `reset` records their width instead of checking it."""
    if not reset:
        check_is_fitted(estimator)
    bags = as_bags(X)
    if reset:
        estimator.n_features_in_ = bags.width
    elif len(bags) and bags.width != estimator.n_features_in_:
        raise ValueError(
            f"X has {bags.width} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input"
        )
    return bags
