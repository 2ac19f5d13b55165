"""Images, or features in a file, as a model takes them: all at once, or a piece at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib.parallel import cpu_count, get_active_backend

from nearclass._checks import Ints, some_of
from nearclass._spool import release_pages
from nearclass.core.estimator import Can, kind_of
from nearclass.core.layout import NamedRows
from nearclass.core.parallel import dask_client, parallel_map, worker_count, workers
from nearclass.core.statistics import chunks
from nearclass.features import Extraction, Extractor
from nearclass.features.extractor import progress_bar
from nearclass.io import FeatureSet, ImageFolder, list_images, match_columns
from nearclass.io.data import Data, Options, origin
from nearclass.io.folders import IMAGE_SUFFIXES
from nearclass.io.joins import column_order
from nearclass.io.outputs import check_output
from nearclass.io.readers import features_in, warn_of_left_out
from nearclass.store.extractors import extractor_from_text

Shared = TypeVar("Shared")
Result = TypeVar("Result")

# A command starts workers unasked. A program's are its own affair.
may_start_workers = ContextVar("may_start_workers", default=False)

_IMAGES_PER_WORKER = 64  # fewer do not repay starting one
_IMAGES_AT_ONCE = 256  # for each worker


def path_of(source: Any) -> Path | None:
    return Path(source) if isinstance(source, (str, os.PathLike)) else None


def open_data(source: Any, classifier: Any = None, options: Options | None = None) -> Data:
    """Open a folder, an image or a file of features. What is already open is returned."""
    if isinstance(source, (ImageFolder, FeatureSet)):
        return source
    if not (path := path_of(source)):
        raise TypeError(f"name a folder of images or a file, not a {type(source).__name__}")
    path.stat()  # which names a missing file as the system does
    if path.is_dir():
        return list_images(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFolder(path.parent, [path], [path.name], [])
    options = options or Options()
    if classifier is None:
        return features_in(path, options)
    data = features_in(path, replace(options.for_model(classifier), on_disk=True))
    warn_of_left_out(data)
    return data


def refuse_inputs(output: Path, data: Data) -> None:
    """Refuse to write over the data's own file, or over one of its images."""
    check_output(output, [Path(origin(data)), *(data.paths or [])])


def recorded_extractor(data: Data) -> Extractor | None:
    """Return the extractor that made a file from `embed`."""
    if isinstance(data, FeatureSet) and data.extractor:
        return extractor_from_text(data.extractor, Path(origin(data)))
    return None


def set_scale(extractor: Extractor | None, data: Sequence[Data]) -> None:
    """Give an extractor that has no scale yet that of the data to learn from."""
    if extractor:
        images = [path for one in data if isinstance(one, ImageFolder) for path in one.paths]
        makers = filter(None, map(recorded_extractor, data))
        extractor._records = extractor._scaled_to(images, makers)._records


def check_extractor(data: Data, extractor: Extractor | None) -> None:
    """Refuse images or features that a model with this extractor cannot take."""
    if isinstance(data, ImageFolder) and extractor is None:
        raise ValueError(
            f"{data.root} holds images, but the model was fitted on a file of features: "
            "give features made in the same way"
        )
    maker = recorded_extractor(data)
    if extractor and maker and not maker._is_like(extractor):
        raise ValueError(
            f"{origin(data)} holds {maker._summary}, which are not made as the model's "
            f"{extractor._summary} are: give the images, or embed them with the model's features"
        )


def check_usable(data: Data, problems: dict[int, str]) -> None:
    if len(problems) == len(data.items):
        reasons = some_of([f"{data.items[position]}: {why}" for position, why in problems.items()])
        raise ValueError(f"{origin(data)} has no usable image: {reasons}")


def default_workers(data: Data, extractor: Extractor | None) -> AbstractContextManager[None]:
    """Extract on all cores, unless the user has chosen workers or the extractor needs none."""
    if not (may_start_workers.get() and extractor and isinstance(data, ImageFolder)):
        return nullcontext()
    _, n_jobs = get_active_backend()
    if n_jobs is not None or dask_client() or Can.USE_ALL_CORES in kind_of(extractor).can:
        return nullcontext()
    # Processes, not threads: a thread still inside OpenCV after Ctrl-C would abort the exit.
    return workers(min(cpu_count(), 1 + len(data.items) // _IMAGES_PER_WORKER))


def batch_of(
    data: Data, classifier: Any, extractor: Extractor | None, progress: bool
) -> Extraction:
    """Return all the features at once."""
    check_extractor(data, extractor)
    if isinstance(data, FeatureSet):
        return Extraction(match_columns(data, classifier), np.arange(len(data.items)), {})
    assert extractor is not None
    return extractor.extract(data.paths, progress=progress)


def map_pieces(
    function: Callable[[Shared, Extraction], Result],
    shared: Shared,
    data: Data,
    classifier: Any,
    extractor: Extractor | None,
    progress: bool,
) -> Iterator[Result]:
    """Yield `function(shared, piece)` in order, so that memory does not grow with the data.

    A piece gives its items' positions in all of `data`. Any workers share the extraction of
    images, or else the pieces of a file.
    """
    check_extractor(data, extractor)
    if isinstance(data, FeatureSet):
        return parallel_map(function, shared, _pieces_of(data, classifier))
    assert extractor is not None
    return (function(shared, piece) for piece in extractions(data, extractor, progress))


def map_usable(
    function: Callable[[Any], Result],
    data: Data,
    classifier: Any,
    extractor: Extractor | None,
    progress: bool,
) -> tuple[list[Result], Ints, dict[int, str]]:
    """Return `function(features)` for each piece, the usable items, and the others' problems."""
    pieces = map_pieces(_on_usable, function, data, classifier, extractor, progress)
    results, usable, reasons = zip(*pieces, strict=True)
    problems = {position: why for piece in reasons for position, why in piece.items()}
    check_usable(data, problems)
    return [result for result in results if result is not None], np.concatenate(usable), problems


def extractions(folder: ImageFolder, extractor: Extractor, progress: bool) -> Iterator[Extraction]:
    step = _IMAGES_AT_ONCE * worker_count()
    with progress_bar(len(folder.paths), progress) as bar:
        for start in range(0, len(folder.paths), step):
            piece = extractor._extract(folder.paths[start : start + step], bar)
            problems = {start + position: why for position, why in piece.problems.items()}
            yield replace(piece, usable=start + piece.usable, problems=problems)


def _on_usable(function: Callable[[Any], Any], piece: Extraction) -> tuple[Any, Ints, Any]:
    return function(piece.features) if len(piece.usable) else None, piece.usable, piece.problems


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
