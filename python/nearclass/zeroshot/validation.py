"""Choosing `ZeroShotClassifier`'s settings by class-wise cross-validation."""

import warnings
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace

import numpy as np

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.statistics import class_means, ranks_in_class
from nearclass.prototypes.points import SOURCE_ROW_WEIGHT, Prototypes
from nearclass.trust.calibration import fit_temperature
from nearclass.zeroshot.holdout import Holdout
from nearclass.zeroshot.links import Pooling, Regression, SeenClasses
from nearclass.zeroshot.priors import Confusion, move_prototypes, novelty
from nearclass.zeroshot.relational.calibration import Tradeoff, choose_gamma

_STEPS = (1.0, 0.5, 0.25, 0.0)
_TOLERATED_LOSS = 0.005
_SMALL_BATCH = 64
_SMALL_BATCHES = 6
_CLEAR_LEAD = 0.05  # in merit

_UNINFORMATIVE = 1e-6  # an inverse temperature that only keeps the best guess
_LEAST_GAIN = 0.03  # in accuracy over chance


@dataclass(frozen=True)
class ZeroShotSettings:
    """What cross-validation decides, and the defaults where there can be none.

    Attributes:
        link: How the unseen classes are predicted from their attributes.
        handicap: Their head start in score.
        pseudo_count: That of a predicted prototype: the less accurate, the lower.
        confusion: How far estimates of a batch's contents can be trusted.
        inverse_temperature: From 0 to 1: the factor on the unseen classes' differences in score.
    """

    link: Regression | Pooling
    handicap: float = 0.0
    pseudo_count: float = 15.0
    confusion: Confusion = Confusion()  # noqa: RUF009 (frozen)
    inverse_temperature: float = 1.0

    @property
    def pooling(self) -> Pooling | None:
        return self.link if isinstance(self.link, Pooling) else None

    @property
    def fixed(self) -> str | None:
        """Say why unlabelled rows may not move the unseen classes, if they may not."""
        is_guess = self.inverse_temperature <= _UNINFORMATIVE  # which they would lead astray
        return self.link.fixed or ("are placed no better than chance" if is_guess else None)

    def unseen(self, known: Prototypes, means: Floats, seen: Floats, others: Floats) -> Prototypes:
        """Place classes by their attributes, given the `known` ones and their `seen` attributes."""
        placed, ones = self.link.predict(known, means, seen, others), np.ones(len(others))
        return replace(placed, offsets=self.handicap * ones, pseudo_counts=self.pseudo_count * ones)

    def place(self, classes: SeenClasses, attributes: Floats, seen: Mask) -> Prototypes:
        """Place every class: the seen by their rows, the unseen by their attributes."""
        unseen = self.unseen(classes.prototypes, classes.means, attributes[seen], attributes[~seen])
        return classes.prototypes.followed_by(unseen)[np.argsort(~seen, kind="stable").argsort()]

    def tempered(self, scores: Floats, is_guess: Mask) -> Floats:
        """Draw the guessed classes' scores towards their best, which changes no prediction."""
        if self.inverse_temperature == 1 or not is_guess.any():
            return scores
        best = scores[:, is_guess].max(axis=1, keepdims=True)
        return np.where(is_guess, best + self.inverse_temperature * (scores - best), scores)


@dataclass(frozen=True)
class Fold:
    """A model's ingredients, made without some held-out `rows`, and those rows' `codes`."""

    classes: SeenClasses
    attributes: Floats
    seen: Mask
    rows: Floats
    codes: Ints

    @classmethod
    def of(cls, classes: SeenClasses, X: Floats, attributes: Floats, split: Holdout) -> "Fold":
        rows = classes.whitening.compact(X[split.test])
        return cls(classes, attributes[split.classes], split.seen, rows, split.test_codes)

    def prototypes(self, settings: ZeroShotSettings) -> Prototypes:
        return settings.place(self.classes, self.attributes, self.seen)

    def merit(self, settings: ZeroShotSettings) -> float:
        """Add the seen classes' accuracy to the curve's area, which a few classes leave noisy."""
        curve = Tradeoff.of(-self.prototypes(settings).scores(self.rows), self.codes, self.seen)
        return curve.area() + float(curve.seen[0])

    def among_unseen(self, scores: Floats) -> tuple[Floats, Ints]:
        """Return the scores and codes of the problem in which only the unseen classes exist."""
        novel = ~self.seen[self.codes]
        return scores[novel][:, ~self.seen], (~self.seen).cumsum()[self.codes[novel]] - 1


def choose_regression(folds: list[Fold], candidates: list[Regression]) -> Regression:
    """Return the candidate with the largest area under the seen–unseen curve."""
    areas = np.zeros(len(candidates))
    for fold in folds:
        seen, means = fold.seen, fold.classes.means
        # An unseen prototype blends the seen ones, and so do its products with the rows.
        products, gram = fold.rows @ means.T, means @ means.T
        costs = np.empty((len(products), len(seen)))
        shrunk = fold.classes.prototypes.points
        costs[:, seen] = (shrunk**2).sum(axis=1) / 2 - fold.rows @ shrunk.T
        for index, candidate in enumerate(candidates):
            blends = candidate.blends(fold.attributes[seen], fold.attributes[~seen])
            costs[:, ~seen] = (blends @ gram * blends).sum(axis=1) / 2 - products @ blends.T
            areas[index] += Tradeoff.of(costs, fold.codes, seen).area()
    return candidates[int(areas.argmax())]


def choose_link(
    candidates: list[tuple[ZeroShotSettings, list[Fold]]],
) -> tuple[ZeroShotSettings, list[Fold]]:
    """Keep to the first, unless another clearly does better on the same splits."""
    if len(candidates) == 1:
        return candidates[0]
    merits = [np.mean([fold.merit(settings) for fold in folds]) for settings, folds in candidates]
    merits[0] += _CLEAR_LEAD
    return candidates[int(np.argmax(merits))]


def measure(
    folds: list[Fold], link: ZeroShotSettings, handicap: float | None
) -> tuple[ZeroShotSettings, float, float, float]:
    """Return the settings, the temperature, and held-out rows' spread and nearest distance."""
    placed = [(fold, fold.prototypes(link)) for fold in folds]
    plain = [(fold, prototypes.scores(fold.rows)) for fold, prototypes in placed]
    if handicap is None:
        best = [choose_gamma(-s, fold.codes, fold.seen, kind="shifted") for fold, s in plain]
        handicap = float(np.median(best))
    scored = [(fold, scores + handicap * ~fold.seen) for fold, scores in plain]
    temperature = _pooled_temperature([(scores, fold.codes) for fold, scores in scored])
    confusions = [Confusion.measure(s / temperature, fold.codes, fold.seen) for fold, s in scored]
    spread, error = np.maximum(np.mean([_errors(*pair) for pair in placed], axis=0), 1e-12)
    trials = [fold.among_unseen(scores) for fold, scores in scored]
    settings = replace(
        link,
        handicap=handicap,
        pseudo_count=float(SOURCE_ROW_WEIGHT * spread / error),
        confusion=Confusion(*np.median(list(map(astuple, confusions)), axis=0).tolist()),
        inverse_temperature=_inverse_temperature(trials, temperature),
    )
    distance = np.mean([prototypes.nearest_distance(fold.rows) for fold, prototypes in placed])
    return settings, temperature, float(spread), max(float(distance), 1e-6)


def choose_step(
    folds: list[Fold], settings: ZeroShotSettings, temperature: float, rng: np.random.Generator
) -> tuple[float, float | None]:
    """Return the step that gains most without harming any kind of batch, and its mean gain."""
    if settings.fixed:
        return 0.0, None
    gains: dict[str, list[Floats]] = {}
    for fold in folds:
        start = fold.prototypes(settings)
        for kind, batch in _batches(fold, rng):
            rows, codes = fold.rows[batch], fold.codes[batch]
            before = start.scores(rows)
            priors = settings.confusion.class_priors(before / temperature, fold.seen)
            moved = (move_prototypes(start, rows, priors, temperature, step) for step in _STEPS)
            scores = np.array([before, *(prototypes.scores(rows) for prototypes in moved)])
            allowed = np.ones_like(fold.seen) if kind == "mixed" else ~fold.seen
            accuracies = (np.where(allowed, scores, -np.inf).argmax(axis=2) == codes).mean(axis=1)
            gains.setdefault(kind, []).append(accuracies[1:] - accuracies[0])
    by_kind = np.array([np.mean(values, axis=0) for values in gains.values()])
    mean, worst = by_kind.mean(axis=0), by_kind.min(axis=0)
    harmless = worst >= min(-_TOLERATED_LOSS, worst.max())
    best = int(np.where(harmless, mean, -np.inf).argmax())
    return _STEPS[best], float(mean[best])


def with_true_rivals(
    folds: list[Fold], settings: ZeroShotSettings, temperature: float
) -> ZeroShotSettings:
    """Measure again how unseen the seen rows look, now against the classes that really are.

    This part of the confusion needs no pretence, and it decides whether a batch seems to hold
    unseen classes at all.
    """
    if not folds or folds[0].seen.all():
        return settings
    logits = np.concatenate([f.prototypes(settings).scores(f.rows) for f in folds]) / temperature
    on_seen = float(novelty(logits, folds[0].seen).mean())
    return replace(settings, confusion=replace(settings.confusion, on_seen=on_seen))


def _batches(fold: Fold, rng: np.random.Generator) -> Iterator[tuple[str, Ints]]:
    """Yield a full mixed batch, and the kinds on which adapting goes wrong most easily."""
    yield "mixed", np.arange(len(fold.codes))
    novel = np.flatnonzero(~fold.seen[fold.codes])
    codes = np.unique(fold.codes[novel], return_inverse=True)[1]
    sizes = np.bincount(codes)
    kept = sizes * rng.permutation(np.geomspace(1, 0.02, len(sizes)))
    yield "long tail", novel[ranks_in_class(codes, rng) < kept[codes]]
    for _ in range(_SMALL_BATCHES):
        yield "small", rng.permutation(novel)[:_SMALL_BATCH]


def _errors(fold: Fold, prototypes: Prototypes) -> tuple[float, float]:
    """Return the held-out rows' spread, and the squared error of the predicted prototypes."""
    counts = np.bincount(fold.codes, minlength=len(fold.seen))
    means = class_means(fold.rows, fold.codes, len(counts))
    centres = np.where(fold.seen[:, None], prototypes.points, means)
    spread = ((fold.rows - centres[fold.codes]) ** 2).sum(axis=1).mean()
    errors = ((means - prototypes.points) ** 2).sum(axis=1)
    return float(spread), float(errors[~fold.seen & (counts > 0)].mean())


def _inverse_temperature(trials: list[tuple[Floats, Ints]], temperature: float) -> float:
    """Return the factor that calibrates scores among the unseen, and warn if they tell nothing.

    Each trial has the scores of some held-out classes for their own rows, and those rows' codes.
    """
    chance = 1 / trials[0][0].shape[1]
    gains, variances = np.transpose([gain_over_chance(*trial) for trial in trials])
    if gains.mean() - np.sqrt(variances.sum()) / len(trials) < _LEAST_GAIN:
        warnings.warn(
            "the attributes do not tell held-out seen classes apart clearly better than chance "
            f"({chance + gains.mean():.0%} against {chance:.0%}), so the unseen classes will "
            "get equal probabilities: check that each class has its own attributes, or label more "
            "classes",
            stacklevel=2,
        )
        return _UNINFORMATIVE
    return min(temperature / _pooled_temperature(trials), 1.0)


def _pooled_temperature(trials: list[tuple[Floats, Ints]]) -> float:
    return fit_temperature(*map(np.concatenate, zip(*trials, strict=True)))


def gain_over_chance(scores: Floats, codes: Ints) -> tuple[float, float]:
    """Return the per-class accuracy less chance, and its variance under shuffled attributes.

    A class's rows are right or wrong together, so the evidence is counted in classes. The variance
    is that of the confusion matrix's trace over all permutations (Hoeffding 1951).
    """
    n_classes = scores.shape[1]
    confusion = np.zeros((n_classes, n_classes))
    np.add.at(confusion, (codes, scores.argmax(axis=1)), 1 / np.bincount(codes)[codes])
    centred = confusion - confusion.mean(axis=0)
    return np.trace(centred) / n_classes, (centred**2).sum() / (n_classes - 1) / n_classes**2
