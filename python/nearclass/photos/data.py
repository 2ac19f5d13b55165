"""A collection as every step takes it: images or a file of features, with any labels."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nearclass._checks import Ints, some_of
from nearclass.core.layout import NamedRows
from nearclass.features import Extractor
from nearclass.io import FeatureSet, ImageFolder, list_images
from nearclass.io.data import Data, LabelFile, Options, origin, select_items, warn_of_left_out
from nearclass.io.folders import IMAGE_SUFFIXES
from nearclass.io.joins import joined_labels
from nearclass.io.readers import features_in, labels_from, labels_in
from nearclass.photos.digests import fingerprints, recorded_extractor

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

say = logging.getLogger("nearclass").info


class Input:
    """Opening one is quick; the extraction comes later.

    Attributes:
        data: All that lies at `path`, which is the `whole`, or only the items at `positions`.
        y: Each item's label or None. All are None until `read_labels`.
        file: The labels that came apart from the items.
    """

    def __init__(
        self, source: Any, classifier: Any, labels: Any, progress: bool, options: Options
    ) -> None:
        # A column that an option names may be in the data's file, or in the table of labels.
        # Of columns that go by number, those of the labels and items are the table's.
        table, theirs = path_of(labels), (options.label_column, options.item_column)
        own = options.without_positions(theirs).where_present() if table else options
        data = open_data(source, classifier, own)
        if isinstance(data, ImageFolder):
            data = replace(data, class_folder=options.class_folder or data.class_folder)
            if data.ignored and path_of(source):
                say(f"No images, so left out of {source}: {some_of(data.ignored, 5)}")
        elif table:
            found = data.reading.found
            options = options.without_positions(found).where_present([*options.optional, *found])
        self.options = options if classifier is None else options.for_model(classifier)
        self.path, self.progress = path_of(source) or Path(origin(data)), progress
        self.data = self.whole = data
        self.positions = list(range(len(data.items)))
        self.y: list[Any] = [None] * len(data.items)
        self.file: LabelFile | None = None
        if labels is not None:
            self.file = labels_in(table, self.options) if table else labels_from(labels)

    @property
    def items(self) -> list[str]:
        return self.data.items

    @cached_property
    def keys(self) -> list[str]:
        """The items' fingerprints, which take a pass over every file."""
        return fingerprints(self.data)

    def read_labels(self) -> "Input":
        """Take the labels from their file, or else the data's own."""
        self.file = self.file or self._metadata()
        if self.file:
            say(f"Read {self.file.path}: {self.file.reading}")
            self.y = joined_labels(self.data, self.file, self.options)
        elif (labels := self.data.labels) is not None:
            self.y = labels
        else:
            raise ValueError(
                (isinstance(self.data, FeatureSet) and self.data.reading.ambiguity)
                or f"{self.path} has no column or array named "
                f"{self.options.label_column or 'label'!r}: "
                "name the labels with --label-column, or give a file of them with --labels"
            )
        return self

    def keep_labelled(self, must_be_all: bool = False) -> "Input":
        """Read the labels, and leave out the items that have none."""
        y = self.read_labels().y
        if not (bare := [item for item, label in zip(self.items, y, strict=True) if label is None]):
            return self
        if must_be_all:
            raise ValueError(f"{self.path} has no label for these items: {some_of(bare)}")
        if not (kept := [position for position, label in enumerate(y) if label is not None]):
            raise ValueError(f"{(self.file or self).path} has no labels filled in")
        say(
            f"Using the {len(kept):,} of {len(y):,} items in {self.path} that have a "
            f"label, and not {some_of(bare, 3)}"
        )
        self.data, self.y = select_items(self.data, kept), [y[position] for position in kept]
        self.positions = kept
        return self

    def say_reading(self) -> None:
        if isinstance(self.data, FeatureSet):
            say(f"Read {self.path}: {len(self.items):,} items; {self.data.reading}")

    def _metadata(self) -> LabelFile | None:
        """Read Hugging Face's file of labels, in a folder whose images have no class folders."""
        is_flat = len({item.rpartition("/")[0] for item in self.items}) == 1
        path = next(filter(Path.is_file, (self.path / name for name in METADATA_FILES)), None)
        return labels_in(path, self.options) if path and is_flat else None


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


def select_rows(features: Any, rows: Ints | list[int]) -> Any:
    if isinstance(features, NamedRows):
        return replace(features, values=select_rows(features.values, rows))
    return [features[row] for row in rows] if isinstance(features, list) else features[rows]


def options_of(reading: dict[str, Any]) -> Options:
    """Take a call's keywords for reading files, and refuse any other."""
    return Options.among(vars(Options(**reading)))


def path_of(source: Any) -> Path | None:
    return Path(source) if isinstance(source, (str, os.PathLike)) else None


def as_list(values: Any) -> list[Any]:
    """Take one name, number or path, or several, or None."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return [] if values is None else [values] if is_one else list(values)
