"""Going through a collection a piece at a time, so that memory does not grow with its size."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from nearclass._spool import release_pages
from nearclass.core.layout import NamedRows
from nearclass.core.parallel import parallel_map, worker_count
from nearclass.core.statistics import chunks
from nearclass.features import Extraction, Extractor
from nearclass.features.extractor import progress_bar
from nearclass.io import FeatureSet, ImageFolder
from nearclass.io.item_names import Data
from nearclass.io.joins import column_order
from nearclass.photos.data import check_extractor

Shared = TypeVar("Shared")
Result = TypeVar("Result")

_IMAGES_AT_ONCE = 256  # for each worker


def map_pieces(
    function: Callable[[Shared, Extraction], Result],
    shared: Shared,
    data: Data,
    classifier: Any,
    extractor: Extractor | None,
    progress: bool,
) -> Iterator[Result]:
    """Yield `function(shared, piece)` for each piece of `data`, in order.

    A piece gives its items' positions in all of `data`. Any workers share the extraction of
    images, or else the pieces of a file.
    """
    check_extractor(data, extractor)
    if isinstance(data, FeatureSet):
        return parallel_map(function, shared, _pieces_of(data, classifier))
    assert extractor is not None
    return (function(shared, piece) for piece in extractions(data, extractor, progress))


def extractions(folder: ImageFolder, extractor: Extractor, progress: bool) -> Iterator[Extraction]:
    step = _IMAGES_AT_ONCE * worker_count()
    with progress_bar(len(folder.paths), progress) as bar:
        for start in range(0, len(folder.paths), step):
            piece = extractor._extract(folder.paths[start : start + step], bar)
            problems = {start + position: why for position, why in piece.problems.items()}
            yield replace(piece, usable=start + piece.usable, problems=problems)


def _pieces_of(data: FeatureSet, classifier: Any) -> Iterator[Extraction]:
    columns = list(getattr(classifier, "feature_names_in_", []))
    order = column_order(data, columns, classifier.n_features_in_)
    positions = np.arange(len(data.items))
    has_bags = data.features[0].ndim == 2
    most = _IMAGES_AT_ONCE if has_bags else None
    for rows in chunks(len(positions), len(classifier.classes_), most):
        features = data.features[rows] if order is None else data.features[rows][:, order]
        yield Extraction(NamedRows(features, columns) if columns else features, positions[rows], {})
        release_pages()
