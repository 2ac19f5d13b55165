"""The recommended zero-shot model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, Labels, Mask, check_number, some_of
from nearclass.core.estimator import Can, Records, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import root_mean_square
from nearclass.engine.batch import Items
from nearclass.engine.graph import Graph
from nearclass.engine.labelled import Labelled
from nearclass.engine.open_set import OpenSet, margins
from nearclass.engine.report import AdaptationReport, describe_shares
from nearclass.engine.rows import Adaptation, Move, RowLearner
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.source import PrototypeFit
from nearclass.prototypes.whitening import (
    Recipe,
    candidate_recipes,
    cautious_shrinkage,
    choose_recipe,
)
from nearclass.trust.strays import set_aside, source_strays
from nearclass.zeroshot.base import AttributeClassifier, AttributeFit, ClassTable, can_validate
from nearclass.zeroshot.credence import with_credence
from nearclass.zeroshot.gaussians import MAX_WIDTH, Gaussians
from nearclass.zeroshot.holdout import Holdout, holdouts, row_holdouts
from nearclass.zeroshot.links import SeenClasses, Settings
from nearclass.zeroshot.moving import learn_from_labels, move_prototypes
from nearclass.zeroshot.regression import candidate_regressions
from nearclass.zeroshot.rehearsal import (
    Stage,
    choose_link,
    choose_regression,
    choose_step,
    measure,
    with_true_rivals,
)
from nearclass.zeroshot.unseen_shares import Shares

_UNREHEARSED_STEP = 0.5


@dataclass(frozen=True, eq=False)
class ZeroShotFit(PrototypeFit, AttributeFit):
    prototypes: Prototypes | Gaussians
    seen_means: Floats  # whitened; an unseen prototype is a blend of these
    settings: Settings
    rehearsed_gain: float | None


@dataclass(frozen=True, eq=False)
class MovedClasses(Adaptation):
    head: Prototypes | Gaussians


@declare(
    "zero-shot",
    fitted=ZeroShotFit,
    adapted=MovedClasses,
    method="zero-shot",
    can=Can.ZERO_SHOT | Can.CHECK | Can.REPORT | Can.FLAG_UNKNOWN | Can.UPDATE | Can.HOLD_LABELS,
)
class ZeroShotClassifier(RowLearner, AttributeClassifier[ZeroShotFit, MovedClasses]):
    """Whitened prototypes: class means for the seen, regressed from attributes for the unseen.

    `adapt` takes a batch that mixes both, in any proportions. Whatever is "auto" is chosen in
    `fit`, by a rehearsal in which some seen classes play the unseen. It also tries a Gaussian for
    each class, given at most 128 features and attributes and none of the four parameters before
    `step`. It warns if nothing beats chance.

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

    whitening_ = from_fit("whitening")
    fitted_prototypes_ = from_fit("prototypes")
    fitted_temperature_ = from_fit("temperature")
    spread_ = from_fit("spread")
    held_out_distance_ = from_fit("held_out_distance")
    step_ = from_fit("step")
    seen_means_ = from_fit("seen_means")
    settings_ = from_fit("settings")
    rehearsed_gain_ = from_fit("rehearsed_gain")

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

    @property
    def prototypes_(self) -> Prototypes:
        classes = self._adapted.head if self._adapted else self._fitted.prototypes
        if self._taught and self._batch is None:  # without a graph, labels go farther this way
            labelled = self._taught.labelled
            return learn_from_labels(classes, self.whitening_(labelled.rows), labelled.codes)
        return classes

    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> ZeroShotFit:
        regressions = candidate_regressions(_unless_auto(self.ridge, "ridge", 1e-9))
        handicap = _unless_auto(self.handicap, "handicap", -np.inf)
        step = _unless_auto(self.step, "step", 0.0, 1.0)
        rng = np.random.default_rng(self.random_state)
        is_stray, extent = source_strays(X, codes)
        X, codes = set_aside(is_stray, X, codes)
        preferred = Recipe(False, cautious_shrinkage(X.shape, 1.0), normalize=True)
        recipes = candidate_recipes(X.shape, preferred, self.shrinkage, self.normalize)
        recipe, gain = choose_recipe(X, codes, recipes, rng), None

        def staged(splits: list[Holdout], recipe: Recipe | None) -> list[Stage]:
            return [Stage.of(X, table.attributes, split, recipe) for split in splits]

        if can_validate(layout.classes[table.seen]):
            splits = holdouts(codes, rng)
            stages = staged(splits, recipe)
            rivals = staged(splits, None) if self._may_be_gaussian(X, table) else []
            stages, link = choose_link(stages, rivals, choose_regression(stages, regressions))
            settings, temperature, spread, distance = measure(stages, link, handicap)
            if step is None and not settings.may_move:
                step = 0.0
            elif step is None:
                step, gain = choose_step(stages, settings, temperature, rng)
            chosen = None if settings.pooling else recipe
            classes = SeenClasses.of(X, codes, layout.n_classes, chosen)
        else:
            settings, chosen = Settings(regressions[0], handicap or 0.0), recipe
            classes = SeenClasses.of(X, codes, layout.n_classes, chosen)
            spread = classes.spread or root_mean_square(classes.means[table.seen]) ** 2
            temperature, distance = spread / X.shape[1] ** 0.5, float("nan")
        stages = staged(row_holdouts(codes, table.seen, rng), chosen)
        settings = with_true_rivals(stages, settings, temperature)
        return ZeroShotFit(
            layout=layout,
            table=table,
            whitening=classes.whitening,
            prototypes=classes.prototypes(table.attributes, settings),
            temperature=temperature,
            spread=spread,
            held_out_distance=distance,
            step=_UNREHEARSED_STEP if step is None else step,
            extent=extent,
            seen_means=classes.means[table.seen],
            settings=settings,
            rehearsed_gain=gain,
        )

    def _may_be_gaussian(self, X: Floats, table: ClassTable) -> bool:
        """Whoever sets a parameter of the prototypes has asked for them."""
        theirs = self.shrinkage, self.normalize, self.ridge, self.handicap
        is_narrow = max(X.shape[1], table.attributes.shape[1]) <= MAX_WIDTH
        return is_narrow and all(value == "auto" for value in theirs)

    def _embed(self, X: Floats) -> Floats:
        return self.whitening_(X)

    def _fitted_scores(self, X: Floats) -> Floats:
        classes = self.fitted_prototypes_ if self._adapted else self.prototypes_
        return self._softened(classes, self.whitening_(X), False)

    def _adapted_scores(self, X: Floats) -> Floats:
        report = self._report
        is_absent = np.isin(self.classes_, report.classes[report.shares == 0])
        scores = self._softened(self.prototypes_, self.whitening_(X), is_absent)
        return scores / self.fitted_temperature_

    def _softened(self, classes: Prototypes, rows: Floats, is_absent: Mask | bool) -> Floats:
        """Doubt only the guesses: not a class that labels have moved, or that was ruled out."""
        is_guess = ~(self.seen_ | (classes.inertia > self.settings_.unseen_inertia) | is_absent)
        return with_credence(classes.scores(rows), is_guess, self.settings_.credence)

    def _move(
        self, X: Floats, items: Items | None, shares: Floats | None, rng: np.random.Generator
    ) -> Move:
        start, temperature, rows = self.prototypes_, self.fitted_temperature_, self.whitening_(X)
        if shares is None:
            logits = start.scores(rows) / temperature
            held = self.settings_.confusion.estimate_shares(logits, self.seen_)
        else:
            held = Shares.given(shares)
        stays_put = not (self.step_ or self.settings_.may_move or held.known)
        moved = start if stays_put else move_prototypes(start, rows, held, temperature, self.step_)
        before = softmax(self._fitted_scores(X) / temperature, axis=1)
        scores = self._softened(moved, rows, held.of_class == 0)
        after = softmax(scores / temperature, axis=1)
        moves = np.linalg.norm(moved.points - start.points, axis=1) / np.sqrt(self.spread_)
        reason = self._reason(held, stays_put)
        return Move(
            moved,
            after,
            AdaptationReport(self.classes_, held.of_class, moves, self.step_, reason),
            # Moving the classes sharpens the scores about twice as much as it improves them.
            opinions=(before, after),
            open_set=OpenSet.of(moved.distances(rows), items.graph) if items else None,
        )

    def _labelled_with(self, X: Any, y: Labels, with_batch: bool) -> Labelled:
        if missing := sorted(set(y.tolist()) - set(self.classes_.tolist())):
            raise ValueError(
                f"the model has no attributes for {some_of(missing)}: call add_classes first"
            )
        return super()._labelled_with(X, y, with_batch)

    def _after_edit(self, labelled: Labelled, added: dict[Any, Floats | None]) -> Records:
        raise ValueError(
            "a zero-shot model's classes are the rows of its attributes: edit those, and fit again"
        )

    def _in_source(self, labelled: Labelled) -> Mask:
        return np.full(len(labelled), self._batch is None)

    def _class_distances(self, X: Floats) -> Floats:
        return self.prototypes_.distances(self.whitening_(X))

    def _typical_margins(self) -> Floats:
        """Those of a row at the usual distance from its prototype."""
        return margins(self.prototypes_.usual_distances(self.spread_))

    def _domain_gap(self, X: Floats) -> float:
        return (
            self.fitted_prototypes_.nearest_distance(self.whitening_(X)) / self.held_out_distance_
        )

    def _reason(self, shares: Shares, stays_put: bool) -> str:
        if stays_put:
            why = "are Gaussians" if self.settings_.pooling else "are placed no better than chance"
            return f"The model stayed put: its unseen classes {why}, which only labels may move."
        reason = (
            f"{describe_shares(shares.of_class, shares.known)} Unseen classes make up about "
            f"{shares.of_class[~self.seen_].sum():.0%} of it."
        )
        if not (self.step_ or self.settings_.may_move):
            return reason
        if self.rehearsed_gain_ is None:
            return f"{reason} The step of {self.step_:g} was not rehearsed."
        return (
            f"{reason} A step of {self.step_:g} did best on held-out seen classes, changing "
            f"their accuracy by {100 * self.rehearsed_gain_:+.1f} points."
        )

    def _with_classes(self, fitted: ZeroShotFit, descriptors: Floats, order: Ints) -> Records:
        settings, seen = self.settings_, self.attributes_[self.seen_]
        added = {
            "offsets": np.full(len(descriptors), settings.handicap),
            "inertia": np.full(len(descriptors), settings.unseen_inertia),
        }
        if settings.pooling and isinstance(known := self.fitted_prototypes_, Gaussians):
            added["points"], added["covariances"] = settings.pooling.gaussians(
                self.seen_means_, known.covariances[self.seen_], seen, descriptors
            )
        else:
            added["points"] = settings.regression.blends(seen, descriptors) @ self.seen_means_

        def extended(old: Prototypes) -> Prototypes:
            joined = {k: np.concatenate([getattr(old, k), new])[order] for k, new in added.items()}
            return replace(old, **joined)

        fitted, adapted = replace(fitted, prototypes=extended(fitted.prototypes)), self._adapted
        adapted = adapted and replace(adapted, head=extended(adapted.head))
        if adapted and (batch := adapted.batch):  # whose items may be of the new classes
            absence = np.append(batch.absence, np.zeros(len(descriptors)))[order]
            draft, rows = self._holding(fitted, adapted), adapted.rows
            posteriors = softmax(draft._adapted_scores(rows), axis=1)
            adapted = replace(
                adapted,
                batch=replace(batch, posteriors=posteriors, absence=absence),
                open_set=OpenSet.of(draft._class_distances(rows), Graph.of(batch.points)),
            )
        labelled = self._labelled.among(fitted.layout.classes)
        return self._holding(fitted, adapted)._teach(labelled)


def _unless_auto(value: Any, name: str, low: float, high: float = np.inf) -> float | None:
    return None if value == "auto" else check_number(value, f"{name}, unless 'auto',", low, high)
