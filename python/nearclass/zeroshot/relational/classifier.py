"""Das and Lee's three steps as one estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, Labels, Mask, check_choice, check_integer, check_number
from nearclass.core.estimator import Can, Records, declare, from_adapt, from_fit, from_latest
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout
from nearclass.core.statistics import (
    balanced_accuracy,
    class_means,
    root_mean_square,
    squared_distances,
)
from nearclass.trust.calibration import fit_temperature
from nearclass.trust.check import AdaptationCheck, check_adaptation
from nearclass.zeroshot.base import AttributeClassifier, AttributeFit, ClassTable
from nearclass.zeroshot.holdout import Holdout, can_validate, holdouts
from nearclass.zeroshot.relational.calibration import NEUTRAL_GAMMA, calibrate, choose_gamma
from nearclass.zeroshot.relational.correspondence import (
    conditional_gradient,
    move_descriptors,
    solve_correspondence,
)
from nearclass.zeroshot.relational.embedding import Embedding, fit_embedding

_STEP_CHOICES = (1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class RelationalFit(AttributeFit):
    embedding: Embedding
    prototypes: Floats
    feature_scale: float
    gamma: float
    adapted_gamma: float  # for once the unseen descriptors have moved
    n_steps: int | None
    temperature: float
    held_out_distance: float


@dataclass(frozen=True, eq=False)
class MovedDescriptors:
    prototypes: Floats
    gamma: float
    duality_gap: float
    check: AdaptationCheck
    labelled_rows: Floats
    labels: Labels


@declare(
    "relational",
    fitted=RelationalFit,
    adapted=MovedDescriptors,
    method="relational",
    can=Can.CHECK | Can.HOLD_LABELS,
    caveat="This method takes every item to be of an unseen class; zero-shot does not",
)
@dataclass(eq=False, repr=False)
class RelationalZSL(AttributeClassifier[RelationalFit, MovedDescriptors]):
    """Zero-shot learning by relational matching, adaptation and calibration (Das and Lee 2019).

    `fit` alone is the paper's R, or DEM with `rho=0`; `adapt` adds A, and `gamma` adds C. As in
    the paper, `adapt` takes every row to be of an unseen class, in equal shares. Where that is not
    known, use `ZeroShotClassifier`.

    Args:
        class_attributes: Maps every class, seen or not, to a vector, or to several as rows.
        gamma: The seen classes' handicap, or "auto" to choose it on held-out seen classes. None
            means no handicap.
        calibration: "scaled" multiplies distances by `gamma` (equation 8); "shifted" adds it.
        rho: ρ, the weight of the structural loss.
        weight_decay: λ_r; see `fit_embedding` for its units.
        group_weight: λ_g, which acts only where a class has several descriptors.
        n_steps: Conditional-gradient steps in `adapt`: a number, "auto" to choose it on held-out
            seen classes, or None to run to convergence.
        n_hidden: The width of the network's hidden layer.
        max_epochs: Training stops here, with a warning, if it has not converged.
        random_state: Seeds the network and the choice of held-out classes.

    Attributes:
        embedding_: The network f.
        prototypes_: Each descriptor's place in feature space.
        gamma_: The handicap in use. An automatic one changes on adapting.
        n_steps_: The steps in use.
        duality_gap_: How far the last `adapt` may be from equation 7's optimum.
        check_: What the last `adapt` did to its batch's predictions.
    """

    class_attributes: Any
    gamma: float | str | None = None
    _: KW_ONLY
    calibration: str = "scaled"
    rho: float = 0.1
    weight_decay: float = 2e-3
    group_weight: float = 0.1
    n_steps: int | str | None = "auto"
    n_hidden: int = 1200
    max_epochs: int = 2000
    random_state: Any = 0

    _keeps_descriptors = True
    _owners = from_fit("table.owners")

    embedding_ = from_fit("embedding")
    n_steps_ = from_fit("n_steps")
    temperature_ = from_fit("temperature")
    prototypes_ = from_latest("prototypes")
    gamma_ = from_latest("gamma")
    duality_gap_ = from_adapt("duality_gap")
    check_ = from_adapt("check")

    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> RelationalFit:
        gamma, n_steps = self._first_gamma(), self._first_n_steps()
        check_number(self.group_weight, "group_weight")
        embedding = self._train(X, codes, table)
        means = class_means(X, codes, layout.n_classes)[table.seen]
        scale = root_mean_square(means - means.mean(axis=0))
        fitted = RelationalFit(
            layout,
            table,
            embedding,
            prototypes=embedding(table.attributes),
            feature_scale=scale,
            gamma=gamma,
            adapted_gamma=gamma,
            n_steps=n_steps,
            temperature=scale,
            held_out_distance=float("nan"),
        )
        if not can_validate(layout.classes[table.seen]):
            return fitted
        split = holdouts(codes, np.random.default_rng(self.random_state))[0]
        return self._validated(fitted, X, codes, split)

    def _first_gamma(self) -> float:
        neutral = NEUTRAL_GAMMA[check_choice(self.calibration, "calibration", NEUTRAL_GAMMA)]
        if isinstance(self.gamma, str):
            check_choice(self.gamma, "gamma, unless a number,", ["auto"])
        if self.gamma is None or self.gamma == "auto":
            return neutral
        return check_number(self.gamma, "gamma", 0.0 if self.calibration == "scaled" else -np.inf)

    def _first_n_steps(self) -> int | None:
        if self.n_steps is None:
            return None
        return 1 if self.n_steps == "auto" else check_integer(self.n_steps, "n_steps")

    def _train(self, X: Floats, codes: Ints, table: ClassTable) -> Embedding:
        counts = np.bincount(codes, minlength=len(table.seen))
        trained = counts[table.owners] > 0
        owners = table.owners[trained]
        return fit_embedding(
            table.attributes[trained],
            class_means(X, codes, len(counts))[owners],
            counts[owners] / np.bincount(owners)[owners],
            rho=self.rho,
            weight_decay=self.weight_decay,
            n_hidden=self.n_hidden,
            max_epochs=self.max_epochs,
            random_state=self.random_state,
        )

    def _validated(
        self, fitted: RelationalFit, X: Floats, codes: Ints, split: Holdout
    ) -> RelationalFit:
        """Run the whole method with some seen classes playing the unseen, to set what is "auto"."""
        table, kind = fitted.table, self.calibration
        taking_part = table.seen[table.owners]
        owners = np.searchsorted(split.classes, table.owners[taking_part])
        embedding = self._train(X[split.train], codes[split.train], table)
        prototypes = embedding(table.attributes[taking_part])
        images, truth = X[split.test], split.test_codes
        distances = _class_distances(images, prototypes, owners)
        if "auto" in (self.gamma, self.n_steps):
            n_steps, adapted = self._validate_adapting(fitted, images, prototypes, owners, split)
            fitted = replace(fitted, n_steps=n_steps)
        if self.gamma == "auto":
            fitted = replace(
                fitted,
                gamma=choose_gamma(distances, truth, split.seen, kind=kind),
                adapted_gamma=choose_gamma(adapted, truth, split.seen, kind=kind),
            )
        calibrated = calibrate(distances, split.seen, fitted.gamma, kind=kind)
        temperature, nearest = fit_temperature(-calibrated, truth), distances.min(axis=1)
        return replace(fitted, temperature=temperature, held_out_distance=float(nearest.mean()))

    def _validate_adapting(
        self, fitted: RelationalFit, X: Floats, prototypes: Floats, owners: Ints, split: Holdout
    ) -> tuple[int | None, Floats]:
        """Return the best number of steps, and the held-out distances after taking them."""
        moving, novel = ~split.seen[owners], ~split.seen[split.test_codes]
        given = (fitted.n_steps or _STEP_CHOICES[-1],)
        choices = _STEP_CHOICES if self.n_steps == "auto" else given
        start, images, scale = prototypes[moving], X[novel], np.float64(fitted.feature_scale)
        groups, weight = owners[moving], self.group_weight
        steps = conditional_gradient(start / scale, images / scale, groups, weight)
        distances, accuracy = {}, {}
        for step in islice(steps, choices[-1] + 1):
            if step.n_steps in choices:
                moved = prototypes.copy()
                moved[moving] = move_descriptors(start, images, step.matrix)
                distances[step.n_steps] = _class_distances(X, moved, owners)
                guesses = np.where(split.seen, np.inf, distances[step.n_steps]).argmin(axis=1)
                accuracy[step.n_steps] = balanced_accuracy(guesses[novel], split.test_codes[novel])
        best = max(accuracy, key=accuracy.__getitem__)
        return (best if self.n_steps == "auto" else fitted.n_steps), distances[best]

    def _adapt(self, X: Floats, codes: Ints) -> MovedDescriptors:
        fitted, moving = self._fitted, ~self.seen_[self._owners]
        novel = (codes == UNLABELLED) | ~self.seen_[codes]
        prototypes, gamma, gap = fitted.prototypes.copy(), fitted.gamma, 0.0
        if moving.any() and novel.any():
            prototypes[moving], gap = self._move(X[novel], codes[novel], moving)
            gamma = fitted.adapted_gamma
        distances = _class_distances(X, fitted.prototypes, self._owners)
        before = self._calibrated_scores(distances, fitted.gamma)
        after = self._calibrated_scores(_class_distances(X, prototypes, self._owners), gamma)
        before, after = (softmax(scores / fitted.temperature, axis=1) for scores in (before, after))
        domain_gap = distances.min(axis=1).mean() / (fitted.held_out_distance or np.nan)
        check = check_adaptation(before, after, self.classes_, domain_gap)
        labelled = X[codes != UNLABELLED], self.classes_[codes[codes != UNLABELLED]]
        return MovedDescriptors(prototypes, gamma, gap, check, *labelled)

    def _taught_items(self) -> tuple[Any, Labels]:
        adapted = self._adapted
        return (adapted.labelled_rows, adapted.labels) if adapted else super()._taught_items()

    def _recognise(self, X: Floats, exactly: bool = False) -> Ints:
        places = {row.astype("f4").tobytes(): n for n, row in enumerate(self._taught_items()[0])}
        return np.array([places.get(row.astype("f4").tobytes(), UNLABELLED) for row in X], int)

    def _move(self, images: Floats, codes: Ints, moving: Mask) -> tuple[Floats, float]:
        """Return the `moving` descriptors' new places, and the solver's duality gap."""
        descriptors, owners = self._fitted.prototypes[moving], self._owners[moving]
        found = solve_correspondence(
            descriptors / self._fitted.feature_scale,
            images / np.float64(self._fitted.feature_scale),
            groups=owners,
            group_weight=self.group_weight,
            n_steps=self.n_steps_,
        )
        allowed = (codes == UNLABELLED) | (codes == owners[:, None])
        return move_descriptors(descriptors, images, np.where(allowed, found.matrix, 0)), found.gap

    def _with_classes(self, fitted: RelationalFit, descriptors: Floats, order: Ints) -> Records:
        adapted, new = self._adapted, self.embedding_(descriptors)
        return Records(
            replace(fitted, prototypes=np.vstack([fitted.prototypes, new])[order]),
            adapted and replace(adapted, prototypes=np.vstack([adapted.prototypes, new])[order]),
        )

    def _scores(self, X: Floats) -> Floats:
        distances = _class_distances(X, self.prototypes_, self._owners)
        return self._calibrated_scores(distances, self.gamma_)

    def _calibrated_scores(self, distances: Floats, gamma: float) -> Floats:
        return -calibrate(distances, self.seen_, gamma, kind=self.calibration)


def _class_distances(X: Floats, prototypes: Floats, owners: Ints) -> Floats:
    """Return the distance to each class's nearest prototype; `owners` is sorted."""
    starts = np.unique(owners, return_index=True)[1]
    return np.sqrt(np.minimum.reduceat(squared_distances(X, prototypes), starts, axis=1))
