"""Features in svmlight's format: a label, and then index:value pairs."""

import re
from pathlib import Path

import numpy as np

from nearclass._checks import check_finite
from nearclass.io import guards
from nearclass.io.arrays import plain
from nearclass.io.data import FeatureSet, Reading, positions
from nearclass.io.options import Options
from nearclass.io.text import TextFile, open_unpacked, plain_suffix

_LINE = re.compile(rb"^[-+.\d]+( +qid:\d+)?([ \t]+\d+:[-+.\de]+){2}", re.MULTILINE)


def is_svmlight(path: Path) -> bool:
    """Its usual downloads have no suffix, or any."""
    guards.check_regular(path)
    with guards.parsing(path, "a compressed file"), open_unpacked(path) as file:
        start = file.read(1 << 12)
    return plain_suffix(path) in (".svmlight", ".svm", ".libsvm") or bool(_LINE.search(start))


def read_svmlight(path: Path, options: Options) -> FeatureSet:
    """Name each column by its index, since a later file may lack the first and the last."""
    from sklearn.datasets import load_svmlight_file

    options.check_found((), path, ["labels and features"])
    TextFile(path, "ascii")  # checks the size
    with guards.parsing(path, "an svmlight file"), open_unpacked(path) as file:
        matrix, labels = load_svmlight_file(file, zero_based=True)
    if not matrix.nnz:
        raise ValueError(f"{path} holds no features")
    first, stop = int(matrix.indices.min() > 0), matrix.shape[1]
    if options.feature_names and all(map(str.isdecimal, options.feature_names)):
        first = min(first, *map(int, options.feature_names))
        stop = max(stop, *(int(name) + 1 for name in options.feature_names))
    elif options.width:
        stop = max(stop, first + options.width)
    guards.check_shape(path, matrix.shape[0], stop)
    guards.Allowance(path).take(8 * matrix.shape[0] * stop, "its dense matrix")
    matrix.resize(matrix.shape[0], stop)
    check_finite(features := matrix[:, first:].toarray(), str(path))
    return FeatureSet(
        features,
        positions(len(features)),
        list(map(plain, np.asarray(labels).tolist())),
        list(map(str, range(first, stop))),
        path,
        reading=Reading(f"the indices {first} to {stop - 1:,}", "each line's first value"),
    )
