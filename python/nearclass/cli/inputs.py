"""What a path on the command line stands for: items, their features, and their labels."""

import errno
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from nearclass._checks import Floats, some_of
from nearclass.cli.common import extract, say
from nearclass.features import Extraction, Extractor, ImageClassifier
from nearclass.io import FeatureSet, list_images, match_names, read_features, read_labels
from nearclass.io.folders import IMAGE_SUFFIXES, ImageFolder
from nearclass.io.model_file import load, save


@dataclass(frozen=True)
class Model:
    """A classifier, with its extractor if it was fitted on images."""

    classifier: Any
    extractor: Extractor | None

    @classmethod
    def load(cls, path: Path) -> "Model":
        saved = load(path)
        if not hasattr(saved, "classes_"):
            raise ValueError(f"{path} holds a {type(saved).__name__}, not a fitted classifier")
        if isinstance(saved, ImageClassifier):
            return cls(saved.classifier_, saved.extractor_)
        return cls(saved, None)

    def save(self, path: Path) -> None:
        save(self.as_estimator(), path)
        say(f"Wrote {path}")

    def as_estimator(self) -> Any:
        if self.extractor is None:
            return self.classifier
        return ImageClassifier._from_fitted(self.extractor, self.classifier)

    def probabilities(self, features: Any, among: str = "all") -> Floats:
        if among != "all" and not hasattr(self.classifier, "seen_"):
            raise ValueError("--among is for zero-shot models, which are fitted with --attributes")
        if len(features) == 0:
            return np.empty((0, len(self.classifier.classes_)))
        options = {} if among == "all" else {"among": among}
        return self.classifier.predict_proba(features, **options)


@dataclass(frozen=True, eq=False)
class Input:
    """Images or a file of features. Opening one is quick; `batch` does the slow extraction."""

    path: Path
    content: ImageFolder | FeatureSet

    @classmethod
    def open(
        cls, path: Path, model: Model | None = None, label_column: str | None = None
    ) -> "Input":
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        if path.is_dir():
            folder = list_images(path)
            if folder.ignored:
                say(f"No images, so left out of {path}: {some_of(folder.ignored, 5)}")
            return cls(path, folder)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return cls(path, ImageFolder(path.parent, [path], [path.name], []))
        width = model.classifier.n_features_in_ if model else None
        return cls(path, read_features(path, label_column=label_column, width=width))

    @property
    def items(self) -> list[str]:
        return self.content.items

    @property
    def images(self) -> list[Path] | None:
        return self.content.paths if isinstance(self.content, ImageFolder) else None

    def batch(self, model: Model) -> Extraction:
        if isinstance(self.content, FeatureSet):
            features = _as_fitted(self.content, model.classifier, self.path)
            return Extraction(features, np.arange(len(self.items)), {})
        if model.extractor is None:
            raise ValueError(
                f"{self.path} holds images, but the model was fitted on a file of features: "
                "give features made in the same way"
            )
        return extract(model.extractor, self.content.paths)

    def usable_batch(self, model: Model) -> Extraction:
        """Like `batch`, but name what is skipped, and insist that something is left."""
        batch = self.batch(model)
        if batch.problems:
            say(f"Skipped {len(batch.problems)} of {len(self.items)} images in {self.path}:")
            for position, reason in batch.problems.items():
                say(f"  {self.items[position]}: {reason}")
        if len(batch.usable) == 0:
            raise ValueError(f"{self.path} has no usable image")
        return batch

    def labels(self, file: Path | None = None, column: str | None = None) -> list[Any]:
        """Return a label for every item: the input's own, or those in `file`."""
        labels = self.content.labels if file is None else self.some_labels(file, column)
        if labels is None:
            raise ValueError(
                f"{self.path} has no column or array named {column or 'label'!r}: "
                "name the labels with --label-column, or give a file of them with --labels"
            )
        if bare := [item for item, label in zip(self.items, labels, strict=True) if label is None]:
            raise ValueError(f"{file or self.path} has no label for these items: {some_of(bare)}")
        return labels

    def some_labels(self, file: Path, column: str | None = None) -> list[Any]:
        """Return each item's label in `file`, or None. Without item names, it goes by order."""
        names, given = read_labels(file, label_column=column)
        # Rows without names of their own cannot be looked up by the names in a complete list.
        is_nameless = self.items == [str(n + 1) for n in range(len(self.items))]
        if is_nameless and names and len(names) == len(self.items) and {*names} != {*self.items}:
            names = None
        if names is None:
            if len(given) != len(self.items):
                raise ValueError(
                    f"{file} has {len(given)} labels, but {self.path} has {len(self.items)} items: "
                    "give one for each, or add a column named 'item'"
                )
            return given
        labels: list[Any] = [None] * len(self.items)
        pairs = [pair for pair in zip(names, given, strict=True) if pair[1] is not None]
        positions = self._positions_of([name for name, _ in pairs], file)
        for position, (name, label) in zip(positions, pairs, strict=True):
            if labels[position] not in (None, label):
                raise ValueError(f"{file} gives {name!r} two labels: {labels[position]}, {label}")
            labels[position] = label
        return labels

    def _positions_of(self, names: list[str], file: Path) -> list[int]:
        """An image may go by its path from here or from its folder, or by a unique file name."""
        exact, other = defaultdict(list), defaultdict(list)
        for position, item in enumerate(self.items):
            exact[item].append(position)
            if self.images:
                path = PurePosixPath(item)
                whole = self.images[position]
                for alias in {path.name, path.stem, whole.as_posix(), whole.absolute().as_posix()}:
                    other[unicodedata.normalize("NFC", alias)].append(position)
        keys = [
            name if name in exact else name.replace("\\", "/").removeprefix("./") for name in names
        ]
        found = [exact.get(key) or other.get(key, []) for key in keys]
        if bad := [name for name, options in zip(names, found, strict=True) if len(options) != 1]:
            raise ValueError(f"{file}: not the name of one item in {self.path}: {some_of(bad)}")
        return [options[0] for options in found]


def as_classes(labels: list[Any], classes: Any, source: Path, home: str | Path) -> list[Any]:
    """Spell each label as its class is spelt."""
    try:
        matches = match_names((label for label in labels if label is not None), classes)
    except ValueError as error:
        raise ValueError(f"matching the labels of {source} to {home}: {error}") from None
    return [matches.get(label) for label in labels]


def _as_fitted(data: FeatureSet, classifier: Any, path: Path) -> Any:
    """Return the features that the classifier was fitted on, in its order."""
    if not hasattr(classifier, "classes_"):
        return data.features
    fitted = list(getattr(classifier, "feature_names_in_", []))
    if fitted and data.columns and set(fitted) & set(data.columns):
        position = {name: column for column, name in enumerate(data.columns)}
        if missing := [name for name in fitted if name not in position]:
            raise ValueError(f"{path} lacks columns that the model needs: {some_of(missing)}")
        if extra := sorted(set(data.columns) - set(fitted)):
            say(f"Not features of the model, so left out of {path}: {some_of(extra)}")
        return data.features[:, [position[name] for name in fitted]]
    if (width := data.features[0].shape[-1]) != classifier.n_features_in_:
        raise ValueError(
            f"{path} has {width} features, but the model was fitted on {classifier.n_features_in_}"
        )
    return data.features
