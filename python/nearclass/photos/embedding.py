"""Extracting features once, into a file that every command reads."""

import os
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
from nearclass.photos import routes
from nearclass.photos.data import Input, as_list, options_of, path_of, say
from nearclass.photos.digests import digest_if_readable
from nearclass.photos.model import Model
from nearclass.photos.replacing import check_result
from nearclass.store.extractors import extractor_as_text


def embed(
    extractor: Any,
    images: Any,
    path: AnyPath,
    *,
    labels: Any = None,
    precision: str | None = None,
    scale: Any = None,
    progress: bool = False,
    **reading: Any,
) -> FeatureSet:
    """Write a folder's features to an .npz file with the items' names, and return them.

    The file records the extractor too. Unusable images are left out with a warning.

    Args:
        extractor: An extractor, or what `fit` takes as `features`, `precision` and `scale`.
        labels: A table's file, or a label or None for each image. By default they are the class
            folders, if there are any.
    """
    is_named, path = not isinstance(extractor, Extractor), Path(path)
    if not is_named and (precision or scale):
        raise ValueError("an extractor has its own precision and scale: set them there")
    networks = list(map(os.fspath, as_list(extractor))) if is_named else []
    check_result(path, images, labels, *routes.network_files(networks))
    source = Input(images, None, path_of(labels), progress, options_of(reading))
    if not isinstance(folder := source.data, ImageFolder):
        raise ValueError(f"{source.path} holds features already")
    if path.suffix.lower() != ".npz":
        raise ValueError(f"{path} must end in .npz, or it could not be read again")
    if source.file:
        labels = source.read_labels().y
    elif labels is None:
        with suppress(ValueError):  # a flat folder, or one whose subfolders are no classes
            labels = folder.labels
    elif len(labels := list(labels)) != len(folder.items):
        raise ValueError(f"labels has {len(labels)} entries for {len(folder.items)} images")

    if is_named:
        extractor = routes.extractor_for(networks, None, precision)
        extractor = extractor.set_params(scale=scale) if scale else extractor
    extractor = extractor if is_fitted(extractor) else clone(extractor).fit()
    extractor = extractor._scaled_to(folder.paths)
    # Taken first, so that an image which is replaced meanwhile does not pass for the one described.
    digests = [digest_if_readable(image) or "" for image in folder.paths]
    features, sizes = _extract(Model(None, extractor), source)
    offsets, has_bags = offsets_of(np.array([*sizes.values()])), extractor._gives == "bags"
    data = FeatureSet(
        features=np.split(features, offsets[1:-1]) if has_bags else features,
        items=[folder.items[position] for position in sizes],
        labels=labels and [labels[position] for position in sizes],
        path=path,
        paths=[folder.paths[position].absolute() for position in sizes],
        extractor=extractor_as_text(extractor, path),
        digests=[digests[position] for position in sizes],
    )
    details = _details(data, folder.root, path.resolve().parent)
    details |= {"offsets": offsets} if has_bags else {}
    _write(path, features, details, any_private(data.paths))
    n_classes = len(set(data.labels or []) - {None})
    labelled = f"in {n_classes} classes" if n_classes else "without labels"
    say(f"Wrote {path}: {extractor._summary} of {len(sizes):,} items {labelled}")
    return data


def _extract(model: Model, source: Input) -> tuple[Floats, dict[int, int]]:
    """Return all the rows, and how many of them each usable image has, by its position."""
    sizes, problems = dict[int, int](), dict[int, str]()

    def blocks() -> Iterator[Floats]:
        for piece in model.pieces(list, source.data, source.progress):
            problems.update(piece.problems)
            for n, rows in zip(piece.usable, map(np.atleast_2d, piece.features), strict=True):
                sizes[n] = len(rows)
                yield rows

    values = spooled(blocks(), np.float32, (-1,))
    model.report(source, problems)
    return values.reshape(sum(sizes.values()), -1), sizes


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
