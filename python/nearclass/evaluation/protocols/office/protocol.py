"""Running methods over the pairs, settings and draws of an Office protocol."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from nearclass._checks import Ints, check_choice, check_integer, some_of
from nearclass.evaluation.protocols.office.data import (
    FOLDER_NAMES,
    OFFICE31,
    OFFICE_CALTECH,
    Domain,
    Protocol,
    Split,
    draw_split,
    read_domains,
)
from nearclass.evaluation.protocols.office.methods import (
    NEEDS_TARGET_LABELS,
    office_methods,
    vocabulary_sweep,
)
from nearclass.evaluation.protocols.office.report import write_report
from nearclass.evaluation.protocols.office.results import (
    SEMI_SUPERVISED,
    SETTINGS,
    UNSUPERVISED,
    Pair,
    Results,
)
from nearclass.evaluation.protocols.office.resuming import UPRIGHT, as_begun, default_features
from nearclass.evaluation.protocols.office.shortcuts import Task, prepare_tasks
from nearclass.evaluation.protocols.runs import (
    Folder,
    Row,
    fingerprint,
    recorded_settings,
    run_arrays,
    run_units,
    select,
)
from nearclass.features import Extractor
from nearclass.trust import AdaptationWarning

PROTOCOLS = {protocol.name: protocol for protocol in (OFFICE_CALTECH, OFFICE31)}


def reproduce_office(
    protocol: str,
    data: Folder | Mapping[str, tuple[Any, Any]],
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    pairs: Iterable[str] | None = None,
    settings: Iterable[str] | None = None,
    draws: int = 20,
    max_test: int | None = None,
    features: Extractor | None = None,
    seed: int = 0,
    output: Folder | None = None,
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
    plan = PROTOCOLS[check_choice(protocol, "protocol", PROTOCOLS)]
    draws, seed = check_integer(draws, "draws"), check_integer(seed, "seed", 0)
    max_test = None if max_test is None else check_integer(max_test, "max_test")
    estimators, chosen_pairs = _choose_methods(methods, plan), _choose_pairs(pairs, plan)
    units = _units(estimators, chosen_pairs, select(settings, SETTINGS, "settings"), draws)
    recorded = recorded_settings(output)
    estimators, record = as_begun(estimators, recorded)
    surf = default_features(recorded)
    domains = _load(data, chosen_pairs, surf if features is None else features, progress)

    record |= {"protocol": protocol, "seed": seed, "max_test": max_test, UPRIGHT: surf.upright}
    record |= {FOLDER_NAMES[letter]: _fingerprint(domain) for letter, domain in domains.items()}
    keeping: dict[str, Any] = {"folder": output, "settings": record, "progress": progress}
    tasks = prepare_tasks(estimators, domains, chosen_pairs, draws, partial(run_arrays, **keeping))
    rows = run_units(_score, _Experiment(plan, domains, tasks, seed, max_test), units, **keeping)
    if output is not None:
        write_report(Path(output), plan, Results(rows), max_test)
    return rows


class _Unit(NamedTuple):
    method: str
    setting: str
    pair: Pair
    draw: int


@dataclass(frozen=True)
class _Experiment:
    protocol: Protocol
    domains: dict[str, Domain]
    tasks: dict[tuple[str, Pair], Task]
    seed: int
    max_test: int | None


def _score(experiment: _Experiment, unit: _Unit) -> list[Row]:
    method, setting, (source, target), draw = unit
    split = draw_split(
        experiment.protocol,
        experiment.domains,
        unit.pair,
        semi_supervised=setting == SEMI_SUPERVISED,
        seed=(experiment.seed, draw),
        max_test=experiment.max_test,
    )
    source_labels, labels = (experiment.domains[letter].labels for letter in unit.pair)
    task = experiment.tasks[method, unit.pair]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # here the labels tell whether it hurt
        predicted = _predict(task, split, source_labels[split.train], labels[split.labelled])
    row = {"method": method, "setting": setting, "source": source, "target": target, "draw": draw}
    return [row | {"accuracy": 100 * np.mean(predicted == labels[split.test])}]


def _predict(task: Task, split: Split, train_labels: Any, target_labels: Any) -> Any:
    model = clone(task.estimator, safe=False)
    if hasattr(model, "adapt"):
        model.fit(_take((task.source, split.train)), train_labels)
        batch = _take((task.target, split.labelled), (task.target, split.test))
        if len(target_labels):
            model.adapt(batch, np.array([*target_labels.tolist(), *[None] * len(split.test)]))
        else:
            model.adapt(batch)
    else:
        labelled = _take((task.source, split.train), (task.target, split.labelled))
        model.fit(labelled, np.append(train_labels, target_labels))
    return np.asarray(model.predict(_take((task.target, split.test))))


def _take(*parts: tuple[Any, Ints]) -> Any:
    """Join some of the items of each collection."""
    taken = [items[position] for items, positions in parts for position in positions]
    return np.array(taken) if np.ndim(taken[0]) == 1 else taken


def _units(
    methods: Iterable[str], pairs: list[Pair], settings: list[str], draws: int
) -> dict[str, _Unit]:
    """Name the runs, draw by draw, so that one cut short has covered every column."""
    units = {
        f"{method}, {setting}, {'-'.join(pair)}, draw {draw}": _Unit(method, setting, pair, draw)
        for draw, setting, pair, method in product(range(draws), settings, pairs, methods)
        if (method, setting) != (NEEDS_TARGET_LABELS, UNSUPERVISED)
    }
    if not units:
        raise ValueError(f"{NEEDS_TARGET_LABELS} runs only in the {SEMI_SUPERVISED} setting")
    return units


def _choose_methods(asked: Any, protocol: Protocol) -> dict[str, Any]:
    if isinstance(asked, Mapping) and asked:
        return dict(asked)
    known = office_methods() | (vocabulary_sweep() if protocol is OFFICE_CALTECH else {})
    return {name: known[name] for name in select(asked, known, "methods")}


def _choose_pairs(asked: Iterable[str] | None, protocol: Protocol) -> list[Pair]:
    known = {"-".join(pair): pair for pair in protocol.per_class}
    if asked is not None:
        asked = [asked] if isinstance(asked, str) else asked
        asked = [re.sub(r"^\s*(\w)\W*(\w)\s*$", r"\1-\2", name) for name in asked]  # AW, A→W, A:W
    return [known[name] for name in select(asked, known, "pairs")]


def _load(data: Any, pairs: list[Pair], features: Extractor, progress: bool) -> dict[str, Domain]:
    letters = sorted({letter for pair in pairs for letter in pair})
    if not isinstance(data, Mapping):
        domains = read_domains(data, letters, features, progress)
    elif missing := [letter for letter in letters if letter not in data]:
        raise ValueError(f"data lacks the domains {some_of(missing)}")
    else:
        domains = {letter: _as_domain(letter, *data[letter]) for letter in letters}
    for source, target in pairs:
        if odd := np.setxor1d(domains[source].labels, domains[target].labels).tolist():
            raise ValueError(
                f"{FOLDER_NAMES[source]} and {FOLDER_NAMES[target]} must have the same classes, "
                f"but only one has {some_of(odd)}"
            )
    return domains


def _as_domain(letter: str, items: Any, labels: Any) -> Domain:
    if len(items) != len(labels):
        raise ValueError(f"data[{letter!r}] has {len(items)} items, but {len(labels)} labels")
    return Domain(items if isinstance(items, list) else np.asarray(items), np.asarray(labels))


def _fingerprint(domain: Domain) -> str:
    return fingerprint([domain.labels, *domain.items])
