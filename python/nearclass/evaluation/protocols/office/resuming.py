"""What a folder's record says of its methods and features, so that a run goes on as it began."""

import re
from dataclasses import replace
from typing import Any

from nearclass.features import SURF
from nearclass.nbnn import DANBNN
from nearclass.nbnn.adaptation import Settings

UPRIGHT = "default SURF is upright"


class _FirstDANBNN(DANBNN):
    """The first release's rules, which were nearly the paper's, so that a mean has one method."""

    def _settings(self) -> Settings:
        return replace(super()._settings(), as_published=True, as_first_released=True)


def default_features(recorded: dict[str, Any]) -> SURF:
    """Return oriented SURF, except for a folder of the first release, which had upright SURF."""
    return SURF(upright=recorded.get(UPRIGHT, bool(recorded)))


def as_begun(
    estimators: dict[str, Any], recorded: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the estimators to run, and their entries in the record.

    A `DANBNN` recorded without `as_published` is the first release's.
    """
    resumed, entries = dict(estimators), {}
    for name, estimator in estimators.items():
        key, entry = f"method {name}", _describe(estimator)
        if type(estimator) is DANBNN and "as_published" not in recorded.get(key, entry):
            resumed[name] = _FirstDANBNN(**estimator.get_params())
            entry = re.sub(r"'as_published': \w+, ", "", entry)
        entries[key] = entry
    return resumed, entries


def _describe(estimator: Any) -> str:
    """Spell out an estimator's parameters, leaving out the addresses that differ between runs."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else vars(estimator)
    return re.sub(r" at 0x\w+", "", f"{type(estimator).__name__}{parameters}")
