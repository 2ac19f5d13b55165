"""Writing over a file without losing an input, or a person's labels in a model or a table."""

import copy
import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nearclass.core.estimator import kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.io import FeatureSet, ImageFolder, headings, list_images
from nearclass.io.arrays import ArrayFile
from nearclass.io.data import Options, origin
from nearclass.io.names import loose
from nearclass.io.outputs import check_output
from nearclass.io.rows import open_rows
from nearclass.photos.data import METADATA_FILES, Input, path_of, say
from nearclass.photos.model import Model
from nearclass.store.model_file import format_of, load, may_hide_labels

_REMEDY = "name another file to write"
_PREDICTIONS = re.compile(r"item,label,confidence,note(,label_\d+,confidence_\d+)*\n")
_CONFIDENCE = re.compile(r"(\d\.\d{4})?")
_SUGGESTED = {"", *map(loose, ("item", "guess", "second_guess"))}
_COUNTS = ["class", "estimate", "low", "high", "predicted"]
_ROWS_ABOVE_HEADER = 20


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with every other process that loads and replaces the file at `path`."""
    if path.exists() and not path.is_file():  # a pipe or a device keeps nothing
        yield
        return
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name[-60:]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command to finish with {path}")
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there the release removes it
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def writing_model(path: Path | None, *inputs: Any) -> Iterator[None]:
    """Wait for the turn at a model's file, if there is one. The block saves the model."""
    if path is None:
        yield
        return
    check_output(path, _files_of(inputs))
    with locked(path):
        yield
    say(f"Wrote {path}")


@contextmanager
def changing(model: Any, output: Any, *inputs: Any) -> Iterator[Model]:
    """Yield a draft. If the block ends well, the model becomes that, and so does its file."""
    path = path_of(output or model)
    with writing_model(path, *inputs):
        old = Model.of(model)
        draft = Model(copy.copy(old.classifier), copy.copy(old.extractor), old.answers)
        yield draft
        if path:
            draft.save(path)
        old.classifier._records = draft.classifier._records
        if old.extractor and draft.extractor:
            old.extractor._records = draft.extractor._records


def check_result(path: Path | None, *inputs: Any) -> None:
    """Refuse a file for a page, a picture or a table, if it is an input or a taught model."""
    if path:
        check_labels_kept(path, remedy=_REMEDY)
        check_output(path, _files_of(inputs))


def check_table(path: Path | None, overwrite: bool, *inputs: Any) -> None:
    check_result(path, *inputs)
    if path and not overwrite and format_of(path) is None and _is_filled_table(path):
        raise ValueError(
            f"{path} has been filled in, and its labels would be lost: "
            f"{_REMEDY}, or add --overwrite"
        )


def check_labels_kept(
    output: Any,
    given: Iterable[Input] = (),
    base: Model | None = None,
    remedy: str = f"{_REMEDY}, or add --overwrite",
) -> None:
    """Refuse to replace a model with labels that neither the `base` has, nor are `given` now."""
    if not (path := path_of(output)) or (version := format_of(path)) is None:
        return
    if base and base.answers and path.samefile(base.answers.model):
        return
    try:
        saved = load(path)
    except ValueError as error:
        raise ValueError(f"{error}. It may hold labels: {remedy}") from None
    try:
        old = Model.of(saved)
    except ValueError:  # an index, or a model that is not fitted
        return
    if may_hide_labels(old.classifier, version):
        raise ValueError(f"{path} is of an older format. It may hold labels: {remedy}")
    if n_lost := _count_lost_labels(old, base and base.classifier, given):
        labels = f"{n_lost:,} label{'s' * (n_lost > 1)}"
        raise ValueError(f"{path} holds {labels} that would be lost: {remedy}")


def _files_of(inputs: tuple[Any, ...]) -> Iterator[Path]:
    """Yield all that a step may read when it is given these."""
    for data in (one for one in inputs if isinstance(one, (ImageFolder, FeatureSet))):
        yield from (Path(origin(data)), *(data.paths or []))
    for path in filter(None, map(path_of, inputs)):
        yield path
        with suppress(ValueError, OSError):  # the step reports those when it opens the input
            if path.is_dir():
                yield from (path / name for name in METADATA_FILES)
                yield from list_images(path).paths
            elif path.suffix.lower() == ".npz":
                file = ArrayFile(path, Options())
                names = file.vector(file.find("image_paths")) or []
                yield from (path.resolve().parent / name for name in names)


def _count_lost_labels(model: Model, base: Any, given: Iterable[Input]) -> int:
    old = model.classifier
    items, labels = old._taught_items()
    if len(labels) == 0:
        return 0
    # Each label goes by its place in the old model, so that copies count once.
    lost = {(place, loose(labels[place])) for place in old._recognise(items, exactly=True).tolist()}
    if base is not None and _form(base) == _form(old) and len(base._taught_items()[1]):
        items, labels = base._taught_items()
        kept = zip(old._recognise(items, exactly=True).tolist(), map(loose, labels), strict=True)
        lost -= {(place, name) for place, name in kept if place != UNLABELLED}
    for source in given:
        y, wanted = source.y, {name for _, name in lost}
        some = [n for n, label in enumerate(y) if label is not None and loose(label) in wanted]
        with suppress(ValueError):  # items that the old model cannot take are none of its own
            places = model.taught_among(source.data, some)
            lost -= {(place, loose(y[n])) for n, place in places.items()}
    return len(lost)


def _form(classifier: Any) -> tuple[str, int]:
    return kind_of(classifier).takes, classifier.n_features_in_


def _is_filled_table(path: Path) -> bool:
    """Say whether a label column has a cell, or any column that was added beside `item`."""
    if not path.is_file() or _is_as_predicted(path):
        return False
    with suppress(ValueError), closing(open_rows(path, None).stream()) as rows:
        for line, cells in rows:
            if (keys := list(map(loose, cells))) == _COUNTS:
                break
            if not {"item", *headings.LABELS}.isdisjoint(keys):
                theirs = set(keys) - _SUGGESTED if "item" in keys else headings.LABELS
                columns = [n for n, key in enumerate(keys) if key in theirs]
                return any(row[n].strip() for _, row in rows for n in columns if n < len(row))
            if line > _ROWS_ABOVE_HEADER:
                break
    return False


def _is_as_predicted(path: Path) -> bool:
    """A spreadsheet that saves the table changes its line ends, its first bytes or its digits."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file, suppress(csv.Error):
        return bool(_PREDICTIONS.fullmatch(header := file.readline(1 << 20))) and all(
            len(row) == header.count(",") + 1 and _CONFIDENCE.fullmatch(row[2])
            for row in csv.reader(file)
        )
    return False
