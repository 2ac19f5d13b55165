"""How one model did on one labelled set, as scores and as a page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import hmean

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.core.extras import require
from nearclass.evaluation.pages import data_url, render, thumbnail_urls
from nearclass.features.scale import Scale
from nearclass.trust import AdaptationCheck, Audit

HEADLINES = {
    "accuracy": "Accuracy",
    "mean_class_accuracy": "Mean over classes",
    "seen": "Seen classes",
    "unseen": "Unseen classes",
    "harmonic_mean": "Harmonic mean",
    "mean_confidence": "Mean confidence",
}
_MAX_GRID_CLASSES = 31  # more than this, and the confusion matrix is a picture
_MAX_CONFUSIONS = 10
_MAX_MISTAKES = 25
_RIGHT, _WRONG = (0, 114, 178), (213, 94, 0)


class Guesses(NamedTuple):
    """Each item's likeliest class, as a position in `classes_`, and its probability."""

    codes: Ints
    confidences: Floats

    @classmethod
    def of(cls, probabilities: Floats) -> "Guesses":
        return cls(probabilities.argmax(axis=1), probabilities.max(axis=1))

    @classmethod
    def joined(cls, parts: Iterable["Guesses"]) -> "Guesses":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A model's guesses for labelled items, and those of its unadapted self if it has one.

    Attributes:
        n_taught: How many more items were left out, since the model was given their labels.
        n_in_source: How many of these items the model is known to have been fitted on.
    """

    classifier: Any
    items: list[str]
    labels: list[Any]
    guesses: Guesses
    before_adapting: Guesses | None
    skipped: dict[str, str]
    n_taught: int = 0
    n_in_source: int = 0

    @property
    def check(self) -> AdaptationCheck | None:
        model = self.classifier
        return model.check_ if Can.CHECK in kind_of(model).can and is_adapted(model) else None

    @property
    def seen(self) -> Mask | None:
        """Which classes had images, if some may not have."""
        return self.classifier.seen_ if Can.ZERO_SHOT in kind_of(self.classifier).can else None

    @cached_property
    def names(self) -> list[str]:
        return [str(name) for name in self.classifier.classes_]

    @cached_property
    def codes(self) -> Ints:
        return np.searchsorted(self.classifier.classes_, self.labels)

    def scores(self) -> dict[str, Any]:
        """Return the scores as JSON values, each a share from 0 to 1."""
        before, check = self.before_adapting, self.check
        n_right = int(np.sum(self.guesses.codes == self.codes))
        return {
            "n_items": len(self.items),
            "n_taught": self.n_taught,
            "n_in_source": self.n_in_source,
            **self._scores_of(self.guesses),
            "accuracy_interval": Audit.of(n_right, len(self.items)).interval,
            "before_adapting": None if before is None else self._scores_of(before),
            "adaptation_check": check
            and {k: v if v == v else None for k, v in asdict(check).items()},
            "skipped": self.skipped,
        }

    def changes(self) -> tuple[int, int]:
        """Count the items that adapting put right, and those that it put wrong."""
        before = self.before_adapting or self.guesses
        was_right, is_right = (guesses.codes == self.codes for guesses in (before, self.guesses))
        return int(np.sum(is_right & ~was_right)), int(np.sum(was_right & ~is_right))

    def confusion(self) -> Ints:
        """Count the items of each true class (rows) by their predicted class (columns)."""
        counts = np.zeros((len(self.names),) * 2, dtype=np.int64)
        np.add.at(counts, (self.codes, self.guesses.codes), 1)
        return counts

    def worst_mistakes(self) -> Ints:
        """Return the positions of the wrong predictions, the most confident first."""
        wrong = np.flatnonzero(self.guesses.codes != self.codes)
        return wrong[np.argsort(-self.guesses.confidences[wrong], kind="stable")]

    def _scores_of(self, guesses: Guesses) -> dict[str, Any]:
        right = guesses.codes == self.codes
        present = np.unique(self.codes)
        by_class = np.bincount(self.codes, right)[present] / np.bincount(self.codes)[present]
        scores = {"accuracy": right.mean(), "mean_class_accuracy": by_class.mean()}
        if self.seen is not None:
            is_seen = self.seen[present]
            groups = {"seen": by_class[is_seen], "unseen": by_class[~is_seen]}
            scores |= {name: group.mean() for name, group in groups.items() if len(group)}
            if is_seen.any() and not is_seen.all():
                scores["harmonic_mean"] = hmean([scores["seen"], scores["unseen"]])
        scores["mean_confidence"] = guesses.confidences.mean()
        per_class = {self.names[c]: float(v) for c, v in zip(present, by_class, strict=True)}
        return {name: float(share) for name, share in scores.items()} | {"per_class": per_class}


def report_page(
    card: Scorecard, title: str, images: Sequence[Path] | None, scale: Scale | None
) -> str:
    """Return the page. `images` are the files of the card's items, if they are images."""
    wrong = card.worst_mistakes()
    shown = wrong[:_MAX_MISTAKES]
    urls = thumbnail_urls([images[n] for n in shown], scale) if images else [None] * len(shown)
    return render(
        "report.html",
        title=title,
        model=type(card.classifier).__name__,
        card=card,
        scores=card.scores(),
        headlines=HEADLINES,
        counts=dict(zip(card.names, np.bincount(card.codes), strict=False)),
        unseen=set() if card.seen is None else set(np.array(card.names)[~card.seen]),
        confusion=_ConfusionMatrix(card),
        mistakes=dict(zip(shown, urls, strict=True)),
        n_mistakes=len(wrong),
    )


class _ConfusionMatrix:
    """The confusion matrix of the classes that occur, coloured by each row's shares."""

    def __init__(self, card: Scorecard) -> None:
        counts = card.confusion()
        used = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
        self.names = [card.names[code] for code in used]
        self.fits_a_grid = len(used) <= _MAX_GRID_CLASSES
        self._counts = counts[np.ix_(used, used)]
        self._shares = self._counts / self._counts.sum(axis=1, keepdims=True).clip(1)
        hues = np.where(np.eye(len(used), dtype=bool)[..., None], _RIGHT, _WRONG)
        self._colours = (255 + (hues - 255) * np.sqrt(self._shares)[..., None]).astype(np.uint8)

    def rows(self) -> Iterator[tuple[str, Iterator[tuple[Any, ...]]]]:
        for row, name in enumerate(self.names):
            colours = (bytes(colour).hex() for colour in self._colours[row])
            yield name, zip(self._counts[row], self._shares[row], colours, strict=True)

    def picture_url(self) -> str:
        return data_url(require("PIL.Image", "plot").fromarray(self._colours), "PNG")

    def commonest(self) -> list[tuple[str, str, int]]:
        wrong = [(row, column) for row, column in np.argwhere(self._counts) if row != column]
        shown = sorted(wrong, key=lambda cell: -self._counts[cell])[:_MAX_CONFUSIONS]
        return [(self.names[t], self.names[p], self._counts[t, p]) for t, p in shown]
