"""The paper's closer looks at its own method: Table II, and the data of Figures 3 to 9."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_means, ranks_in_class, squared_distances
from nearclass.evaluation.protocols.runs import Row
from nearclass.evaluation.protocols.zero_shot.measures import measure
from nearclass.evaluation.scores import hubness
from nearclass.io.xlsa import ZeroShotData
from nearclass.zeroshot import (
    RelationalZSL,
    calibrate,
    fit_embedding,
    move_descriptors,
    solve_correspondence,
)

TRIALS = 5
RHO_OF = {"DEM": 0.0, "R": 0.1}  # in these studies, whatever the data set's own setting

_RHOS = (0.0, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_GAMMAS = np.linspace(0.9, 1.3, 41)
_TEST_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0)
_SEEN_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)
_CLASSES_ON_MAP = (15, 10)  # seen and unseen: more would be a blur
_IMAGES_ON_MAP = 30


@dataclass(frozen=True)
class Subject:
    """The data, and the unfitted model whose settings the studies start from."""

    data: ZeroShotData
    model: RelationalZSL


Study = Callable[[Subject], list[Row]]


def hubness_studies(methods: list[str]) -> dict[str, Study]:
    return {
        f"hubness of {method}, trial {trial}": partial(_hubness, method=method, trial=trial)
        for method, trial in product(methods, range(TRIALS))
    }


def figure_studies() -> dict[str, Study]:
    studies: dict[str, Study] = {"map": _map, "gamma": _gamma, "test share": _test_share}
    studies |= {f"rho {rho:g}": partial(_rho, rho=rho) for rho in _RHOS}
    studies |= {f"epochs of {method}": partial(_epochs, method=method) for method in RHO_OF}
    for share, trial in product(_SEEN_SHARES, range(TRIALS)):
        studies[f"seen share {share}, trial {trial}"] = partial(
            _seen_share, share=share, trial=trial
        )
    return studies


@dataclass(frozen=True)
class _Placed:
    """Classes placed in feature space: the method without the rehearsal that `fit` adds."""

    classes: NDArray[Any]
    seen: NDArray[np.bool_]
    prototypes: Floats
    gamma: float = 1.0

    def predict(self, X: Floats, among: str = "all") -> NDArray[Any]:
        distances = np.sqrt(squared_distances(X, self.prototypes))
        distances = calibrate(distances, self.seen, self.gamma)
        if among == "unseen":
            distances[:, self.seen] = np.inf
        return self.classes[distances.argmin(axis=1)]

    def adapted(self, images: Floats) -> "_Placed":
        unseen, prototypes = self.prototypes[~self.seen], self.prototypes.copy()
        matrix = solve_correspondence(unseen, images, n_steps=1).matrix
        prototypes[~self.seen] = move_descriptors(unseen, images, matrix)
        return replace(self, prototypes=prototypes)


def _train(
    subject: Subject,
    rho: float = RHO_OF["R"],
    trial: int = 0,
    watch: Callable[[int, _Placed], object] | None = None,
) -> _Placed:
    data, model = subject.data, subject.model
    names, codes = np.unique(data.labels[data.trainval], return_inverse=True)
    classes = np.union1d(names, data.labels[data.test_unseen])
    attributes = np.array([model.class_attributes[name] for name in classes.tolist()])
    seen = np.isin(classes, names)
    embedding = fit_embedding(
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


def _hubness(subject: Subject, method: str, trial: int) -> list[Row]:
    data, placed = subject.data, _train(subject, RHO_OF[method], trial)
    skewness = hubness(placed.predict(data.features[data.test_unseen]), placed.classes)
    return [{"study": "hubness", "method": method, "skewness": skewness} | measure(placed, data)]


def _rho(subject: Subject, rho: float) -> list[Row]:
    return [{"study": "rho", "x": rho} | measure(_train(subject, rho), subject.data)]


def _gamma(subject: Subject) -> list[Row]:
    placed = _train(subject)
    return [
        {"study": "gamma", "x": gamma} | measure(replace(placed, gamma=gamma), subject.data)
        for gamma in _GAMMAS
    ]


def _epochs(subject: Subject, method: str) -> list[Row]:
    rows: list[Row] = []

    def record(epoch: int, placed: _Placed) -> None:
        rows.append(
            {"study": "epochs", "method": method, "x": epoch} | measure(placed, subject.data)
        )

    _train(subject, RHO_OF[method], watch=record)
    return rows


def _test_share(subject: Subject) -> list[Row]:
    """Adapt to, and score on, a share of each unseen class's test images."""
    data, placed, rows = subject.data, _train(subject), []
    codes = np.unique(data.labels[data.test_unseen], return_inverse=True)[1]
    for share, trial in product(_TEST_SHARES, range(TRIALS)):
        sizes = np.floor(share * np.bincount(codes))
        if sizes.min() == 0 or (share == 1 and trial > 0):
            continue
        ranks = ranks_in_class(codes, np.random.default_rng([subject.model.random_state, trial]))
        kept = data.test_unseen[ranks < sizes[codes]]
        scores = measure(placed.adapted(data.features[kept]), replace(data, test_unseen=kept))
        rows.append({"study": "test share", "x": share} | scores)
    return rows


def _seen_share(subject: Subject, share: float, trial: int) -> list[Row]:
    """Keep a share of the seen classes; the others leave both training and testing."""
    data, rng = subject.data, np.random.default_rng([subject.model.random_state, trial])
    seen = np.unique(data.labels[data.test_seen])
    kept = rng.permutation(seen)[: max(round(share * len(seen)), 2)]
    trainval, test_seen = (
        _of_classes(data, rows, kept) for rows in (data.trainval, data.test_seen)
    )
    data = replace(data, trainval=trainval, test_seen=test_seen)
    placed = _train(replace(subject, data=data), trial=trial)
    return [{"study": "seen share", "x": share} | measure(placed, data)]


def _map(subject: Subject) -> list[Row]:
    """Lay out some classes' images and descriptors in one t-SNE, before and after adapting."""
    data, placed = subject.data, _train(subject)
    adapted = placed.adapted(data.features[data.test_unseen])
    rng = np.random.default_rng(subject.model.random_state)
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
    tsne = TSNE(perplexity=min(30, len(points) / 4), random_state=subject.model.random_state)
    ends = np.cumsum([len(group) for group in groups.values()])
    return [
        {"study": "map", "group": name, "points": part}
        for name, part in zip(groups, np.split(tsne.fit_transform(points), ends[:-1]), strict=True)
    ]


def _of_classes(data: ZeroShotData, rows: Ints, classes: NDArray[Any]) -> Ints:
    return rows[np.isin(data.labels[rows], classes)]
