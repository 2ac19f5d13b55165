"""The recommended zero-shot model."""

from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, check_number
from nearclass.prototypes._adaptation import Prototypes
from nearclass.prototypes._base import PrototypeModel
from nearclass.prototypes._shares import Shares
from nearclass.prototypes._statistics import class_means, root_mean_square
from nearclass.prototypes._whitening import Recipe, candidate_recipes, choose_recipe, fit_whitening
from nearclass.zeroshot._base import AttributeClassifier
from nearclass.zeroshot._holdout import holdouts
from nearclass.zeroshot._regression import candidate_regressions
from nearclass.zeroshot._rehearsal import Settings, Stage, choose_regression, choose_step, measure

_PREFERRED = Recipe(standardize=False, shrinkage=1.0, normalize=True)
_UNREHEARSED_STEP = 0.5


class ZeroShotClassifier(AttributeClassifier, PrototypeModel):
    """Whitened prototypes: class means for the seen, regressed from attributes for the unseen.

    `adapt` takes a batch that mixes both, in any proportions. Whatever is "auto" is chosen in
    `fit`, by a rehearsal in which some seen classes play the unseen.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        shrinkage, normalize: The whitening, as in `PrototypeClassifier`.
        ridge: The penalty of the regression from attributes.
        handicap: Taken off the seen classes' scores; more favours the unseen.
        step: The largest part of the way to its unlabelled rows that a prototype may go.
        random_state: Seeds the choice of held-out classes and rows.

    Attributes:
        settings_, step_: What the rehearsal chose.
        rehearsed_gain_: The accuracy that adapting gained in it, or None if it was not tried.
        adaptation_: How far the last `adapt` moved each class, and why.
        check_: What it did to its batch's predictions.
    """

    def __init__(
        self,
        class_attributes: Any,
        *,
        shrinkage: float | str = "auto",
        normalize: bool | str = "auto",
        ridge: float | str = "auto",
        handicap: float | str = "auto",
        step: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.class_attributes = class_attributes
        self.shrinkage = shrinkage
        self.normalize = normalize
        self.ridge = ridge
        self.handicap = handicap
        self.step = step
        self.random_state = random_state

    def _fit_seen(self, X: Floats, codes: Ints) -> None:
        regressions = candidate_regressions(_unless_auto(self.ridge, "ridge", 1e-9))
        handicap = _unless_auto(self.handicap, "handicap", -np.inf)
        step = _unless_auto(self.step, "step", 0.0, 1.0)
        rng = np.random.default_rng(self.random_state)
        recipes = candidate_recipes(X.shape[1], _PREFERRED, self.shrinkage, self.normalize)
        recipe = choose_recipe(X, codes, recipes, rng)
        self.whitening_ = fit_whitening(X, codes, recipe)
        rows = self.whitening_.compact(X)
        means = class_means(rows, codes, len(self.classes_))

        self.step_ = _UNREHEARSED_STEP if step is None else step
        self.rehearsed_gain_: float | None = None
        if self._can_validate():
            stages = [Stage.of(X, self.attributes_, s, recipe) for s in holdouts(codes, rng)]
            self.settings_, self.temperature_, self.spread_, self.held_out_distance_ = measure(
                stages, choose_regression(stages, regressions), handicap
            )
            if step is None:
                self.step_, self.rehearsed_gain_ = choose_step(
                    stages, self.settings_, self.temperature_, rng
                )
        else:
            self.settings_ = Settings(regressions[0], handicap or 0.0)
            self.held_out_distance_ = root_mean_square(rows - means[codes])
            self.spread_ = self.held_out_distance_**2
            self.temperature_ = self.spread_ / np.sqrt(X.shape[1])

        counts = np.bincount(codes, minlength=len(means))
        self.fitted_prototypes_ = self.settings_.place(means, counts, self.attributes_)
        self._forget_adaptation()

    def _shares(self, logits: Floats) -> Shares:
        return self.settings_.confusion.estimate_shares(logits, self.seen_)

    def _reason(self, shares: Shares) -> str:
        reason = (
            f"{super()._reason(shares)} Unseen classes make up about "
            f"{shares.of_class[~self.seen_].sum():.0%} of it."
        )
        if self.rehearsed_gain_ is None:
            return f"{reason} The step of {self.step_:g} was not rehearsed."
        return (
            f"{reason} A step of {self.step_:g} did best on held-out seen classes, changing "
            f"their accuracy by {100 * self.rehearsed_gain_:+.1f} points."
        )

    def _insert(self, descriptors: Floats, order: Ints) -> None:
        blends = self.settings_.regression.blends(self.attributes_[self.seen_], descriptors)
        points = blends @ self.fitted_prototypes_.points[self.seen_]
        inertia = np.full(len(points), self.settings_.unseen_inertia)

        def extended(old: Prototypes) -> Prototypes:
            return Prototypes(
                np.concatenate([old.points, points])[order],
                np.concatenate([old.offsets, np.zeros(len(points))])[order],
                np.concatenate([old.inertia, inertia])[order],
            )

        self.fitted_prototypes_ = extended(self.fitted_prototypes_)
        self.prototypes_ = extended(self.prototypes_)


def _unless_auto(value: Any, name: str, low: float, high: float = np.inf) -> float | None:
    return None if value == "auto" else check_number(value, f"{name}, unless 'auto',", low, high)
