"""Extracting features once, into a file that every command reads."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.lib import format as npy
from sklearn.base import clone

from nearclass._checks import Floats
from nearclass._spool import release_pages, row_blocks, spooled
from nearclass.bags import offsets_of
from nearclass.core.estimator import is_fitted
from nearclass.features import Extractor
from nearclass.io import FeatureSet, ImageFolder
from nearclass.io.outputs import AnyPath, any_private, atomic_write, relative_path
from nearclass.photos.data import default_workers, extractions, path_of, refuse_inputs
from nearclass.photos.digests import digest_if_readable
from nearclass.photos.inputs import Input, options_of, say
from nearclass.store.extractors import extractor_as_text


def embed(
    extractor: Extractor,
    images: Any,
    path: AnyPath,
    *,
    labels: Any = None,
    progress: bool = False,
    **reading: Any,
) -> FeatureSet:
    """Write a folder's features to an .npz file with the items' names, and return them.

    The file records the extractor too. Unusable images are left out with a warning.

    Args:
        labels: A table's file, or a label or None for each image. By default they are the class
            folders, if there are any.
    """
    source = Input.open(images, None, path_of(labels), progress, options_of(reading))
    folder, path = source.content, Path(path)
    if not isinstance(folder, ImageFolder):
        raise ValueError(f"{folder.path} holds features already")
    if path.suffix.lower() != ".npz":
        raise ValueError(f"{path} must end in .npz, or it could not be read again")
    refuse_inputs(path, folder)
    if source.file:
        labels = source.with_labels().y
    elif labels is None:
        with suppress(ValueError):  # a flat folder, or one whose subfolders are no classes
            labels = folder.labels
    elif len(labels := list(labels)) != len(folder.items):
        raise ValueError(f"labels has {len(labels)} entries for {len(folder.items)} images")

    extractor = extractor if is_fitted(extractor) else clone(extractor).fit()
    extractor = extractor._scaled_to(folder.paths)
    # Taken first, so that an image which is replaced meanwhile does not pass for the one described.
    digests = [digest_if_readable(image) or "" for image in folder.paths]
    with default_workers(folder, extractor):
        features, sizes, problems = _extract(extractor, folder, progress)
    source.report(problems)
    usable = [position for position in range(len(folder.items)) if position not in problems]
    features, offsets = features.reshape(sum(sizes), -1), offsets_of(np.array(sizes))
    has_bags = extractor._gives == "bags"
    data = FeatureSet(
        features=np.split(features, offsets[1:-1]) if has_bags else features,
        items=[folder.items[position] for position in usable],
        labels=labels and [labels[position] for position in usable],
        path=path,
        paths=[folder.paths[position].absolute() for position in usable],
        extractor=extractor_as_text(extractor, path),
        digests=[digests[position] for position in usable],
    )
    details = _details(data, folder.root, path.resolve().parent)
    details |= {"offsets": offsets} if has_bags else {}
    _write(path, features, details, any_private(data.paths))
    n_classes = len(set(data.labels or []) - {None})
    labelled = f"in {n_classes} classes" if n_classes else "without labels"
    say(f"Wrote {path}: {extractor._summary} of {len(usable):,} items {labelled}")
    return data


def _extract(
    extractor: Extractor, folder: ImageFolder, progress: bool
) -> tuple[Floats, list[int], dict[int, str]]:
    """Return all the values in a row, each usable image's number of rows, and the problems."""
    sizes: list[int] = []
    problems: dict[int, str] = {}

    def blocks() -> Iterator[Floats]:
        for piece in extractions(folder, extractor, progress):
            problems.update(piece.problems)
            for bag in map(np.atleast_2d, piece.features):
                sizes.append(len(bag))
                yield bag

    return spooled(blocks(), np.float32, (-1,)), sizes, problems


def _details(data: FeatureSet, root: Path, home: Path) -> dict[str, Any]:
    way, root = PurePosixPath(relative_path(root, home)), root.absolute()
    below = (image.relative_to(root).as_posix() for image in data.paths or [])
    arrays: dict[str, Any] = {
        "items": data.items,
        "image_paths": [str(way / name) for name in below],
        "digests": data.digests,
        "extractor": data.extractor,
    }
    if data.labels:
        blank = "" if any(isinstance(label, str) for label in data.labels) else np.nan
        arrays["labels"] = [blank if label is None else label for label in data.labels]
    return arrays


def _write(path: Path, features: Floats, details: dict[str, Any], private: bool) -> None:
    """Write what `np.savez` would, but the features a block at a time."""
    with atomic_write(path, private=private) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open("features.npy", "w", force_zip64=True) as member:
            npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(features))
            for rows in row_blocks(features.shape):
                member.write(features[rows].tobytes())
                release_pages()
        for name, values in details.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(values))
