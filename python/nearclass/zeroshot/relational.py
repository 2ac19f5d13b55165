"""Das and Lee's three steps as one estimator."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from nearclass._base import fit_temperature
from nearclass._checks import Floats, Ints, check_choice, check_integer, check_number
from nearclass._labels import UNLABELLED
from nearclass.prototypes.statistics import (
    balanced_accuracy,
    class_means,
    root_mean_square,
    squared_distances,
)
from nearclass.trust import check_adaptation
from nearclass.zeroshot.base import AttributeClassifier
from nearclass.zeroshot.calibration import NEUTRAL_GAMMA, calibrate, choose_gamma
from nearclass.zeroshot.correspondence import (
    conditional_gradient,
    move_descriptors,
    solve_correspondence,
)
from nearclass.zeroshot.embedding import Embedding, fit_embedding
from nearclass.zeroshot.holdout import Holdout, holdouts

_STEP_CHOICES = (1, 2, 4, 8)


class RelationalZSL(AttributeClassifier):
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
        gamma_, n_steps_: The values in use. An automatic `gamma_` changes on adapting.
        duality_gap_: How far the last `adapt` may be from equation 7's optimum.
        check_: What the last `adapt` did to its batch's predictions.
    """

    _keeps_descriptors = True

    def __init__(
        self,
        class_attributes: Any,
        gamma: float | str | None = None,
        *,
        calibration: str = "scaled",
        rho: float = 0.1,
        weight_decay: float = 2e-3,
        group_weight: float = 0.1,
        n_steps: int | str | None = "auto",
        n_hidden: int = 1200,
        max_epochs: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.class_attributes = class_attributes
        self.gamma = gamma
        self.calibration = calibration
        self.rho = rho
        self.weight_decay = weight_decay
        self.group_weight = group_weight
        self.n_steps = n_steps
        self.n_hidden = n_hidden
        self.max_epochs = max_epochs
        self.random_state = random_state

    def _fit_seen(self, X: Floats, codes: Ints) -> None:
        self.gamma_ = self.fitted_gamma_ = self.adapted_gamma_ = self._first_gamma()
        self.n_steps_ = self._first_n_steps()
        check_number(self.group_weight, "group_weight")
        self.embedding_ = self._train(X, codes)
        self.prototypes_ = self.embedding_(self.attributes_)
        means = class_means(X, codes, len(self.classes_))[self.seen_]
        self.feature_scale_ = root_mean_square(means - means.mean(axis=0))
        self.temperature_ = self.feature_scale_
        self.held_out_distance_ = float("nan")
        if self._can_validate():
            self._rehearse(X, codes, holdouts(codes, np.random.default_rng(self.random_state))[0])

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

    def _train(self, X: Floats, codes: Ints) -> Embedding:
        counts = np.bincount(codes, minlength=len(self.classes_))
        trained = counts[self.owners_] > 0
        owners = self.owners_[trained]
        return fit_embedding(
            self.attributes_[trained],
            class_means(X, codes, len(counts))[owners],
            counts[owners] / np.bincount(owners)[owners],
            rho=self.rho,
            weight_decay=self.weight_decay,
            n_hidden=self.n_hidden,
            max_epochs=self.max_epochs,
            random_state=self.random_state,
        )

    def _rehearse(self, X: Floats, codes: Ints, split: Holdout) -> None:
        """Run the whole method with some seen classes playing the unseen, to set what is "auto"."""
        taking_part = self.seen_[self.owners_]
        owners = np.searchsorted(split.classes, self.owners_[taking_part])
        prototypes = self._train(X[split.train], codes[split.train])(self.attributes_[taking_part])
        images, truth = X[split.test], split.test_codes
        distances = _class_distances(images, prototypes, owners)
        self.held_out_distance_ = float(distances.min(axis=1).mean())
        if "auto" in (self.gamma, self.n_steps):
            self.n_steps_, adapted = self._rehearse_adapting(images, prototypes, owners, split)
        if self.gamma == "auto":
            self.gamma_ = self.fitted_gamma_ = choose_gamma(
                distances, truth, split.seen, kind=self.calibration
            )
            self.adapted_gamma_ = choose_gamma(adapted, truth, split.seen, kind=self.calibration)
        calibrated = calibrate(distances, split.seen, self.gamma_, kind=self.calibration)
        self.temperature_ = fit_temperature(-calibrated, truth)

    def _rehearse_adapting(
        self, images: Floats, prototypes: Floats, owners: Ints, split: Holdout
    ) -> tuple[int | None, Floats]:
        """Return the best number of steps, and the held-out distances after taking them."""
        moving, novel = ~split.seen[owners], ~split.seen[split.test_codes]
        choices = _STEP_CHOICES if self.n_steps == "auto" else (self.n_steps_ or _STEP_CHOICES[-1],)
        steps = conditional_gradient(
            prototypes[moving] / self.feature_scale_,
            images[novel] / np.float64(self.feature_scale_),
            np.unique(owners[moving], return_inverse=True)[1],
            self.group_weight,
        )
        distances, accuracy = {}, {}
        for step in islice(steps, choices[-1] + 1):
            if step.n_steps in choices:
                moved = prototypes.copy()
                moved[moving] = move_descriptors(prototypes[moving], images[novel], step.matrix)
                distances[step.n_steps] = _class_distances(images, moved, owners)
                predicted = np.where(split.seen, np.inf, distances[step.n_steps]).argmin(axis=1)
                accuracy[step.n_steps] = balanced_accuracy(
                    predicted[novel], split.test_codes[novel]
                )
        best = max(accuracy, key=accuracy.__getitem__)
        return (best if self.n_steps == "auto" else self.n_steps_), distances[best]

    def _adapt(self, X: Floats, codes: Ints) -> None:
        fitted = self.embedding_(self.attributes_)
        moving = ~self.seen_[self.owners_]
        novel = (codes == UNLABELLED) | ~self.seen_[codes]
        prototypes, gamma, self.duality_gap_ = fitted.copy(), self.fitted_gamma_, 0.0
        if moving.any() and novel.any():
            prototypes[moving] = self._move(fitted[moving], X[novel], codes[novel], moving)
            gamma = self.adapted_gamma_
        self.prototypes_, self.gamma_ = prototypes, gamma
        distances = _class_distances(X, fitted, self.owners_)
        before = -calibrate(distances, self.seen_, self.fitted_gamma_, kind=self.calibration)
        reference = self.held_out_distance_
        self.check_ = check_adaptation(
            softmax(before / self.temperature_, axis=1),
            softmax(self._scores(X) / self.temperature_, axis=1),
            self.classes_,
            distances.min(axis=1).mean() / reference if reference > 0 else np.nan,
        )

    def _move(
        self, descriptors: Floats, images: Floats, codes: Ints, moving: NDArray[np.bool_]
    ) -> Floats:
        owners = self.owners_[moving]
        found = solve_correspondence(
            descriptors / self.feature_scale_,
            images / np.float64(self.feature_scale_),
            groups=owners,
            group_weight=self.group_weight,
            n_steps=self.n_steps_,
        )
        self.duality_gap_ = found.gap
        allowed = (codes == UNLABELLED) | (codes == owners[:, None])
        return move_descriptors(descriptors, images, np.where(allowed, found.matrix, 0))

    def _forget_adaptation(self) -> None:
        self.prototypes_, self.gamma_ = self.embedding_(self.attributes_), self.fitted_gamma_

    def _insert(self, descriptors: Floats, order: Ints) -> None:
        self.prototypes_ = np.concatenate([self.prototypes_, self.embedding_(descriptors)])[order]

    def _scores(self, X: Floats) -> Floats:
        distances = _class_distances(X, self.prototypes_, self.owners_)
        return -calibrate(distances, self.seen_, self.gamma_, kind=self.calibration)


def _class_distances(X: Floats, prototypes: Floats, owners: Ints) -> Floats:
    """Return the distance to each class's nearest prototype; `owners` is sorted."""
    starts = np.unique(owners, return_index=True)[1]
    return np.sqrt(np.minimum.reduceat(squared_distances(X, prototypes), starts, axis=1))
