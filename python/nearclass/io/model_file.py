"""The model file: a zip of one JSON description and its arrays. See docs/model-format.md."""

import json
import math
import warnings
import zipfile
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearclass import __version__
from nearclass._base import Classifier
from nearclass.io.atomic import AnyPath, atomic_write
from nearclass.io.model_state import ARRAY_KINDS, Encoder, decode

FORMAT = 1
_DESCRIPTION = "nearclass.json"
_MAX_DESCRIPTION_BYTES = 64 << 20


class _Refusal(ValueError):
    """The file is sound, but not one that this version reads."""


def save(model: Any, path: AnyPath) -> None:
    """Write a nearclass estimator to `path`, which is replaced whole or not at all."""
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes an estimator and then a path, not a {type(model).__name__}")
    encoder = Encoder()
    tree = encoder.encode(model, "model")
    description = json.dumps({"format": FORMAT, "written_by": __version__, "model": tree}).encode()
    if len(description) > _MAX_DESCRIPTION_BYTES:
        raise ValueError("the model holds too many plain values to save: pass arrays, not lists")
    # Members carry no date, so the same model always gives the same bytes.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), description)
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: AnyPath) -> Any:
    """Read a model written by `save`, or refuse with a ValueError. No code in the file is run."""
    with Path(path).open("rb") as file:
        try:
            return _read(file)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # zip, JSON and NumPy each raise several kinds
            raise ValueError(f"{path} is a damaged model file: {error}") from None


def _read(file: BinaryIO) -> Any:
    if file.read(2) != b"PK":
        raise _Refusal("is not a nearclass model file")
    n_bytes = file.seek(0, 2)
    if not zipfile.is_zipfile(file):
        raise ValueError("it is cut short")
    with zipfile.ZipFile(file) as archive:
        if _DESCRIPTION not in archive.namelist():
            raise _Refusal("is not a nearclass model file")
        # Nothing is compressed, so a file can never ask for more memory than its own size.
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its members are compressed, which nearclass never does")
        if sum(member.file_size for member in members) > n_bytes:
            raise ValueError("its members claim more bytes than it has")
        if archive.getinfo(_DESCRIPTION).file_size > _MAX_DESCRIPTION_BYTES:
            raise ValueError("its description is too large")
        description = json.loads(archive.read(_DESCRIPTION))
        if description["format"] != FORMAT:
            raise _Refusal(
                f"has format {description['format']}, from a newer nearclass "
                f"({description.get('written_by')}); this one reads format {FORMAT}: "
                "run pip install --upgrade nearclass"
            )
        model = decode(description["model"], cache(partial(_read_array, archive)))
    _check_whole(model, n_bytes)
    return model


def _read_array(archive: zipfile.ZipFile, number: int) -> NDArray[Any]:
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{info.filename} has an unknown header")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in ARRAY_KINDS or dtype.itemsize == 0:
            raise ValueError(f"{info.filename} holds {dtype}, not numbers or text")
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} claims the shape {shape}, which is not its size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _check_whole(model: Any, n_bytes: int) -> None:
    """Score one made-up item, so that parts which do not fit together are refused here."""
    if not isinstance(model, BaseEstimator):
        raise ValueError("it holds no estimator")
    classifier = model.classifier_ if hasattr(model, "extractor_") else model
    if not (isinstance(classifier, Classifier) and hasattr(classifier, "classes_")):
        return
    if classifier.n_features_in_ > n_bytes:
        raise ValueError(f"it claims {classifier.n_features_in_} features")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        probabilities = classifier.predict_proba(np.ones((1, classifier.n_features_in_)))
    if probabilities.shape != (1, *classifier.classes_.shape):
        raise ValueError("its classes do not match its scores")
