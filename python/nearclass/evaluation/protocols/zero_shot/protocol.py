"""Running methods over a zero-shot data set."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from nearclass._checks import check_choice, check_integer
from nearclass.core.extras import require
from nearclass.evaluation.protocols.runs import Folder, Row, fingerprint, run_units, select
from nearclass.evaluation.protocols.zero_shot.figures import draw_figures
from nearclass.evaluation.protocols.zero_shot.measures import measure
from nearclass.evaluation.protocols.zero_shot.methods import (
    MIXED,
    ORACLE,
    Method,
    own_method,
    paper_methods,
    relational_model,
)
from nearclass.evaluation.protocols.zero_shot.published import PRESETS, recognise
from nearclass.evaluation.protocols.zero_shot.report import write_report
from nearclass.evaluation.protocols.zero_shot.studies import (
    RHO_OF,
    Study,
    Subject,
    figure_studies,
    hubness_studies,
)
from nearclass.evaluation.scores import per_class_accuracy
from nearclass.io.xlsa import ZeroShotData, read_xlsa
from nearclass.zeroshot import RelationalZSL


def reproduce_zero_shot(
    data: Folder | ZeroShotData,
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    preset: str | None = None,
    figures: bool = False,
    seed: int = 0,
    output: Folder | None = None,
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
    if figures and output is None:
        raise ValueError("figures need an output folder")
    if figures:
        require("matplotlib", "plot")
    data = data if isinstance(data, ZeroShotData) else read_xlsa(data)

    studies: dict[str, Study] = {}
    if isinstance(methods, Mapping) and methods:
        chosen = {name: own_method(name, estimator) for name, estimator in methods.items()}
    else:
        known = paper_methods(data, settings, seed)
        chosen = {name: known[name] for name in select(methods, known, "methods")}
        if output is not None:
            studies |= hubness_studies([name for name in RHO_OF if name in chosen])
    if figures:
        studies |= figure_studies()
    units: dict[str, Study] = {
        f"method {name}": partial(_run, method=method) for name, method in chosen.items()
    }
    record = {f"method {name}": _describe(method.estimator) for name, method in chosen.items()}
    rows = run_units(
        _call,
        Subject(data, relational_model(data, settings, seed)),
        units | studies,
        folder=output,
        settings={"data": _fingerprint(data), "preset": preset, "seed": seed, **record},
        progress=progress,
    )

    table, studied = ([row for row in rows if ("study" in row) == kind] for kind in (False, True))
    if output is not None:
        trials = [row for row in studied if row["study"] == "hubness"]
        write_report(Path(output), table, trials, _data_set(data))
        if figures:
            draw_figures(Path(output), studied)
    return table


def _call(subject: Subject, study: Study) -> list[Row]:
    return study(subject)


def _run(subject: Subject, method: Method) -> list[Row]:
    data, fitted, chosen = subject.data, clone(method.estimator, safe=False), {}
    if method.grid:
        chosen = max(ParameterGrid(method.grid), key=partial(_validate, method.estimator, data))
        fitted.set_params(**chosen)
    fitted.fit(data.features[data.trainval], data.labels[data.trainval])
    batches = {ORACLE: data.test_unseen, MIXED: np.append(data.test_seen, data.test_unseen)}
    rows = []
    for protocol, name in method.rows.items():
        model = copy.deepcopy(fitted)
        if protocol in batches:
            # Shuffled, so that their order tells a method nothing.
            batch = np.random.default_rng(0).permutation(batches[protocol])
            model.adapt(data.features[batch])
        choices = chosen | _own_choices(model, adapted=protocol in batches)
        text = ", ".join(f"{key} = {value}" for key, value in choices.items())
        rows.append({"method": name, "protocol": protocol, **measure(model, data), "chosen": text})
    return rows


def _validate(estimator: Any, data: ZeroShotData, parameters: dict[str, Any]) -> float:
    """Fit on the training classes, and score on the validation classes among themselves."""
    seen = {name: data.attributes[name] for name in np.unique(data.labels[data.trainval]).tolist()}
    model = clone(estimator).set_params(class_attributes=seen, **parameters)
    model.fit(data.features[data.train], data.labels[data.train])
    predicted = model.predict(data.features[data.val], among="unseen")
    return per_class_accuracy(data.labels[data.val], predicted)


def _own_choices(model: Any, adapted: bool) -> dict[str, Any]:
    choices: dict[str, Any] = {}
    if isinstance(model, RelationalZSL):
        if model.gamma == "auto":
            choices["gamma"] = round(model.gamma_, 3)
        if adapted and model.n_steps == "auto":
            choices["n_steps"] = model.n_steps_
    return choices


def _describe(estimator: Any) -> str:
    """Name an estimator's settings, so that a folder is not resumed with other ones."""
    parameters = estimator.get_params(deep=False) if isinstance(estimator, BaseEstimator) else {}
    plain = [
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in parameters.items()
        if isinstance(value, (str, int, float, type(None)))
    ]
    return f"{type(estimator).__name__}({', '.join(plain)})"


def _fingerprint(data: ZeroShotData) -> str:
    splits = data.train, data.val, data.test_seen, data.test_unseen
    return fingerprint([data.features, data.labels, *data.attributes.values(), *splits])


def _data_set(data: ZeroShotData) -> str | None:
    n_seen, n_unseen = (len(np.unique(data.labels[r])) for r in (data.trainval, data.test_unseen))
    return recognise(n_seen, n_unseen, len(next(iter(data.attributes.values()))), len(data.labels))
