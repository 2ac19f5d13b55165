"""Scoring a model on a labelled collection."""

from typing import Any, NamedTuple

from nearclass.core.estimator import is_adapted
from nearclass.evaluation.scorecard import Guesses, Scorecard
from nearclass.features import Extraction, Extractor
from nearclass.io.item_names import Data
from nearclass.photos.pieces import map_pieces
from nearclass.trust import unadapted


class Scored(NamedTuple):
    """A scorecard, unless no image was usable; and why each of the others was not."""

    card: Scorecard | None
    problems: dict[int, str]


def scored(
    classifier: Any,
    extractor: Extractor | None,
    data: Data,
    labels: list[Any],
    options: dict[str, Any],
    progress: bool,
) -> Scored:
    """`labels` are spelt as the classes are. `options`, such as `among`, go to `predict_proba`."""
    versions = [classifier, *([unadapted(classifier)] if is_adapted(classifier) else [])]
    pieces = list(map_pieces(_guess, (versions, options), data, classifier, extractor, progress))
    problems = {position: why for _, some in pieces for position, why in some.items()}
    if not (usable := [n for n in range(len(labels)) if n not in problems]):
        return Scored(None, problems)
    now, *before = map(Guesses.joined, zip(*(found for found, _ in pieces if found), strict=True))
    card = Scorecard(
        classifier,
        [data.items[position] for position in usable],
        [labels[position] for position in usable],
        now,
        before[0] if before else None,
        {data.items[position]: why for position, why in problems.items()},
    )
    return Scored(card, problems)


def _guess(
    task: tuple[list[Any], dict[str, Any]], piece: Extraction
) -> tuple[list[Guesses], dict[int, str]]:
    versions, options = task
    if len(piece.usable) == 0:
        return [], piece.problems
    return [
        Guesses.of(v.predict_proba(piece.features, **options)) for v in versions
    ], piece.problems
