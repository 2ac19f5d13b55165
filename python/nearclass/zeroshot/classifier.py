"""The recommended zero-shot model."""

from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, check_number
from nearclass.prototypes.adaptation import Prototypes
from nearclass.prototypes.base import PrototypeModel
from nearclass.prototypes.shares import Shares
from nearclass.prototypes.statistics import root_mean_square
from nearclass.prototypes.whitening import Recipe, candidate_recipes, choose_recipe, fit_whitening
from nearclass.trust import matching_temperature
from nearclass.zeroshot.base import AttributeClassifier
from nearclass.zeroshot.holdout import Holdout, holdouts, row_holdouts
from nearclass.zeroshot.regression import candidate_regressions
from nearclass.zeroshot.rehearsal import (
    SeenClasses,
    Settings,
    Stage,
    choose_regression,
    choose_step,
    measure,
    with_true_rivals,
)

_PREFERRED = Recipe(standardize=False, shrinkage=1.0, normalize=True)
_UNREHEARSED_STEP = 0.5
_NEGLIGIBLE_CONFIDENCE = 0.005


class ZeroShotClassifier(AttributeClassifier, PrototypeModel):
    """Whitened prototypes: class means for the seen, regressed from attributes for the unseen.

    `adapt` takes a batch that mixes both, in any proportions. Whatever is "auto" is chosen in
    `fit`, by a rehearsal in which some seen classes play the unseen.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        shrinkage, normalize: The whitening, as in `PrototypeClassifier`.
        ridge: The penalty of the regression from attributes.
        handicap: The unseen classes' head start in score. It fades as `adapt` moves them.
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
        recipes = candidate_recipes(X.shape, _PREFERRED, self.shrinkage, self.normalize)
        recipe = choose_recipe(X, codes, recipes, rng)
        self.whitening_ = fit_whitening(X, codes, recipe)
        classes = SeenClasses.of(self.whitening_.compact(X), codes, len(self.classes_))
        self.seen_means_ = classes.means[self.seen_]

        def staged(splits: list[Holdout]) -> list[Stage]:
            return [Stage.of(X, self.attributes_, split, recipe) for split in splits]

        self.step_ = _UNREHEARSED_STEP if step is None else step
        self.rehearsed_gain_: float | None = None
        if self._can_validate():
            stages = staged(holdouts(codes, rng))
            settings, temperature, self.spread_, self.held_out_distance_ = measure(
                stages, choose_regression(stages, regressions), handicap
            )
            if step is None:
                self.step_, self.rehearsed_gain_ = choose_step(stages, settings, temperature, rng)
        else:
            settings = Settings(regressions[0], handicap or 0.0)
            self.spread_ = classes.spread or root_mean_square(self.seen_means_) ** 2
            temperature = self.spread_ / X.shape[1] ** 0.5
            self.held_out_distance_ = float("nan")
        stages = staged(row_holdouts(codes, self.seen_, rng))
        self.settings_ = with_true_rivals(stages, settings, temperature)
        self.fitted_prototypes_ = classes.prototypes(self.attributes_, self.settings_)
        self.fitted_temperature_ = temperature
        self._forget_adaptation()

    def _shares(self, logits: Floats) -> Shares:
        return self.settings_.confusion.estimate_shares(logits, self.seen_)

    def _adapted_temperature(self, before: Floats, scores: Floats) -> float:
        """Credit adapting with half of the confidence that it adds.

        On held-out seen classes, that is about how much accuracy it adds.
        """
        after = softmax(scores / self.fitted_temperature_, axis=1)
        old, new = before.max(axis=1).mean(), after.max(axis=1).mean()
        if new - old < _NEGLIGIBLE_CONFIDENCE:
            return self.fitted_temperature_
        return matching_temperature(scores, (old + new) / 2)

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
        points = blends @ self.seen_means_
        offsets = np.full(len(points), self.settings_.handicap)
        inertia = np.full(len(points), self.settings_.unseen_inertia)

        def extended(old: Prototypes) -> Prototypes:
            return Prototypes(
                np.concatenate([old.points, points])[order],
                np.concatenate([old.offsets, offsets])[order],
                np.concatenate([old.inertia, inertia])[order],
            )

        self.fitted_prototypes_ = extended(self.fitted_prototypes_)
        self.prototypes_ = extended(self.prototypes_)


def _unless_auto(value: Any, name: str, low: float, high: float = np.inf) -> float | None:
    return None if value == "auto" else check_number(value, f"{name}, unless 'auto',", low, high)
