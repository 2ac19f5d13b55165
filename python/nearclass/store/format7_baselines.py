"""The baselines from format 7 to format 8, in which each holds all that `fit` learnt.

A model that began in format 1 may lack some of that, since adapting overwrote it.
"""

from dataclasses import replace

import numpy as np

from nearclass.core.estimator import Estimator
from nearclass.store.schema import build, describe
from nearclass.store.values import Entry, Fields, check_fields

_PROJECTED = ("pca-t", "sgf", "gfk", "cross-domain-metric")
_NO_MOMENTS = (
    "this model's file had format 1, which kept no mean and scale of the source: "
    "the target's are used instead. Fit the model again to get the source's"
)


def upgrade_baseline(entry: Entry, where: str) -> Entry:
    """Return an entry of format 7 as format 8 stores it. Any but a baseline's stays as it is."""
    if not isinstance(entry.fitted, Fields):
        return entry
    fitted = Fields(entry.fitted)

    def expect(names: str) -> None:
        check_fields(fitted, ["layout", "codes", *names.split()], f"{where}.fitted")

    def fitted_again(items: object) -> Fields:
        model = build(Entry(entry.kind, entry.parameters), Estimator, where)
        return describe(model.fit(items, fitted["codes"]), where).fitted

    if entry.kind in _PROJECTED:
        expect("rows mean scale moments_are_targets")
        fitted["warning"] = _NO_MOMENTS if fitted.pop("moments_are_targets") else None
    if entry.kind == "intersection-svm":
        expect("rows machine")
        fitted["machine"] = fitted["machine"] or fitted_again(fitted["rows"])["machine"]
    if entry.kind == "bow":
        expect("descriptors offsets parts")
        bags = np.split(fitted["descriptors"], fitted["offsets"][1:-1])
        fitted["parts"] = fitted["parts"] or fitted_again(bags)["parts"]
    return replace(entry, fitted=fitted)
