"""Zero-shot data sets in the layout of Xian et al.'s xlsa17 download."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, Ints, Labels, as_matrix, as_real_array, some_of
from nearclass.io.containers import read_mat
from nearclass.io.outputs import AnyPath

_SPLIT_FILE = "att_splits.mat"


@dataclass(frozen=True, eq=False)
class ZeroShotData:
    """Features, attributes and splits. Each split is an array of row numbers, counted from 0.

    Attributes:
        features: One row per image.
        labels: Each image's class name, or its number from 1 where the files have no names.
        attributes: Maps each class to its attributes, which xlsa17 scales to length 1.
        original_attributes: The same before scaling.
        trainval: The labelled images of the seen classes.
        train: Those of most seen classes, to fit on while choosing hyperparameters.
        val: Those of the other seen classes, to score on.
        test_seen: The test images of the seen classes.
        test_unseen: The test images of the unseen classes.
    """

    features: Floats
    labels: Labels
    attributes: dict[Any, Floats]
    original_attributes: dict[Any, Floats]
    trainval: Ints
    train: Ints
    val: Ints
    test_seen: Ints
    test_unseen: Ints


def read_xlsa(folder: AnyPath) -> ZeroShotData:
    """Read a folder with att_splits.mat and either res101.mat or features.mat.

    In the AwA and SUN files, `train_loc` and `val_loc` include test images; those are left out.
    Where the two are missing, every fourth seen class is for validation.
    """
    images, splits = _MatFile(folder, "res101.mat", "features.mat"), _MatFile(folder, _SPLIT_FILE)
    named = splits.variables.get("allclasses_names")
    codes = images.indices("labels", np.inf)
    n_classes = int(codes.max(initial=0)) + 1 if named is None else named.size
    if named is None and n_classes not in (shape := splits.get("att").shape):
        n_classes = shape[-1]  # the last classes may have no images
    if codes.max(initial=0) >= n_classes:
        raise ValueError(
            f"{images.path}: labels reach {codes.max() + 1}, but {splits.path.name} has only "
            f"{n_classes} classes"
        )
    classes = np.arange(1, n_classes + 1)
    if named is not None and named.dtype.kind == "U" and len(np.unique(named)) == n_classes:
        classes = named.ravel()
    attributes, original = (
        dict(zip(classes.tolist(), splits.rows(name, n_classes, "classes"), strict=True))
        for name in ("att", "original_att" if "original_att" in splits.variables else "att")
    )
    features = images.rows("features", len(codes), "labels")
    names, labels = ("trainval", "test_seen", "test_unseen"), classes[codes]
    trainval, seen, unseen = (splits.indices(f"{name}_loc", len(codes)) for name in names)
    _check_splits(splits.path, labels, trainval, seen, unseen)
    is_val = np.isin(codes[trainval], _validation_classes(splits, codes, trainval))
    train, val = trainval[~is_val], trainval[is_val]
    return ZeroShotData(features, labels, attributes, original, trainval, train, val, seen, unseen)


class _MatFile:
    """The first of some files that is there, with errors that name it and the variable."""

    def __init__(self, folder: AnyPath, *names: str) -> None:
        present = {path.name.lower(): path for path in Path(folder).iterdir()}
        if not (found := [present[name] for name in names if name in present]):
            inside = sorted(path.parent.name for path in Path(folder).glob(f"*/{_SPLIT_FILE}"))
            hint = f". Name one of the data sets in it: {some_of(inside)}" if inside else ""
            raise FileNotFoundError(f"{folder} has no {' or '.join(names)}{hint}")
        self.path, self.variables = found[0], read_mat(found[0])

    def get(self, name: str) -> NDArray[Any]:
        if name not in self.variables:
            raise ValueError(f"{self.path} has no {name!r}; it holds {some_of(self.variables)}")
        try:
            return as_real_array(self.variables[name], f"{self.path}: {name}")
        except TypeError:
            raise ValueError(f"{self.path}: {name} must hold numbers") from None

    def indices(self, name: str, limit: float) -> Ints:
        """Read MATLAB's numbers from 1, in whatever type, as ours from 0."""
        values = self.get(name).astype(np.float64).ravel()
        valid = np.isfinite(values) & (values == values.round()) & (values >= 1) & (values <= limit)
        if not valid.all():
            upper = "" if limit == np.inf else f" to {limit}"
            raise ValueError(
                f"{self.path}: {name} must hold whole numbers from 1{upper}, but entry "
                f"{valid.argmin() + 1} is {values[valid.argmin()]:g}"
            )
        return values.astype(np.int64) - 1

    def rows(self, name: str, count: int, what: str) -> Floats:
        """Read a matrix with a column for each of `count` things (or else a row) as rows."""
        matrix = self.get(name)
        if matrix.ndim != 2 or count not in matrix.shape:
            raise ValueError(
                f"{self.path}: {name} has shape {matrix.shape}, but there are {count} {what}"
            )
        return as_matrix(matrix.T if matrix.shape[1] == count else matrix, f"{self.path}: {name}")


def _check_splits(path: Path, labels: Labels, trainval: Ints, seen: Ints, unseen: Ints) -> None:
    if not (len(trainval) and len(seen) and len(unseen)):
        raise ValueError(f"{path}: trainval_loc, test_seen_loc or test_unseen_loc is empty")
    if leaked := len(np.intersect1d(trainval, seen)):
        raise ValueError(f"{path}: {leaked} images are in both trainval_loc and test_seen_loc")
    if both := np.intersect1d(labels[trainval], labels[unseen]).tolist():
        raise ValueError(
            f"{path}: these classes are in both trainval_loc and test_unseen_loc: {some_of(both)}"
        )


def _validation_classes(splits: _MatFile, codes: Ints, trainval: Ints) -> Ints:
    seen = np.unique(codes[trainval])
    listed = seen[:0]
    if "val_loc" in splits.variables:
        listed = np.intersect1d(seen, codes[splits.indices("val_loc", len(codes))])
    elif "train_loc" in splits.variables:
        listed = np.setdiff1d(seen, codes[splits.indices("train_loc", len(codes))])
    return listed if 0 < len(listed) < len(seen) else seen[:: min(4, max(len(seen) // 2, 2))]
