"""A model's two parts, and opening what it is given while saying what was left out."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import Can, kind_of
from nearclass.features import Extraction, Extractor, ImageClassifier
from nearclass.io import FeatureSet
from nearclass.io.folders import ImageFolder
from nearclass.io.item_names import Data
from nearclass.io.joins import joined_labels, select_items
from nearclass.io.label_files import LabelFile, labels_in
from nearclass.io.options import Options
from nearclass.io.outputs import check_output
from nearclass.photos import routes
from nearclass.photos.answers import NO_CLASS, Answers, fingerprints
from nearclass.photos.arrivals import Arrivals
from nearclass.photos.data import batch_of, open_data, parts_of
from nearclass.photos.listener import Listener
from nearclass.photos.teaching import folder_classes
from nearclass.store.model_file import load, save
from nearclass.trust.taught import taught_positions

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

Labelled = tuple["Input", list[Any]]  # with each item's label, or None


@dataclass(frozen=True)
class Model:
    """A classifier, with its extractor if it was fitted on images, and the answers by its file."""

    classifier: Any
    extractor: Extractor | None
    answers: Answers | None = None

    @classmethod
    def of(cls, model: Any) -> "Model":
        """Take a fitted model, or its file."""
        if isinstance(model, Model):
            return model
        return cls.load(path) if (path := path_of(model)) else cls(*parts_of(model))

    @classmethod
    def load(cls, path: Path) -> "Model":
        saved = load(path)
        try:
            classifier, extractor = parts_of(saved)
        except ValueError:
            raise ValueError(
                f"{path} holds a {type(saved).__name__}, not a fitted classifier"
            ) from None
        return cls(classifier, extractor, Answers(path, classifier.classes_.tolist()))

    def save(self, path: Path) -> None:
        """Write the model, and then any answers. Of those that are there, only an audit's stay."""
        own = self.answers if self.answers and self.answers.path.exists() else None
        answers = (
            own if own is None or path.resolve() == own.model.resolve() else own.copy_for(path)
        )
        if answers and path.is_file():
            check_output(answers.path, [])
        save(self.as_estimator(), path)
        if own and answers and path.is_file():
            answers.write()
            if answers is not own:
                Arrivals.read(own.model).write(path)

    def keys_of(self, data: Data) -> list[str]:
        """Return the fingerprints, which take a pass over every file, if answers need them."""
        return fingerprints(data) if self.answers and self.answers.rows else []

    def unlearnt(self, data: Data, keys: list[str]) -> dict[int, Any]:
        """Return the classes that a person gave and the model lacks, by position. None is no class.

        Those are the audit's, any that were changed in the table, and all after a new `fit`.
        """
        if not ((answers := self.answers) and answers.rows):
            return {}
        answers.warn_of_slips()
        rows = {n: answers.rows[k] for n, k in enumerate(keys) if k in answers.rows}
        if learnt := [n for n, answer in rows.items() if answer.label == answer.learnt]:
            batch = batch_of(select_items(data, learnt), self.classifier, self.extractor, False)
            if len(batch.usable):
                for n in batch.usable[taught_positions(self.classifier, batch.features, True)]:
                    del rows[learnt[n]]
        names = {n: name for n, row in rows.items() if (name := answers.class_of(row)) is not None}
        return {n: None if name is NO_CLASS else name for n, name in names.items()}

    def as_estimator(self) -> Any:
        if self.extractor is None:
            return self.classifier
        return ImageClassifier._from_fitted(self.extractor, self.classifier)

    def require(self, ability: Can, use: str) -> None:
        """Refuse a `use` that needs what this kind of model cannot do."""
        if ability not in (kind := kind_of(self.classifier)).can:
            able = [name for name, other in routes.methods().items() if ability in other.can]
            raise ValueError(
                f"{use} needs a model fitted with --method {' or '.join(sorted(able))}, "
                f"and this is a {kind.estimator.__name__}"
            )

    def options(self, among: str) -> dict[str, str]:
        """Return what --among adds to the classifier's `predict_proba`."""
        if among == "all":
            return {}
        if Can.ZERO_SHOT not in kind_of(self.classifier).can:
            raise ValueError("--among is for zero-shot models, which are fitted with --attributes")
        return {"among": among}


def as_list(values: Any) -> list[Any]:
    """Take one name, number or path, or several, or None."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return [] if values is None else [values] if is_one else list(values)


def path_of(model: Any) -> Path | None:
    return Path(model) if isinstance(model, (str, os.PathLike)) else None


@dataclass(frozen=True, eq=False)
class Input:
    """Images or a file of features. Opening one is quick; the extraction comes later."""

    path: Path
    content: ImageFolder | FeatureSet
    options: Options
    labels_file: Path | None = None
    listener: Listener = field(default_factory=Listener)

    @classmethod
    def open(
        cls,
        path: Path,
        options: Options,
        model: Model | None = None,
        labels: Path | None = None,
        listener: Listener | None = None,
    ) -> "Input":
        """With a file of `labels`, a column that an option names may be in either file.

        Of columns that go by number, those of the labels and items are then in that file.
        """
        theirs = options.label_column, options.item_column
        own = options.without_positions(theirs).where_present() if labels else options
        content = open_data(path, model and model.classifier, own)
        if isinstance(content, ImageFolder):
            content = replace(content, class_folder=options.class_folder)
        elif labels:
            found = content.reading.found
            options = options.without_positions(found).where_present([*options.optional, *found])
        data = cls(path, content, options.for_model(model.classifier) if model else options, labels)
        data = replace(data, listener=listener or data.listener)
        if isinstance(content, ImageFolder) and content.ignored:
            data.listener.say(f"No images, so left out of {path}: {some_of(content.ignored, 5)}")
        return data

    @property
    def items(self) -> list[str]:
        return self.content.items

    @property
    def images(self) -> list[Path] | None:
        return self.content.paths

    def labels(self) -> list[Any]:
        """Return each item's label or None: from the file of labels, or else the data's own."""
        if self._file:
            self.listener.say(f"Read {self._file.path}: {self._file.reading}")
            return joined_labels(self.content, self._file, self.options)
        if (labels := self.content.labels) is not None:
            return labels
        wanted = self.options.label_column or "label"
        raise ValueError(
            (isinstance(self.content, FeatureSet) and self.content.reading.doubt)
            or f"{self.path} has no column or array named {wanted!r}: "
            "name the labels with --label-column, or give a file of them with --labels"
        )

    def new_classes(self) -> frozenset[str]:
        """Return the labels that the file of labels marks as new classes."""
        return self._file.new_classes if self._file else frozenset()

    def sample(self) -> LabelFile | None:
        """Return the file of labels, if one was given."""
        return self._file if self.labels_file else None

    def every_label(self) -> list[Any]:
        labels = self.labels()
        if bare := [item for item, label in zip(self.items, labels, strict=True) if label is None]:
            raise ValueError(f"{self.path} has no label for these items: {some_of(bare)}")
        return labels

    def labelled_part(self) -> Labelled:
        """Return the items that have a label, and their labels."""
        labels = self.labels()
        kept = [position for position, label in enumerate(labels) if label is not None]
        if not kept:
            raise ValueError(f"{self.labels_file or self.path} has no labels filled in")
        if len(kept) == len(labels):
            return self, labels
        bare = [item for item, label in zip(self.items, labels, strict=True) if label is None]
        self.listener.say(
            f"Using the {len(kept):,} of {len(labels):,} items in {self.path} that have a label, "
            f"and not {some_of(bare, 3)}"
        )
        return replace(self, content=select_items(self.content, kept)), [labels[n] for n in kept]

    def say_reading(self) -> None:
        if isinstance(self.content, FeatureSet):
            size = f"{len(self.items):,} items"
            self.listener.say(f"Read {self.path}: {size}; {self.content.reading}")

    @cached_property
    def _file(self) -> LabelFile | None:
        path = self.labels_file or self._metadata()
        return labels_in(path, self.options) if path else None

    def _metadata(self) -> Path | None:
        """Return Hugging Face's file of labels, in a folder whose images have no class folders."""
        if len({item.rpartition("/")[0] for item in self.items}) > 1:
            return None
        return next(filter(Path.is_file, (self.path / name for name in METADATA_FILES)), None)

    def names_of(self, batch: Extraction) -> list[str]:
        return [self.items[position] for position in batch.usable]

    def workers(self, model: Model) -> AbstractContextManager[None]:
        is_folder = isinstance(self.content, ImageFolder)
        return self.listener.workers(model.extractor if is_folder else None, len(self.items))

    def usable_batch(self, model: Model) -> Extraction:
        """Return all the features at once."""
        progress = self.listener.progress
        with self.workers(model):
            batch = batch_of(self.content, model.classifier, model.extractor, progress)
        self.check_usable(batch.problems)
        return batch

    def check_usable(self, problems: dict[int, str]) -> None:
        """Name what is skipped, and insist that something is left."""
        if problems:
            heading = f"Skipped {len(problems)} of {len(self.items)} images in {self.path}:"
            reasons = (f"  {self.items[position]}: {why}" for position, why in problems.items())
            self.listener.warn("\n".join([heading, *reasons]))
        if len(problems) == len(self.items):
            raise ValueError(f"{self.path} has no usable image")


def meant_classes(data: Input, labels: list[Any], classes: list[Any]) -> list[Any]:
    """Return the labels that may be new without --new-class: a table's marked ones, or folders."""
    folders = [] if data.labels_file else folder_classes(data.content, labels, classes)
    return [*sorted(data.new_classes()), *folders]
