"""Extracting features once, into a file that every command reads."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from nearclass._checks import some_of
from nearclass.core.estimator import is_fitted
from nearclass.features import Extractor
from nearclass.io import FeatureSet, ImageFolder
from nearclass.io.atomic import AnyPath, atomic_write
from nearclass.photos.data import open_data, refuse_inputs
from nearclass.store.extractors import extractor_as_text


def embed(
    extractor: Extractor, images: Any, path: AnyPath, *, labels: Any = None, progress: bool = False
) -> FeatureSet:
    """Write a folder's features to an .npz file, with the items' names, labels and extractor.

    `labels` has one entry for each image, or None. By default they are the class folders, if
    there are any. Unusable images are left out with a warning. Return what was written.
    """
    folder, path = open_data(images), Path(path)
    if not isinstance(folder, ImageFolder):
        raise ValueError(f"{folder.path} holds features already")
    if path.suffix.lower() != ".npz":
        raise ValueError(f"{path} must end in .npz, or it could not be read again")
    refuse_inputs(path, folder)
    if labels is None:
        with suppress(ValueError):  # a flat folder, or one whose subfolders are no classes
            labels = folder.labels
    elif len(labels := list(labels)) != len(folder.items):
        raise ValueError(f"labels has {len(labels)} entries for {len(folder.items)} images")

    extractor = extractor if is_fitted(extractor) else clone(extractor).fit()
    batch = extractor.extract(folder.paths, progress=progress)
    skipped = [f"{folder.items[position]}: {why}" for position, why in batch.problems.items()]
    if len(batch.usable) == 0:
        raise ValueError(f"{folder.root} has no usable image. {some_of(skipped)}")
    if skipped:
        message = f"skipped {len(skipped)} of {len(folder.items)} images: {some_of(skipped)}"
        warnings.warn(message, stacklevel=2)
    data = FeatureSet(
        features=batch.features,
        items=[folder.items[position] for position in batch.usable],
        labels=labels and [labels[position] for position in batch.usable],
        path=path,
        paths=[folder.paths[position].absolute() for position in batch.usable],
        extractor=extractor_as_text(extractor),
    )
    with atomic_write(path) as file:
        np.savez(file, **_arrays(data))
    return data


def _arrays(data: FeatureSet) -> dict[str, Any]:
    arrays = {
        "features": data.features,
        "items": data.items,
        "image_paths": list(map(str, data.paths or [])),
        "extractor": data.extractor,
    }
    if isinstance(data.features, list):
        offsets = np.cumsum([0, *map(len, data.features)])
        arrays |= {"features": np.concatenate(data.features), "offsets": offsets}
    if data.labels:
        blank = "" if any(isinstance(label, str) for label in data.labels) else np.nan
        arrays["labels"] = [blank if label is None else label for label in data.labels]
    return arrays
