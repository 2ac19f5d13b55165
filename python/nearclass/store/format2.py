"""Format 2 to format 3. Both are frozen, so this reads nothing from today's classes.

Format 3 gave `PrototypeClassifier` its labelled rows and its batch, and the check three fields.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from nearclass.store.values import Entry, Fields, amended, check_fields

_PROTOTYPE_FIT = "layout whitening prototypes temperature spread held_out_distance step"
_MOST_STAND_INS = 50  # a class


def upgrade(value: Any) -> Any:
    """Return a value of format 2 as format 3 would store it."""
    return amended(value, _amend)


def _amend(value: Any, where: str) -> Any:
    if not isinstance(value, Entry):
        return value
    fitted, adapted = value.fitted, value.adapted
    if isinstance(adapted, Fields) and isinstance(adapted.get("check"), Fields):
        unknown = {"estimated_accuracy": float("nan"), "stayed_put": False, "stray_rows": ()}
        adapted["check"] = _with(adapted["check"], f"{where}.adapted.check", **unknown)
    if value.kind in ("prototypes", "zero-shot"):
        fitted = fitted and _with(fitted, f"{where}.fitted", extent=None)
        adapted = adapted and _with(adapted, f"{where}.adapted", extent=None)
    if value.kind == "prototypes":
        fitted = fitted and _with(
            fitted,
            f"{where}.fitted",
            scaling=Fields(offset=None, weights=None, unit=False),
            source=_stand_ins(fitted, f"{where}.fitted"),
            held_out_accuracy=float("nan"),
        )
        adapted = adapted and _with(adapted, f"{where}.adapted", batch=None)
    return replace(value, fitted=fitted, adapted=adapted)


def _with(record: Fields, where: str, **new: Any) -> Fields:
    check_fields([name for name in new if name in record], (), where)
    return Fields(record, **new)


def _stand_ins(fitted: Fields, where: str) -> Fields:
    """Draw rows with the stored class means and covariance, since the real ones were not kept."""
    check_fields(fitted, f"{_PROTOTYPE_FIT} extent linear_means linear_spread".split(), where)
    whitening, prototypes = fitted["whitening"], fitted["prototypes"]
    check_fields(
        whitening, ("recipe", "centre", "weights", "axes", "variances"), f"{where}.whitening"
    )
    check_fields(whitening["recipe"], ("standardize", "shrinkage", "normalize"), f"{where}.recipe")
    check_fields(prototypes, ("points", "offsets", "inertia"), f"{where}.prototypes")

    axes, variances, means = whitening["axes"], whitening["variances"], fitted["linear_means"]
    floor = whitening["recipe"]["shrinkage"] * variances.sum() / len(axes) + 1e-20
    gains = np.sqrt(floor / (variances + floor))
    is_rotated = len(gains) == len(axes)
    means = (
        means / gains @ axes.T if is_rotated else means + means @ axes * (1 / gains - 1) @ axes.T
    )

    counts = np.clip(np.rint(prototypes["inertia"] / 3), 1, _MOST_STAND_INS).astype(np.int64)
    rng, rows = np.random.default_rng(0), []
    for mean, count in zip(means, counts, strict=True):
        noise = rng.standard_normal((count, len(variances))) * np.sqrt(variances) @ axes.T
        rows.append(mean + noise - noise.mean(axis=0))
    weights = np.where(whitening["weights"] > 0, whitening["weights"], np.inf)
    codes = np.repeat(np.arange(len(counts)), counts)
    raw = whitening["centre"] + np.vstack(rows) / weights
    return Fields(rows=raw, codes=codes, added=np.zeros(len(codes), dtype=bool))
