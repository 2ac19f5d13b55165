"""Table I's measures, and the paper's closer looks at its own method: Table II, Figures 3 to 9."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from nearclass import zeroshot
from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.core.statistics import class_means, ranks_in_class, squared_distances
from nearclass.evaluation.protocols.runs import Row
from nearclass.evaluation.scores import generalized_scores, hubness, per_class_accuracy
from nearclass.io.xlsa import ZeroShotData
from nearclass.zeroshot import RelationalZSL

TRIALS = 5
RHO_OF = {"DEM": 0.0, "R": 0.1}  # in these studies, whatever the data set's own setting
_RHOS = (0.0, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_GAMMAS = np.linspace(0.9, 1.3, 41)
_TEST_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0)
_SEEN_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)
_CLASSES_ON_MAP = (15, 10)  # seen and unseen: more would be a blur
_IMAGES_ON_MAP = 30


def measure(model: Any, data: ZeroShotData) -> Row:
    """Return tr, u, s and H in percent. tr is NaN if the model offers no way to get it."""
    test, seen = np.append(data.test_seen, data.test_unseen), np.unique(data.labels[data.trainval])
    scores = generalized_scores(data.labels[test], model.predict(data.features[test]), seen)
    X, truth, tr = data.features[data.test_unseen], data.labels[data.test_unseen], np.nan
    if "among" in inspect.signature(model.predict).parameters:
        tr = per_class_accuracy(truth, model.predict(X, among="unseen"))
    elif hasattr(model, "decision_function") and hasattr(model, "classes_"):
        of_unseen = np.where(np.isin(model.classes_, seen), -np.inf, model.decision_function(X))
        tr = per_class_accuracy(truth, np.asarray(model.classes_)[of_unseen.argmax(axis=1)])
    shares = {"tr": tr, "u": scores.unseen, "s": scores.seen, "H": scores.harmonic_mean}
    return {name: 100 * share for name, share in shares.items()}


def hubness_studies(model: RelationalZSL, methods: Collection[str]) -> dict[str, Any]:
    """Return Table II's units of work, which take their settings from the unfitted `model`."""
    return {
        f"hubness of {method}, trial {trial}": partial(_hubness, model, method, trial)
        for method, trial in product(RHO_OF, range(TRIALS))
        if method in methods
    }


def figure_studies(model: RelationalZSL) -> dict[str, Any]:
    plain = {"map": _map, "gamma": _gamma, "test share": _test_share}
    studies = {name: partial(study, model) for name, study in plain.items()}
    studies |= {f"rho {rho:g}": partial(_rho, model, rho) for rho in _RHOS}
    studies |= {f"epochs of {method}": partial(_epochs, model, method) for method in RHO_OF}
    for share, trial in product(_SEEN_SHARES, range(TRIALS)):
        studies[f"seen share {share}, trial {trial}"] = partial(_seen_share, model, share, trial)
    return studies


@dataclass(frozen=True)
class _Placed:
    """Classes placed in feature space: the method without the cross-validation that `fit` adds."""

    classes: Labels
    seen: Mask
    prototypes: Floats
    gamma: float = 1.0

    def predict(self, X: Floats, among: str = "all") -> Labels:
        distances = np.sqrt(squared_distances(X, self.prototypes))
        distances = zeroshot.calibrate(distances, self.seen, self.gamma)
        if among == "unseen":
            distances[:, self.seen] = np.inf
        return self.classes[distances.argmin(axis=1)]

    def adapted(self, images: Floats) -> "_Placed":
        unseen, prototypes = self.prototypes[~self.seen], self.prototypes.copy()
        matrix = zeroshot.solve_correspondence(unseen, images, n_steps=1).matrix
        prototypes[~self.seen] = zeroshot.move_descriptors(unseen, images, matrix)
        return replace(self, prototypes=prototypes)


def _train(
    model: RelationalZSL,
    data: ZeroShotData,
    rho: float = RHO_OF["R"],
    trial: int = 0,
    watch: Callable[[int, _Placed], object] | None = None,
) -> _Placed:
    names, codes = np.unique(data.labels[data.trainval], return_inverse=True)
    classes = np.union1d(names, data.labels[data.test_unseen])
    attributes = np.array([model.class_attributes[name] for name in classes.tolist()])
    seen = np.isin(classes, names)
    embedding = zeroshot.fit_embedding(
        attributes[seen],
        class_means(data.features[data.trainval], codes, len(names)),
        np.bincount(codes),
        rho=rho,
        weight_decay=model.weight_decay,
        n_hidden=model.n_hidden,
        random_state=model.random_state + trial,
        callback=watch and (lambda f: watch(len(f.losses), _Placed(classes, seen, f(attributes)))),
    )
    return _Placed(classes, seen, embedding(attributes))


def _hubness(model: RelationalZSL, method: str, trial: int, data: ZeroShotData) -> list[Row]:
    placed = _train(model, data, RHO_OF[method], trial)
    skewness = hubness(placed.predict(data.features[data.test_unseen]), placed.classes)
    return [{"study": "hubness", "method": method, "skewness": skewness} | measure(placed, data)]


def _rho(model: RelationalZSL, rho: float, data: ZeroShotData) -> list[Row]:
    return [{"study": "rho", "x": rho} | measure(_train(model, data, rho), data)]


def _gamma(model: RelationalZSL, data: ZeroShotData) -> list[Row]:
    placed = _train(model, data)
    return [
        {"study": "gamma", "x": gamma} | measure(replace(placed, gamma=gamma), data)
        for gamma in _GAMMAS
    ]


def _epochs(model: RelationalZSL, method: str, data: ZeroShotData) -> list[Row]:
    rows: list[Row] = []

    def record(epoch: int, placed: _Placed) -> None:
        rows.append({"study": "epochs", "method": method, "x": epoch} | measure(placed, data))

    _train(model, data, RHO_OF[method], watch=record)
    return rows


def _test_share(model: RelationalZSL, data: ZeroShotData) -> list[Row]:
    """Adapt to, and score on, a share of each unseen class's test images."""
    placed, rows = _train(model, data), []
    codes = np.unique(data.labels[data.test_unseen], return_inverse=True)[1]
    for share, trial in product(_TEST_SHARES, range(TRIALS)):
        sizes = np.floor(share * np.bincount(codes))
        if sizes.min() == 0 or (share == 1 and trial > 0):
            continue
        ranks = ranks_in_class(codes, np.random.default_rng([model.random_state, trial]))
        kept = data.test_unseen[ranks < sizes[codes]]
        scores = measure(placed.adapted(data.features[kept]), replace(data, test_unseen=kept))
        rows.append({"study": "test share", "x": share} | scores)
    return rows


def _seen_share(model: RelationalZSL, share: float, trial: int, data: ZeroShotData) -> list[Row]:
    """Keep a share of the seen classes; the others leave both training and testing."""
    rng = np.random.default_rng([model.random_state, trial])
    seen = np.unique(data.labels[data.test_seen])
    kept = rng.permutation(seen)[: max(round(share * len(seen)), 2)]
    data = replace(data, trainval=_of_classes(data, data.trainval, kept))
    data = replace(data, test_seen=_of_classes(data, data.test_seen, kept))
    return [{"study": "seen share", "x": share} | measure(_train(model, data, trial=trial), data)]


def _map(model: RelationalZSL, data: ZeroShotData) -> list[Row]:
    """Lay out some classes' images and descriptors in one t-SNE, before and after adapting."""
    placed = _train(model, data)
    adapted = placed.adapted(data.features[data.test_unseen])
    rng = np.random.default_rng(model.random_state)
    seen, unseen = (
        rng.permutation(np.flatnonzero(mask))[:limit]
        for mask, limit in zip((placed.seen, ~placed.seen), _CLASSES_ON_MAP, strict=True)
    )

    def images(rows: Ints, classes: Ints) -> Floats:
        rows = _of_classes(data, rows, placed.classes[classes])
        codes = np.unique(data.labels[rows], return_inverse=True)[1]
        return data.features[rows[ranks_in_class(codes, rng) < _IMAGES_ON_MAP]]

    groups = {
        "seen images": images(data.trainval, seen),
        "unseen images": images(data.test_unseen, unseen),
        "seen descriptors": placed.prototypes[seen],
        "unseen descriptors": placed.prototypes[unseen],
        "adapted descriptors": adapted.prototypes[unseen],
    }
    points = np.concatenate(list(groups.values()))
    tsne = TSNE(perplexity=min(30, len(points) / 4), random_state=model.random_state)
    ends = np.cumsum([len(group) for group in groups.values()])
    return [
        {"study": "map", "group": name, "points": part}
        for name, part in zip(groups, np.split(tsne.fit_transform(points), ends[:-1]), strict=True)
    ]


def _of_classes(data: ZeroShotData, rows: Ints, classes: Labels) -> Ints:
    return rows[np.isin(data.labels[rows], classes)]
