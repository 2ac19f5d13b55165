"""Running methods over the pairs, settings and draws of an Office protocol."""

import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from nearclass._checks import Ints, check_choice, check_integer
from nearclass.evaluation.protocols.office import data as office
from nearclass.evaluation.protocols.office.methods import office_methods, tasks_of, vocabulary_sweep
from nearclass.evaluation.protocols.office.report import FIRST_RELEASE, Results, write_report
from nearclass.evaluation.protocols.runs import Row, Runner, fingerprint, select
from nearclass.features import SURF, Extractor
from nearclass.io.outputs import AnyPath
from nearclass.nbnn import DANBNN
from nearclass.trust import AdaptationWarning

_PROTOCOLS = {protocol.name: protocol for protocol in (office.OFFICE_CALTECH, office.OFFICE31)}
_UPRIGHT = "default SURF is upright"
_NEEDS_TARGET_LABELS = ("Metric", office.UNSUPERVISED)


def reproduce_office(
    protocol: str,
    data: AnyPath | Mapping[str, tuple[Any, Any]],
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    pairs: Iterable[str] | None = None,
    settings: Iterable[str] | None = None,
    draws: int = 20,
    max_test: int | None = None,
    features: Extractor | None = None,
    seed: int = 0,
    output: AnyPath | None = None,
    progress: bool = False,
) -> list[Row]:
    """Run the DA-NBNN paper's experiments, and return each run's accuracy in percent.

    Args:
        protocol: "office-caltech" (Table 1, Figures 3 and 4) or "office31" (Table 2).
        data: The folder that holds the domains' folders, or `(features, labels)` under each
            domain's initial: "A", "C", "D", "W".
        methods: Some of the paper's methods by name, or a mapping from names to estimators. Each
            is fitted on the source, adapted to the target's test and labelled images, and scored
            on the test images. One without `adapt` is fitted on all that has a label.
        pairs: Some of the pairs, such as "A-W" for Amazon to Webcam.
        settings: "unsupervised", "semi-supervised", or both.
        draws: How many random divisions of the images are run.
        max_test: Keep only this many of the test images, to save time.
        features: What describes the images of a folder; `SURF(upright=False)` by default.
        seed: Decides the draws, which are the same for every method.
        output: A folder for the tables and figures. A run that was cut short resumes from it.
        progress: Whether to show progress on standard error.
    """
    plan = _PROTOCOLS[check_choice(protocol, "protocol", _PROTOCOLS)]
    draws, seed = check_integer(draws, "draws"), check_integer(seed, "seed", 0)
    max_test = None if max_test is None else check_integer(max_test, "max_test")
    estimators = _choose_methods(methods, plan)
    chosen_pairs = [*select(pairs, {"-".join(p): p for p in plan.per_class}, "pairs").values()]
    settings = select(settings, dict.fromkeys(office.SETTINGS), "settings")
    if list(product(estimators, settings)) == [_NEEDS_TARGET_LABELS]:
        raise ValueError("Metric runs only in the semi-supervised setting")

    runner = Runner(output, progress)
    recorded = runner.settings()
    # A folder keeps to one kind of features. Only the first release's do not say which: upright.
    upright = recorded.get(_UPRIGHT, bool(recorded))
    extractor = SURF(upright=upright) if features is None else features
    domains = office.load_domains(data, chosen_pairs, extractor, progress)
    keys = {name: _key(name, estimator, recorded) for name, estimator in estimators.items()}
    runner.record(
        {f"method {keys[name]}": _describe(estimator) for name, estimator in estimators.items()}
        | {"protocol": protocol, "seed": seed, "max_test": max_test, _UPRIGHT: upright}
        | {office.FOLDER_NAMES[d]: fingerprint([y, *X]) for d, (X, y) in domains.items()}
    )

    # Draw by draw, so that a run that is cut short has covered every column.
    divide = partial(office.draw_split, plan, domains, max_test=max_test)
    units, earlier = {}, []
    for draw, setting, pair in product(range(draws), settings, chosen_pairs):
        split = divide(pair, semi_supervised=setting == office.SEMI_SUPERVISED, seed=(seed, draw))
        run = f"{setting}, {'-'.join(pair)}, draw {draw}"
        for name, key in keys.items():
            if (name, setting) != _NEEDS_TARGET_LABELS:
                units[f"{key}, {run}"] = partial(_score, name, setting, pair, draw, split)
            if key != name and (old := runner.finished(f"{name}, {run}")):
                earlier.append(old[0] | {"method": name + FIRST_RELEASE})
    tasks = {n: tasks_of(e, domains, chosen_pairs, draws, runner) for n, e in estimators.items()}
    rows = [row for (row,) in runner.run(units, (tasks, domains)).values()] + earlier
    if runner.folder:
        write_report(runner.folder, Results(plan, rows), max_test)
    return rows


def _score(
    method: str, setting: str, pair: office.Pair, draw: int, split: office.Split, shared: Any
) -> list[Row]:
    tasks, domains = shared
    estimator, source, target = tasks[method][pair]
    train, labelled, test = (source, split.train), (target, split.labelled), (target, split.test)
    train_labels, truth = domains[pair[0]].labels[split.train], domains[pair[1]].labels
    model, given = clone(estimator, safe=False), truth[split.labelled]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # here the labels tell whether it hurt
        if not hasattr(model, "adapt"):
            model.fit(_take(train, labelled), np.append(train_labels, given))
        else:
            model.fit(_take(train), train_labels)
            labels = [np.array(given.tolist() + [None] * len(split.test))] if len(given) else []
            model.adapt(_take(labelled, test), *labels)
        predicted = np.asarray(model.predict(_take(test)))
    row = {"method": method, "setting": setting, "source": pair[0], "target": pair[1], "draw": draw}
    return [row | {"accuracy": 100 * np.mean(predicted == truth[split.test])}]


def _take(*parts: tuple[Any, Ints]) -> Any:
    """Join some of the items of each collection."""
    taken = [items[position] for items, positions in parts for position in positions]
    return np.array(taken) if np.ndim(taken[0]) == 1 else taken


def _choose_methods(asked: Any, protocol: office.Protocol) -> dict[str, Any]:
    if isinstance(asked, Mapping) and asked:
        return dict(asked)
    known = office_methods() | (vocabulary_sweep() if protocol is office.OFFICE_CALTECH else {})
    return select(asked, known, "methods")


def _describe(estimator: Any) -> str:
    """Spell out an estimator's parameters, leaving out the addresses that differ between runs."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else vars(estimator)
    return re.sub(r" at 0x\w+", "", f"{type(estimator).__name__}{parameters}")


def _key(name: str, estimator: Any, recorded: dict[str, Any]) -> str:
    """Return the name under which a folder keeps a method's runs.

    The first release's `DANBNN`, which had no `as_published`, followed other rules. Its runs keep
    their files, and so today's need another name.
    """
    old = recorded.get(f"method {name}", "")
    is_taken = type(estimator) is DANBNN and old.startswith("DANBNN{") and "as_published" not in old
    return f"{name}, later releases" if is_taken else name
