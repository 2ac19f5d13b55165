"""The rows of Table I, and how each is run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearclass.baselines import (
    CMT,
    DAP,
    ESZSL,
    GFZSL,
    IAP,
    LATEM,
    SAE,
    SR,
    SSE,
    SYNC,
    BilinearRanking,
    ConSE,
)
from nearclass.core.statistics import class_means, root_mean_square
from nearclass.evaluation.protocols.zero_shot.published import Preset
from nearclass.io.xlsa import ZeroShotData
from nearclass.zeroshot import RelationalZSL, ZeroShotClassifier

INDUCTIVE, ORACLE, MIXED = "inductive", "oracle", "mixed"


@dataclass(frozen=True)
class Method:
    """An estimator, and the rows that it gives.

    Attributes:
        estimator: Unfitted, and already given the attributes.
        rows: The name of its row under each protocol that it runs in.
        grid: Hyperparameters to choose from on the validation classes.
    """

    estimator: Any
    rows: Mapping[str, str]
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def own_method(name: str, estimator: Any) -> Method:
    """Run an estimator as fitted and, if it can adapt, under both protocols too."""
    rows = {INDUCTIVE: name}
    if hasattr(estimator, "adapt"):
        rows |= {ORACLE: f"{name}+adapt", MIXED: f"{name}+adapt-mixed"}
    return Method(estimator, rows)


def paper_methods(data: ZeroShotData, preset: Preset | None, seed: int) -> dict[str, Method]:
    attributes = data.attributes
    methods = {
        name: Method(estimator, {INDUCTIVE: name}, grid)
        for name, (estimator, grid) in _baselines(attributes, seed).items()
    }

    def relational(name: str, **changes: Any) -> Method:
        model = relational_model(data, preset, seed).set_params(**changes)
        if "A" in name:
            return Method(model, {ORACLE: name, MIXED: f"{name}-mixed"})
        return Method(model.set_params(n_steps=1), {INDUCTIVE: name})

    recommended = ZeroShotClassifier(attributes, random_state=seed)
    return methods | {
        "DEM": relational("DEM", rho=0.0),
        "R": relational("R"),
        "RA": relational("RA"),
        "RC": relational("RC", gamma=preset.gamma if preset else "auto"),
        "RAC": relational("RAC", gamma=preset.adapted_gamma if preset else "auto"),
        "ZeroShotClassifier": own_method("ZeroShotClassifier", recommended),
    }


def relational_model(data: ZeroShotData, preset: Preset | None, seed: int) -> RelationalZSL:
    """Return the paper's R, with the library's defaults or with a preset."""
    if preset is None:
        return RelationalZSL(data.attributes, random_state=seed)
    return RelationalZSL(
        data.original_attributes,
        rho=preset.rho,
        weight_decay=preset.weight_decay * _weight_decay_unit(data),
        group_weight=preset.group_weight,
        n_hidden=preset.n_hidden,
        random_state=seed,
    )


def _weight_decay_unit(data: ZeroShotData) -> float:
    """Convert λ_r from raw inputs and an error averaged over dimensions, to `fit_embedding`'s.

    A ReLU network is homogeneous, so rescaling its input or output only rescales the penalty.
    """
    seen, codes = np.unique(data.labels[data.trainval], return_inverse=True)
    means = class_means(data.features[data.trainval], codes, len(seen))
    attributes = np.array([data.original_attributes[name] for name in seen.tolist()])
    lengths = [root_mean_square(rows - rows.mean(axis=0)) for rows in (means, attributes)]
    return means.shape[1] / (lengths[0] * lengths[1])


def _baselines(attributes: Any, seed: int) -> dict[str, tuple[Any, dict[str, Sequence[Any]]]]:
    def ranking(loss: str) -> tuple[Any, dict[str, Sequence[Any]]]:
        model = BilinearRanking(attributes, loss=loss, random_state=seed)
        return model, {"penalty": (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)}

    decades, penalties = (0.01, 0.1, 1.0, 10.0, 100.0), (1e-5, 1e-4, 1e-3)
    return {
        "DAP": (DAP(attributes), {"C": (0.3, 3.0, 30.0)}),
        "IAP": (IAP(attributes), {"C": (0.3, 3.0, 30.0)}),
        "ConSE": (ConSE(attributes), {"C": (0.3, 3.0, 30.0)}),
        "CMT": (CMT(attributes, random_state=seed), {"penalty": penalties}),
        "SSE": (SSE(attributes, random_state=seed), {"smoothing": (0.3, 1.0, 3.0, 10.0)}),
        "LATEM": (LATEM(attributes, random_state=seed), {"n_maps": (2, 4), "penalty": penalties}),
        "ALE": ranking("ale"),
        "DeViSE": ranking("devise"),
        "SJE": ranking("sje"),
        "ESZSL": (ESZSL(attributes), {"feature_penalty": decades, "attribute_penalty": decades}),
        "SYNC": (
            SYNC(attributes, random_state=seed),
            {"width": (0.25, 0.5, 1.0, 2.0, 4.0), "penalty": penalties},
        ),
        "SAE": (
            SAE(attributes),
            {"encoder_weight": (0.1, 1.0, 10.0, 100.0, 1e3), "space": ("features", "attributes")},
        ),
        "GFZSL": (
            GFZSL(attributes),
            {"mean_penalty": decades, "variance_penalty": (1.0, 1e2, 1e4)},
        ),
        "SR": (
            SR(attributes, random_state=seed),
            {"threshold": (-0.3, 0.0, 0.3), "reconstruction_weight": (0.01, 0.1)},
        ),
    }
