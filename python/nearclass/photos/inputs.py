"""The two things that every step takes: a model, and a collection with any labels."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nearclass._checks import Ints, some_of
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, is_adapted, is_fitted, kind_of
from nearclass.engine.learner import count_labels
from nearclass.features import Extraction, Extractor, ImageClassifier
from nearclass.io import FeatureSet, ImageFolder
from nearclass.io.data import Data, LabelFile, Options, origin, select_items
from nearclass.io.joins import joined_labels
from nearclass.io.outputs import check_output
from nearclass.io.readers import labels_from, labels_in
from nearclass.photos import routes
from nearclass.photos.answers import NO_CLASS, Answers, Arrivals, fingerprints, fingerprints_of
from nearclass.photos.data import batch_of, check_usable, default_workers, open_data, path_of
from nearclass.store.model_file import load, save
from nearclass.trust.predictions import taught_positions

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

say = logging.getLogger("nearclass").info


@dataclass(frozen=True)
class Model:
    """A classifier, with its extractor if it was fitted on images, and the answers by its file."""

    classifier: Any
    extractor: Extractor | None
    answers: Answers | None = None

    @classmethod
    def of(cls, model: Any, name: Any = "the model") -> "Model":
        """Take a fitted model, or its file."""
        if isinstance(model, Model):
            return model
        if path := path_of(model):
            return cls.load(path)
        if not (isinstance(model, (Classifier, ImageClassifier)) and is_fitted(model)):
            raise ValueError(f"{name} is a {type(model).__name__}, not a fitted classifier")
        if isinstance(model, ImageClassifier):
            return cls(model.classifier_, model.extractor_)
        return cls(model, None)

    @classmethod
    def load(cls, path: Path) -> "Model":
        model = cls.of(load(path), path)
        return replace(model, answers=Answers(path, model.classes))

    def save(self, path: Path) -> None:
        """Write the model, and then any answers. Of those that are there, only an audit's stay."""
        if path.resolve() == Path(os.devnull):  # in which an archive would lose its place
            return
        own = self.answers
        if not (own and own.path.exists()) or (path.exists() and not path.is_file()):
            save(self.as_estimator(), path)
            return
        answers = own if path.resolve() == own.model.resolve() else own.copy_for(path)
        check_output(answers.path, [])
        save(self.as_estimator(), path)
        answers.write()
        if answers is not own:
            Arrivals.read(own.model).write(path)

    def as_estimator(self) -> Any:
        if self.extractor is None:
            return self.classifier
        return ImageClassifier._from_fitted(self.extractor, self.classifier)

    @property
    def classes(self) -> list[Any]:
        return self.classifier.classes_.tolist()

    def can(self, ability: Can) -> bool:
        return ability in kind_of(self.classifier).can

    def require(self, ability: Can, use: str) -> None:
        """Refuse a `use` that needs what this kind of model cannot do."""
        if not self.can(ability):
            able = " or ".join(sorted(routes.methods_that(ability)))
            raise ValueError(
                f"{use} needs a model fitted with --method {able}, "
                f"and this is a {type(self.classifier).__name__}"
            )

    def options(self, among: str) -> dict[str, str]:
        """Return what --among adds to the classifier's `predict_proba`."""
        if among != "all" and not self.can(Can.ZERO_SHOT):
            raise ValueError("--among is for zero-shot models, which are fitted with --attributes")
        return {} if among == "all" else {"among": among}

    def keys_of(self, data: Data) -> list[str]:
        """Return the fingerprints, which take a pass over every file, if answers need them."""
        return fingerprints(data) if self.answers and self.answers.rows else []

    def unlearnt(self, data: Data, keys: list[str]) -> dict[int, Any]:
        """Return the classes that a person gave and the model lacks, by position. None is no class.

        Those are the audit's, any that were changed in the table, and all after a new `fit`.
        """
        if not (answers := self.answers):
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

    def note_labels(self, source: "Input", usable: Ints) -> list[Any]:
        """Add these items' labels to any answers, and return those that may be taught, or None.

        The model never learns from the audit, so a label for one of its items goes only there.
        """
        y, answers = list(source.y), self.answers
        given = [n for n in usable.tolist() if y[n] is not None]
        if given and answers and answers.path.exists():
            keys = fingerprints_of(select_items(source.content, given), source.whole)
            for n, key in zip(given, keys, strict=True):
                answers.give(key, source.items[n], y[n])
                y[n] = None if answers.rows[key].is_audit else y[n]
                answers.mark_learnt(key, "" if y[n] is None else y[n])
        if n_audited := sum(y[n] is None for n in given):
            say(f"{n_audited:,} of these labels go to the audit, which keeps them from the model")
        return [y[n] for n in usable]

    def say_accuracy(self) -> None:
        """Say what the confidence rests on, if the model can learn from labels."""
        classifier, n_labels = self.classifier, count_labels(self.classifier)
        is_checked = self.can(Can.CHECK) and is_adapted(classifier)
        estimate = classifier.check_.estimated_accuracy if is_checked else -1
        if not (self.can(Can.UPDATE) and (estimate >= 0 or self.can(Can.NAMES))):
            return
        # Labels revise the estimate only where the batch was large enough to be kept.
        is_current = estimate >= 0 and (n_labels == 0 or classifier._batch is not None)
        subject = f"The estimated accuracy of {estimate:.0%}" if is_current else "The confidence"
        if n_labels:
            say(f"  {subject} is calibrated on {n_labels:,} labels")
        else:
            say(
                f"  {subject} is a guess, made without labels. To firm it up, and to raise it, "
                "label some items with `nearclass review`"
            )


@dataclass(frozen=True, eq=False)
class Input:
    """Images or a file of features. Opening one is quick; the extraction comes later.

    Attributes:
        content: All that lies at `path`, which is the `whole`, or only its labelled part.
        y: Each item's label or None. All are None until `with_labels` has joined them.
        file: The labels that came apart from the items.
    """

    path: Path
    content: Data
    whole: Data
    y: list[Any]
    file: LabelFile | None
    options: Options
    progress: bool
    warn: Callable[[str], None] = warnings.warn

    @classmethod
    def open(
        cls, source: Any, model: Model | None, labels: Any, progress: bool, options: Options
    ) -> "Input":
        """With a file of `labels`, a column that an option names may be in either file.

        Of columns that go by number, those of the labels and items are then in that file.
        """
        table, theirs = path_of(labels), (options.label_column, options.item_column)
        own = options.without_positions(theirs).where_present() if table else options
        content = open_data(source, model and model.classifier, own)
        path = path_of(source) or Path(origin(content))
        if isinstance(content, ImageFolder):
            content = replace(content, class_folder=options.class_folder or content.class_folder)
            if content.ignored:
                say(f"No images, so left out of {path}: {some_of(content.ignored, 5)}")
        elif table:
            found = content.reading.found
            options = options.without_positions(found).where_present([*options.optional, *found])
        options = options.for_model(model.classifier) if model else options
        file = None
        if labels is not None:
            file = labels_in(table, options) if table else labels_from(labels)
        return cls(path, content, content, [None] * len(content.items), file, options, progress)

    @property
    def items(self) -> list[str]:
        return self.content.items

    def with_labels(self) -> "Input":
        """Take the labels from their file, or else the data's own."""
        if file := self.file or self._metadata():
            say(f"Read {file.path}: {file.reading}")
            return replace(self, y=joined_labels(self.content, file, self.options), file=file)
        if (labels := self.content.labels) is None:
            raise ValueError(
                (isinstance(self.content, FeatureSet) and self.content.reading.ambiguity)
                or f"{self.path} has no column or array named "
                f"{self.options.label_column or 'label'!r}: "
                "name the labels with --label-column, or give a file of them with --labels"
            )
        return replace(self, y=labels)

    def labelled_part(self, must_be_all: bool = False) -> "Input":
        """Keep only the items that have a label."""
        whole = self.with_labels()
        kept = [position for position, label in enumerate(whole.y) if label is not None]
        bare = [item for item, label in zip(self.items, whole.y, strict=True) if label is None]
        if not bare:
            return whole
        if must_be_all:
            raise ValueError(f"{self.path} has no label for these items: {some_of(bare)}")
        if not kept:
            raise ValueError(f"{(self.file or self).path} has no labels filled in")
        say(
            f"Using the {len(kept):,} of {len(self.items):,} items in {self.path} that have a "
            f"label, and not {some_of(bare, 3)}"
        )
        part = select_items(self.content, kept)
        return replace(whole, content=part, y=[whole.y[position] for position in kept])

    def batch(self, model: Model) -> Extraction:
        """Return all the features at once."""
        with default_workers(self.content, model.extractor):
            batch = batch_of(self.content, model.classifier, model.extractor, self.progress)
        self.report(batch.problems)
        return batch

    def report(self, problems: dict[int, str]) -> None:
        """Name what is skipped, and insist that something is left."""
        check_usable(self.content, problems)
        if problems:
            heading = f"Skipped {len(problems)} of {len(self.items)} images in {self.path}:"
            reasons = (f"  {self.items[position]}: {why}" for position, why in problems.items())
            self.warn("\n".join([heading, *reasons]))

    def say_reading(self) -> None:
        if isinstance(self.content, FeatureSet):
            say(f"Read {self.path}: {len(self.items):,} items; {self.content.reading}")

    def _metadata(self) -> LabelFile | None:
        """Read Hugging Face's file of labels, in a folder whose images have no class folders."""
        is_flat = len({item.rpartition("/")[0] for item in self.items}) == 1
        path = next(filter(Path.is_file, (self.path / name for name in METADATA_FILES)), None)
        return labels_in(path, self.options) if path and is_flat else None


def options_of(reading: dict[str, Any]) -> Options:
    """Take a call's keywords for reading files, and refuse any other."""
    return Options.among(vars(Options(**reading)))


def as_list(values: Any) -> list[Any]:
    """Take one name, number or path, or several, or None."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return [] if values is None else [values] if is_one else list(values)
