"""Opening the paths on a command line, and saying what was left out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.cli import routes
from nearclass.cli.common import default_workers, say, show_progress
from nearclass.core.estimator import Can, kind_of
from nearclass.features import Extraction, Extractor, ImageClassifier
from nearclass.io import FeatureSet
from nearclass.io.folders import ImageFolder
from nearclass.io.joins import given_labels, select_items
from nearclass.photos.data import batch_of, open_data, parts_of
from nearclass.store.model_file import load, save


@dataclass(frozen=True)
class Model:
    """A classifier, with its extractor if it was fitted on images."""

    classifier: Any
    extractor: Extractor | None

    @classmethod
    def load(cls, path: Path) -> "Model":
        saved = load(path)
        try:
            return cls(*parts_of(saved))
        except ValueError:
            raise ValueError(
                f"{path} holds a {type(saved).__name__}, not a fitted classifier"
            ) from None

    def save(self, path: Path) -> None:
        save(self.as_estimator(), path)
        say(f"Wrote {path}")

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


@dataclass(frozen=True, eq=False)
class Input:
    """Images or a file of features. Opening one is quick; `batch` does the slow extraction."""

    path: Path
    content: ImageFolder | FeatureSet

    @classmethod
    def open(
        cls, path: Path, model: Model | None = None, label_column: str | None = None
    ) -> "Input":
        width = model.classifier.n_features_in_ if model else None
        content = open_data(path, label_column=label_column, width=width)
        if isinstance(content, ImageFolder) and content.ignored:
            say(f"No images, so left out of {path}: {some_of(content.ignored, 5)}")
        return cls(path, content)

    @property
    def items(self) -> list[str]:
        return self.content.items

    @property
    def images(self) -> list[Path] | None:
        return self.content.paths

    def labelled_part(self, file: Path | None, column: str | None) -> tuple["Input", list[Any]]:
        """Return the items that have a label, and their labels."""
        labels = given_labels(self.content, file, column)
        kept = [position for position, label in enumerate(labels) if label is not None]
        if not kept:
            raise ValueError(f"{file or self.path} has no labels filled in")
        if len(kept) == len(labels):
            return self, labels
        say(f"Using the {len(kept):,} of {len(labels):,} items in {self.path} that have a label")
        return Input(self.path, select_items(self.content, kept)), [labels[n] for n in kept]

    def names_of(self, batch: Extraction) -> list[str]:
        return [self.items[position] for position in batch.usable]

    def batch(self, model: Model) -> Extraction:
        with default_workers(model.extractor, len(self.items)):
            return batch_of(self.content, model.classifier, model.extractor, show_progress())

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
