"""The recommended zero-shot model."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, Labels, Mask, check_number, some_of
from nearclass.core.estimator import Records, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import root_mean_square
from nearclass.engine.batch import Items
from nearclass.engine.graph import Graph
from nearclass.engine.labelled import Labelled
from nearclass.engine.open_set import OpenSet, margins
from nearclass.engine.rows import Adaptation, Move, RowLearner
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.source import PrototypeFit
from nearclass.prototypes.whitening import (
    WhiteningParameters,
    candidate_whitenings,
    cautious_shrinkage,
    choose_whitening,
)
from nearclass.trust.check import AdaptationReport, describe_priors
from nearclass.trust.strays import set_aside, source_strays
from nearclass.zeroshot.base import AttributeClassifier, AttributeFit, ClassTable
from nearclass.zeroshot.holdout import Holdout, can_validate, holdouts, row_holdouts
from nearclass.zeroshot.links import (
    MAX_WIDTH,
    POOLINGS,
    Gaussians,
    Pooling,
    Regression,
    candidate_regressions,
)
from nearclass.zeroshot.priors import ClassPriors, learn_from_labels, move_prototypes
from nearclass.zeroshot.validation import (
    Fold,
    ZeroShotSettings,
    choose_link,
    choose_regression,
    choose_step,
    measure,
    with_true_rivals,
)

_UNVALIDATED_STEP = 0.5


@dataclass(frozen=True, eq=False)
class ZeroShotFit(PrototypeFit, AttributeFit):
    prototypes: Prototypes | Gaussians
    seen_means: Floats  # whitened; an unseen prototype is a blend of these
    settings: ZeroShotSettings
    validated_gain: float | None  # in accuracy, by adapting


@dataclass(frozen=True, eq=False)
class MovedClasses(Adaptation):
    head: Prototypes | Gaussians


@declare("zero-shot", fitted=ZeroShotFit, adapted=MovedClasses, method="zero-shot")
@dataclass(eq=False, repr=False)
class ZeroShotClassifier(RowLearner, AttributeClassifier[ZeroShotFit, MovedClasses]):
    """Whitened prototypes: class means for the seen, regressed from attributes for the unseen.

    `adapt` takes a batch that mixes both, in any proportions. Whatever is "auto" is chosen in
    `fit`, by cross-validation in which some seen classes play the unseen. It also tries a Gaussian
    for each class, given at most 128 features and attributes and none of the four parameters
    before `step`. It warns if nothing beats chance.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        shrinkage, normalize: The whitening, as in `PrototypeClassifier`.
        ridge: The penalty of the regression from attributes.
        handicap: The unseen classes' head start in score. It fades as `adapt` moves them.
        step: The largest part of the way to its unlabelled rows that a prototype may go.
        random_state: Seeds the choice of held-out classes and rows.

    Attributes:
        settings_: What cross-validation chose. Its `pooling` is None unless classes are Gaussians.
        step_: The step in use.
        prototypes_: Its `points` are the classes as they now lie in whitened space.
    """

    class_attributes: Any
    _: KW_ONLY
    shrinkage: float | str = "auto"
    normalize: bool | str = "auto"
    ridge: float | str = "auto"
    handicap: float | str = "auto"
    step: float | str = "auto"
    random_state: Any = 0

    settings_ = from_fit("settings")
    step_ = from_fit("step")

    @property
    def prototypes_(self) -> Prototypes:
        classes = self._adapted.head if self._adapted else self._fitted.prototypes
        if self._taught and self._batch is None:  # without a graph, labels go farther this way
            labelled = self._taught.labelled
            return learn_from_labels(classes, self._embed(labelled.rows), labelled.codes)
        return classes

    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> ZeroShotFit:
        regressions = candidate_regressions(_unless_auto(self.ridge, "ridge", 1e-9))
        handicap = _unless_auto(self.handicap, "handicap", -np.inf)
        step = _unless_auto(self.step, "step", 0.0, 1.0)
        rng = np.random.default_rng(self.random_state)
        is_stray, bounds = source_strays(X, codes)
        X, codes = set_aside(is_stray, X, codes)
        preferred = WhiteningParameters(False, cautious_shrinkage(X.shape, 1.0), normalize=True)
        candidates = candidate_whitenings(X.shape, preferred, self.shrinkage, self.normalize)
        parameters, gain = choose_whitening(X, codes, candidates, rng), None

        def folds_of(splits: list[Holdout], link: Regression | Pooling) -> list[Fold]:
            fits = ((link.fit(X[s.train], codes[s.train], parameters), s) for s in splits)
            return [Fold.of(classes, X, table.attributes, split) for classes, split in fits]

        if can_validate(layout.classes[table.seen]):
            folds = folds_of(splits := holdouts(codes, rng), regressions[0])
            links = [(ZeroShotSettings(choose_regression(folds, regressions)), folds)]
            if self._may_be_gaussian(X, table):
                folds = folds_of(splits, POOLINGS[0])
                links += [(ZeroShotSettings(pooling), folds) for pooling in POOLINGS]
            settings, folds = choose_link(links)
            settings, temperature, spread, distance = measure(folds, settings, handicap)
            if step is None:
                step, gain = choose_step(folds, settings, temperature, rng)
            classes = settings.link.fit(X, codes, parameters)
        else:
            settings = ZeroShotSettings(regressions[0], handicap or 0.0)
            classes = settings.link.fit(X, codes, parameters)
            spread = classes.spread or root_mean_square(classes.means) ** 2
            temperature, distance = spread / X.shape[1] ** 0.5, float("nan")
        folds = folds_of(row_holdouts(codes, table.seen, rng), settings.link)
        settings = with_true_rivals(folds, settings, temperature)
        return ZeroShotFit(
            layout=layout,
            table=table,
            whitening=classes.whitening,
            prototypes=settings.place(classes, table.attributes, table.seen),
            temperature=temperature,
            spread=spread,
            held_out_distance=distance,
            step=_UNVALIDATED_STEP if step is None else step,
            bounds=bounds,
            seen_means=classes.means,
            settings=settings,
            validated_gain=gain,
        )

    def _may_be_gaussian(self, X: Floats, table: ClassTable) -> bool:
        """Whoever sets a parameter of the prototypes has asked for them."""
        theirs = self.shrinkage, self.normalize, self.ridge, self.handicap
        is_narrow = max(X.shape[1], table.attributes.shape[1]) <= MAX_WIDTH
        return is_narrow and all(value == "auto" for value in theirs)

    def _embed(self, X: Floats) -> Floats:
        return self._fitted.whitening(X)

    def _fitted_scores(self, X: Floats) -> Floats:
        classes = self._fitted.prototypes if self._adapted else self.prototypes_
        return self._softened(classes, self._embed(X), False)

    def _adapted_scores(self, X: Floats) -> Floats:
        report = self._report
        is_absent = np.isin(self.classes_, report.classes[report.shares == 0])
        scores = self._softened(self.prototypes_, self._embed(X), is_absent)
        return scores / self._fitted.temperature

    def _softened(self, classes: Prototypes, rows: Floats, is_absent: Mask | bool) -> Floats:
        """Temper only the guesses: not a class that labels have moved, or that was ruled out."""
        is_guess = ~(self.seen_ | (classes.pseudo_counts > self.settings_.pseudo_count) | is_absent)
        return self.settings_.tempered(classes.scores(rows), is_guess)

    def _move(
        self, X: Floats, items: Items | None, priors: Floats | None, rng: np.random.Generator
    ) -> Move:
        start, temperature, rows = self.prototypes_, self._fitted.temperature, self._embed(X)
        if priors is None:
            logits = start.scores(rows) / temperature
            held = self.settings_.confusion.class_priors(logits, self.seen_)
        else:
            held = ClassPriors.given(priors)
        stays_put = bool(self.settings_.fixed) and not (self.step_ or held.known)
        moved = start if stays_put else move_prototypes(start, rows, held, temperature, self.step_)
        before = softmax(self._fitted_scores(X) / temperature, axis=1)
        scores = self._softened(moved, rows, held.of_class == 0)
        after = softmax(scores / temperature, axis=1)
        moves = np.linalg.norm(moved.points - start.points, axis=1) / np.sqrt(self._fitted.spread)
        reason = self._reason(held, stays_put)
        report = AdaptationReport(self.classes_, held.of_class, moves, self.step_, reason)
        open_set = OpenSet.of(moved.distances(rows), items.graph) if items else None
        # Moving the classes sharpens the scores about twice as much as it improves them.
        return Move(moved, after, report, opinions=(before, after), open_set=open_set)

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
        return self.prototypes_.distances(self._embed(X))

    def _typical_margins(self) -> Floats:
        """Those of a row at the usual distance from its prototype."""
        return margins(self.prototypes_.usual_distances(self._fitted.spread))

    def _domain_gap(self, X: Floats) -> float:
        distance = self._fitted.prototypes.nearest_distance(self._embed(X))
        return distance / self._fitted.held_out_distance

    def _reason(self, priors: ClassPriors, stays_put: bool) -> str:
        why, gain = self.settings_.fixed, self._fitted.validated_gain
        if stays_put:
            return f"The model stayed put: its unseen classes {why}, which only labels may move."
        reason = (
            f"{describe_priors(priors.of_class, priors.known)} Unseen classes make up about "
            f"{priors.of_class[~self.seen_].sum():.0%} of it."
        )
        if why and not self.step_:
            return reason
        if gain is None:
            return f"{reason} The step of {self.step_:g} was not cross-validated."
        return (
            f"{reason} A step of {self.step_:g} did best on held-out seen classes, changing "
            f"their accuracy by {100 * gain:+.1f} points."
        )

    def _with_classes(self, fitted: ZeroShotFit, descriptors: Floats, order: Ints) -> Records:
        known, seen = fitted.prototypes[self.seen_], self.attributes_[self.seen_]
        new = fitted.settings.unseen(known, fitted.seen_means, seen, descriptors)
        fitted = replace(fitted, prototypes=fitted.prototypes.followed_by(new)[order])
        if adapted := self._adapted:
            adapted = replace(adapted, head=adapted.head.followed_by(new)[order])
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
