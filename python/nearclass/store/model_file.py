"""Saving and loading a model."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearclass._checks import some_of
from nearclass._version import __version__
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Estimator, is_adapted, is_fitted, kind_of
from nearclass.core.layout import as_items
from nearclass.features import ImageClassifier
from nearclass.io.guards import check_regular
from nearclass.io.outputs import AnyPath
from nearclass.search import Index
from nearclass.store import index_entry
from nearclass.store.archive import Archive, UnsupportedFileError, write_archive
from nearclass.store.schema import build, describe
from nearclass.store.values import Encoder, Entry, check_fields, decode

FORMAT = 8

# The last format in which each kind kept the effect of labels, but no record of them.
_HID_LABELS_UNTIL = {"zero-shot": 7, "relational": 7, "prototypes": 1}


def save(model: Any, path: AnyPath) -> None:
    """Write an estimator or an `Index` to `path`, which is replaced whole or not at all."""
    if not isinstance(model, (BaseEstimator, Index)):
        given = type(model).__name__
        raise TypeError(f"save takes an estimator and then a path, not a {given}")
    write_archive(path, *describe_model(model))


def describe_model(model: Any) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """Return a file's description of `model`, and the arrays that it refers to."""
    encoder = Encoder()
    if isinstance(model, Index):
        tree = encoder.encode(index_entry.describe_index(model), "model")
    else:
        tree = encoder.encode(entry := describe(model, "model"), "model")
        build(entry, Estimator, "model")  # what could not be loaded is not written
    return {"format": FORMAT, "written_by": __version__, "model": tree}, encoder.arrays


def load(path: AnyPath) -> Any:
    """Read what was written by `save`, or refuse with a ValueError. No code in the file is run."""
    check_regular(Path(path))
    with Path(path).open("rb") as file:
        try:
            return _read(Archive(file))
        except UnsupportedFileError as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # zip, JSON and NumPy each raise several kinds
            raise ValueError(f"{path} is a damaged model file: {error}") from None


def format_of(path: Path) -> int | None:
    """Return None for what is no model file. One that names no format counts as today's."""
    if path.is_file():
        with path.open("rb") as file, suppress(ValueError, BadZipFile):
            match Archive(file).description:
                case {"format": int(version)} if version > 0:
                    return version
            return FORMAT
    return None


def may_hide_labels(classifier: Classifier[Any, Any], version: int) -> bool:
    """Say whether a model from a file of that format may have learnt labels that it cannot list."""
    tag = kind_of(classifier).tag
    # A zero-shot model took labels without a batch too.
    may_be_taught = is_adapted(classifier) or tag == "zero-shot"
    return may_be_taught and version <= _HID_LABELS_UNTIL.get(tag, 0)


def build_described(description: Any, array_at: Callable[[int], NDArray[Any]]) -> Any:
    """Undo `describe_model`, in any format."""
    version = description.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise UnsupportedFileError(
            f"has format {version}, from a newer nearclass ({description.get('written_by')}); "
            f"this one reads up to format {FORMAT}: run pip install --upgrade nearclass"
        )
    check_fields(description, ("format", "written_by", "model"), "its description")
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"its format is {version!r}")
    entry = decode(description["model"], array_at, "model", version)
    if version < FORMAT:
        from nearclass.store.upgrades import upgrade

        entry = upgrade(entry, version)
    if isinstance(entry, Entry) and entry.kind == index_entry.TAG:
        return index_entry.build_index(entry)
    return build(entry, Estimator, "model")


def _read(archive: Archive) -> Any:
    model = build_described(archive.description, archive.array)
    if unread := archive.unread():
        raise ValueError(f"it has members that belong to no field: {some_of(unread)}")
    if isinstance(model, Estimator) and is_fitted(model):
        classifier = model.classifier_ if isinstance(model, ImageClassifier) else model
        if isinstance(classifier, Classifier):
            _check_whole(classifier, archive.n_bytes)
    return model


def _check_whole(classifier: Classifier[Any, Any], n_bytes: int) -> None:
    """Score one made-up item, so that parts which do not fit together are refused here."""
    if classifier.n_features_in_ > n_bytes:
        raise ValueError(f"it claims {classifier.n_features_in_} features")
    item, _ = as_items(np.ones((1, classifier.n_features_in_)), kind_of(classifier).takes)
    with np.errstate(all="ignore"):  # the item may lie far out of the model's range
        scores = classifier._scores(item)
    if scores.shape != (1, *classifier.classes_.shape):
        raise ValueError("its classes do not match its scores")
    for record in classifier._records:
        if not (temperature := getattr(record, "temperature", 1)) > 0:
            raise ValueError(f"its temperature is {temperature}")
