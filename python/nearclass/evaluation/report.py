"""What the report page shows of a scorecard."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.extras import require
from nearclass.evaluation.pages import data_url, render, thumbnail_urls
from nearclass.evaluation.scorecard import HEADLINES, Scorecard
from nearclass.features.scale import Scale

_MAX_GRID_CLASSES = 31  # more than this, and the confusion matrix is a picture
_MAX_CONFUSIONS = 10
_MAX_MISTAKES = 25
_RIGHT, _WRONG = (0, 114, 178), (213, 94, 0)


def report_page(
    card: Scorecard, title: str, images: Sequence[Path] | None, scale: Scale | None
) -> str:
    """Return the page. `images` are the files of the card's items, if they are images."""
    wrong = card.worst_mistakes()
    shown = wrong[:_MAX_MISTAKES]
    urls = thumbnail_urls([images[n] for n in shown], scale) if images else [None] * len(shown)
    mistakes = [
        {
            "item": card.items[position],
            "truth": card.names[card.codes[position]],
            "prediction": card.names[card.guesses.codes[position]],
            "confidence": card.guesses.confidences[position],
            "thumbnail": url,
        }
        for position, url in zip(shown, urls, strict=True)
    ]
    return render(
        "report.html",
        title=title,
        model=type(card.classifier).__name__,
        card=card,
        scores=card.scores(),
        headlines=HEADLINES,
        counts=dict(zip(card.names, np.bincount(card.codes), strict=False)),
        unseen=set() if card.seen is None else set(np.array(card.names)[~card.seen]),
        confusion=_Mistake(card),
        mistakes=mistakes,
        n_mistakes=len(wrong),
    )


class _Mistake:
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

    def commonest(self) -> Iterator[tuple[str, str, int]]:
        wrong = self._counts - np.diag(self._counts.diagonal())
        order = np.argsort(-wrong, axis=None, kind="stable")
        shown = order[: min(_MAX_CONFUSIONS, np.count_nonzero(wrong))]
        for true, predicted in zip(*np.unravel_index(shown, wrong.shape), strict=True):
            yield self.names[true], self.names[predicted], wrong[true, predicted]
