"""The rows of Table I, and how each is run on a zero-shot data set."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from nearclass import baselines
from nearclass._checks import check_choice, check_integer
from nearclass.core.attributes import read_attributes
from nearclass.core.extras import require
from nearclass.core.statistics import class_means, root_mean_square
from nearclass.evaluation.protocols.runs import Row, Runner, fingerprint, select
from nearclass.evaluation.protocols.zero_shot import report, studies
from nearclass.evaluation.scores import per_class_accuracy
from nearclass.io.outputs import AnyPath
from nearclass.io.xlsa import ZeroShotData, read_xlsa
from nearclass.zeroshot import RelationalZSL, ZeroShotClassifier
from nearclass.zeroshot.base import AttributeClassifier

INDUCTIVE, ORACLE, MIXED = "inductive", "oracle", "mixed"

_C = {"C": (0.3, 3.0, 30.0)}
_PENALTY = {"penalty": (1e-5, 1e-4, 1e-3)}
_RANKING = {"penalty": (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)}
_DECADES = (0.01, 0.1, 1.0, 10.0, 100.0)
_SPACE = {"space": ("features", "attributes")}
# Each with the hyperparameters to choose from on the validation classes.
_BASELINES: dict[str, tuple[Any, Mapping[str, Sequence[Any]]]] = {
    "DAP": (baselines.DAP, _C),
    "IAP": (baselines.IAP, _C),
    "ConSE": (baselines.ConSE, _C),
    "CMT": (baselines.CMT, _PENALTY),
    "SSE": (baselines.SSE, {"smoothing": (0.3, 1.0, 3.0, 10.0)}),
    "LATEM": (baselines.LATEM, {"n_maps": (2, 4), **_PENALTY}),
    "ALE": (partial(baselines.BilinearRanking, loss="ale"), _RANKING),
    "DeViSE": (partial(baselines.BilinearRanking, loss="devise"), _RANKING),
    "SJE": (partial(baselines.BilinearRanking, loss="sje"), _RANKING),
    "ESZSL": (baselines.ESZSL, {"feature_penalty": _DECADES, "attribute_penalty": _DECADES}),
    "SYNC": (baselines.SYNC, {"width": (0.25, 0.5, 1.0, 2.0, 4.0), **_PENALTY}),
    "SAE": (baselines.SAE, {"encoder_weight": (0.1, 1.0, 10.0, 100.0, 1e3), **_SPACE}),
    "GFZSL": (baselines.GFZSL, {"mean_penalty": _DECADES, "variance_penalty": (1.0, 1e2, 1e4)}),
    "SR": (baselines.SR, {"threshold": (-0.3, 0.0, 0.3), "reconstruction_weight": (0.01, 0.1)}),
}


class Preset(NamedTuple):
    """The paper's settings for one data set; `weight_decay` is λ_r in the units of DEM's code."""

    weight_decay: float
    rho: float
    group_weight: float
    gamma: float
    adapted_gamma: float
    n_hidden: int


PRESETS = {
    "awa2": Preset(1e-3, 0.1, 0.1, 1.1, 0.98, 1600),
    "apy": Preset(1e-4, 0.1, 0.1, 1.1, 1.1, 1600),
    "cub": Preset(1e-2, 0.0, 0.1, 1.1, 0.97, 1200),
    "sun": Preset(1e-5, 0.1, 0.1, 1.1, 0.999, 1600),
}


class Method(NamedTuple):
    estimator: Any  # unfitted, and already given the attributes
    rows: dict[str, str]  # the name of its row under each protocol that it runs in
    grid: Mapping[str, Sequence[Any]] | None = None


def reproduce_zero_shot(
    data: AnyPath | ZeroShotData,
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    preset: str | None = None,
    figures: bool = False,
    seed: int = 0,
    output: AnyPath | None = None,
    progress: bool = False,
) -> list[Row]:
    """Run Das and Lee's experiments, and return Table I: method, protocol, tr, u, s and H.

    Args:
        data: An xlsa17 folder, or what `io.read_xlsa` made of one.
        methods: Some of the paper's methods by name, or a mapping from names to estimators that
            already have the attributes. Each is fitted on the seen classes and scored; if it has
            `adapt`, it is also scored after adapting under the oracle and the mixed protocol.
        preset: Give DEM, R, RA, RC and RAC the paper's settings for "awa2", "apy", "cub" or "sun",
            in place of the library's defaults.
        figures: Also draw Figures 3 to 9 into `output`.
        seed: Decides the random starts and the held-out classes.
        output: A folder for the tables and figures. A run that was cut short resumes from it.
        progress: Whether to show progress on standard error.
    """
    seed = check_integer(seed, "seed", 0)
    settings = None if preset is None else PRESETS[check_choice(preset, "preset", PRESETS)]
    if figures:
        if output is None:
            raise ValueError("figures need an output folder")
        require("matplotlib", "plot")
    data = data if isinstance(data, ZeroShotData) else read_xlsa(data)

    model = relational_model(data, settings, seed)
    closer_looks = studies.figure_studies(model) if figures else {}
    if isinstance(methods, Mapping) and methods:
        chosen = {name: _own_method(name, estimator) for name, estimator in methods.items()}
    else:
        chosen = select(methods, paper_methods(data, settings, seed), "methods")
        closer_looks |= studies.hubness_studies(model, chosen) if output is not None else {}
    units = {f"method {name}": partial(_run, method) for name, method in chosen.items()}

    runner = Runner(output, progress)
    splits = data.train, data.val, data.test_seen, data.test_unseen
    digest = fingerprint([data.features, data.labels, *data.attributes.values(), *splits])
    described = {f"method {name}": _describe(method.estimator) for name, method in chosen.items()}
    if isinstance(methods, Mapping):
        described |= {f"inside {name}": _contents(own) for name, own in methods.items()}
    runner.record({"data": digest, "preset": preset, "seed": seed} | described)
    results = runner.run(units | closer_looks, data)
    table = [row for name in units for row in results.pop(name)]
    if runner.folder:
        studied = [row for rows in results.values() for row in rows]
        report.write_report(runner.folder, table, studied, report.recognise(data))
        if figures:
            report.draw_figures(runner.folder, studied)
    return table


def paper_methods(data: ZeroShotData, preset: Preset | None, seed: int) -> dict[str, Method]:
    methods = {}
    for name, (make, grid) in _BASELINES.items():
        model = make(data.attributes)
        if hasattr(model, "random_state"):
            model.random_state = seed
        methods[name] = Method(model, {INDUCTIVE: name}, grid)
    plain, adapted = (preset.gamma, preset.adapted_gamma) if preset else ("auto", "auto")
    for name, gamma in {"DEM": None, "R": None, "RA": None, "RC": plain, "RAC": adapted}.items():
        model = relational_model(data, preset, seed).set_params(gamma=gamma)
        if "A" in name:
            methods[name] = Method(model, {ORACLE: name, MIXED: f"{name}-mixed"})
        else:
            methods[name] = Method(model.set_params(n_steps=1), {INDUCTIVE: name})
    methods["DEM"].estimator.rho = 0.0
    recommended = ZeroShotClassifier(data.attributes, random_state=seed)
    return methods | {"ZeroShotClassifier": _own_method("ZeroShotClassifier", recommended)}


def _own_method(name: str, estimator: Any) -> Method:
    """Run an estimator as fitted and, if it can adapt, under both protocols too."""
    rows = {INDUCTIVE: name}
    if hasattr(estimator, "adapt"):
        rows |= {ORACLE: f"{name}+adapt", MIXED: f"{name}+adapt-mixed"}
    return Method(estimator, rows)


def relational_model(data: ZeroShotData, preset: Preset | None, seed: int) -> RelationalZSL:
    """Return the paper's R, with the library's defaults or with a preset."""
    if preset is None:
        return RelationalZSL(data.attributes, random_state=seed)
    # The paper's λ_r is for raw inputs and an error averaged over dimensions. A ReLU network is
    # homogeneous, so rescaling its input or output only rescales the penalty.
    seen, codes = np.unique(data.labels[data.trainval], return_inverse=True)
    means = class_means(data.features[data.trainval], codes, len(seen))
    attributes = np.array([data.original_attributes[name] for name in seen.tolist()])
    lengths = [root_mean_square(rows - rows.mean(axis=0)) for rows in (means, attributes)]
    return RelationalZSL(
        data.original_attributes,
        rho=preset.rho,
        weight_decay=preset.weight_decay * (means.shape[1] / (lengths[0] * lengths[1])),
        group_weight=preset.group_weight,
        n_hidden=preset.n_hidden,
        random_state=seed,
    )


def _run(method: Method, data: ZeroShotData) -> list[Row]:
    fitted, chosen = clone(method.estimator, safe=False), {}
    if method.grid:
        chosen = max(ParameterGrid(method.grid), key=partial(_validate, method.estimator, data))
        fitted.set_params(**chosen)
    fitted.fit(data.features[data.trainval], data.labels[data.trainval])
    batches = {ORACLE: data.test_unseen, MIXED: np.append(data.test_seen, data.test_unseen)}
    rows = []
    for protocol, name in method.rows.items():
        model, choices = copy.deepcopy(fitted), dict(chosen)
        if protocol in batches:
            # Shuffled, so that their order tells a method nothing.
            batch = np.random.default_rng(0).permutation(batches[protocol])
            model.adapt(data.features[batch])
        if isinstance(model, RelationalZSL) and model.gamma == "auto":
            choices["gamma"] = round(model.gamma_, 3)
        if isinstance(model, RelationalZSL) and model.n_steps == "auto" and protocol in batches:
            choices["n_steps"] = model.n_steps_
        text = ", ".join(f"{key} = {value}" for key, value in choices.items())
        scores = studies.measure(model, data)
        rows.append({"method": name, "protocol": protocol, **scores, "chosen": text})
    return rows


def _validate(estimator: Any, data: ZeroShotData, parameters: dict[str, Any]) -> float:
    """Fit on the training classes, and score on the validation classes among themselves."""
    seen = {name: data.attributes[name] for name in np.unique(data.labels[data.trainval]).tolist()}
    model = clone(estimator).set_params(class_attributes=seen, **parameters)
    model.fit(data.features[data.train], data.labels[data.train])
    predicted = model.predict(data.features[data.val], among="unseen")
    return per_class_accuracy(data.labels[data.val], predicted)


def _describe(estimator: Any) -> str:
    """Name an estimator's settings, so that a folder is not resumed with other ones."""
    parameters = estimator.get_params(deep=False) if isinstance(estimator, BaseEstimator) else {}
    plain = [
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in parameters.items()
        if isinstance(value, (str, int, float, type(None)))
    ]
    return f"{type(estimator).__name__}({', '.join(plain)})"


def _contents(estimator: Any) -> str:
    """Name what else a user's method may differ in: its steps, and the attributes that it has."""
    inner = estimator.get_params().values() if isinstance(estimator, BaseEstimator) else ()
    steps = [step for step in inner if isinstance(step, BaseEstimator)]
    tables = [s.class_attributes for s in (estimator, *steps) if isinstance(s, AttributeClassifier)]
    digests = [fingerprint(read_attributes(table, "class_attributes")) for table in tables]
    return ", ".join([*map(_describe, steps), *digests])
