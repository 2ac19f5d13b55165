"""A model as every step takes it: how it sees a collection, and the answers beside its file."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from joblib.parallel import cpu_count, get_active_backend

from nearclass._checks import Ints
from nearclass._spool import release_pages
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, is_adapted, is_fitted, kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import NamedRows
from nearclass.core.parallel import dask_client, parallel_map, worker_count, workers
from nearclass.core.statistics import chunks
from nearclass.engine.learner import count_labels
from nearclass.features import Extraction, Extractor, ImageClassifier
from nearclass.features.extractor import progress_bar
from nearclass.io import FeatureSet, ImageFolder, match_columns
from nearclass.io.data import Data, select_items
from nearclass.io.joins import column_order
from nearclass.io.outputs import check_output
from nearclass.photos import routes
from nearclass.photos.answers import NO_CLASS, Answer, Answers, Arrivals
from nearclass.photos.data import Input, check_extractor, check_usable, path_of, say
from nearclass.photos.digests import fingerprints_at, recorded_extractor
from nearclass.store.model_file import load, save

# A command starts workers unasked. A program's are its own affair.
may_start_workers = ContextVar("may_start_workers", default=False)

_IMAGES_PER_WORKER = 64  # fewer do not repay starting one
_IMAGES_AT_ONCE = 256  # for each worker


@dataclass(frozen=True)
class Model:
    """A classifier, with its extractor if it was fitted on images, and the answers by its file."""

    classifier: Any
    extractor: Extractor | None
    answers: Answers | None = None
    # One folder may be both the source and the batch.
    warn_once: Callable[[str], None] = field(default_factory=lambda: cache(warnings.warn))

    @classmethod
    def of(cls, model: Any) -> "Model":
        """Take a fitted model, or its file."""
        model = load(path) if (path := path_of(model)) else model
        if not (isinstance(model, (Classifier, ImageClassifier)) and is_fitted(model)):
            kind = type(model).__name__
            raise ValueError(f"{path or 'the model'} is a {kind}, not a fitted classifier")
        answers = Answers(path, model.classes_.tolist()) if path else None
        if isinstance(model, ImageClassifier):
            return cls(model.classifier_, model.extractor_, answers)
        return cls(model, None, answers)

    def save(self, path: Path) -> None:
        """Write the model, and then any answers. Of those that are there, only an audit's stay."""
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

    def set_scale(self, *sources: Input) -> None:
        """Give an extractor that has no scale yet that of the data to learn from."""
        if self.extractor:
            folders = (source.data for source in sources if isinstance(source.data, ImageFolder))
            images = [path for folder in folders for path in folder.paths]
            makers = filter(None, (recorded_extractor(source.data) for source in sources))
            self.extractor._records = self.extractor._scaled_to(images, makers)._records

    def workers(self, n_images: int) -> AbstractContextManager[None]:
        """Use all cores, unless the user has chosen workers or the extractor needs none."""
        if not (may_start_workers.get() and self.extractor):
            return nullcontext()
        has_chosen = get_active_backend()[1] is not None or dask_client()
        if has_chosen or Can.USE_ALL_CORES in kind_of(self.extractor).can:
            return nullcontext()
        # Processes, not threads: a thread still inside OpenCV after Ctrl-C would abort the exit.
        return workers(min(cpu_count(), 1 + n_images // _IMAGES_PER_WORKER))

    def extract(self, data: Data, progress: bool = False) -> Extraction:
        """Return all the features at once."""
        check_extractor(data, self.extractor)
        if isinstance(data, FeatureSet):
            return Extraction(match_columns(data, self.classifier), np.arange(len(data.items)), {})
        assert self.extractor
        with self.workers(len(data.paths)):
            return self.extractor.extract(data.paths, progress=progress)

    def batch(self, source: Input) -> Extraction:
        """Extract, and report what is skipped."""
        batch = self.extract(source.data, source.progress)
        self.report(source, batch.problems)
        return batch

    def report(self, source: Input, problems: dict[int, str]) -> None:
        """Name what is skipped, and insist that something is left."""
        check_usable(source.data, problems)
        if problems:
            heading = f"Skipped {len(problems)} of {len(source.items)} images in {source.path}:"
            reasons = (f"  {source.items[position]}: {why}" for position, why in problems.items())
            self.warn_once("\n".join([heading, *reasons]))

    def pieces(self, use: Callable[[Any], Any], data: Data, progress: bool) -> Iterator[Extraction]:
        """Yield a piece at a time, so that memory does not grow, with `use(features)` as features.

        Any workers share the extraction of images, or else the pieces of a file.
        """
        check_extractor(data, self.extractor)
        if isinstance(data, FeatureSet):
            yield from parallel_map(_used, use, _pieces_of(data, self.classifier))
            return
        assert self.extractor
        with self.workers(len(paths := data.paths)):
            step = _IMAGES_AT_ONCE * worker_count()
        with progress_bar(len(paths), progress) as bar:
            for start in range(0, len(paths), step):
                with self.workers(len(paths)):  # which must not last through a `yield`
                    piece = _used(use, self.extractor._extract(paths[start : start + step], bar))
                problems = {start + position: why for position, why in piece.problems.items()}
                yield Extraction(piece.features, start + piece.usable, problems)

    def gather(self, use: Callable[[Any], Any], source: Input) -> Extraction:
        """Return the pieces as one, whose features are the list of their results."""
        pieces = list(self.pieces(use, source.data, source.progress))
        problems = {position: why for piece in pieces for position, why in piece.problems.items()}
        check_usable(source.data, problems)
        results = [piece.features for piece in pieces if len(piece.usable)]
        return Extraction(results, np.concatenate([piece.usable for piece in pieces]), problems)

    def taught_among(self, data: Data, positions: list[int]) -> dict[int, int]:
        """Find the items that the model holds a label for, each with its place among its labels."""
        if not (positions and len((batch := self.extract(select_items(data, positions))).usable)):
            return {}
        places = self.classifier._recognise(self.classifier._check_items(batch.features), True)
        found = zip(batch.usable, places.tolist(), strict=True)
        return {positions[n]: place for n, place in found if place != UNLABELLED}

    def answered(self, source: Input) -> dict[int, Answer]:
        """Return the answers that count, by their items' positions."""
        if not ((answers := self.answers) and answers.rows):
            return {}
        rows = {n: answers.rows[key] for n, key in enumerate(source.keys) if key in answers.rows}
        return {n: answer for n, answer in rows.items() if answers.class_of(answer) is not None}

    def unlearnt(self, source: Input) -> dict[int, Any]:
        """Return the classes that a person gave and the model lacks, by position. None is no class.

        Those are the audit's, any that were changed in the table, and all after a new `fit`.
        """
        if not self.answers:
            return {}
        self.answers.warn_of_slips()
        rows = self.answered(source)
        learnt = self.taught_among(source.data, [n for n, a in rows.items() if a.label == a.learnt])
        names = {n: self.answers.class_of(answer) for n, answer in rows.items() if n not in learnt}
        return {n: None if name is NO_CLASS else name for n, name in names.items()}

    def note_labels(self, source: Input, usable: Ints) -> list[Any]:
        """Add these items' labels to any answers, and return those that may be taught, or None.

        The model never learns from the audit, so a label for one of its items goes only there.
        """
        y, answers = list(source.y), self.answers
        given = [n for n in usable.tolist() if y[n] is not None]
        if given and answers and answers.path.exists():
            keys = fingerprints_at(source.whole, [source.positions[n] for n in given])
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
            remedy = "To firm it up, and to raise it, label some items with `nearclass review`"
            say(f"  {subject} is a guess, made without labels. {remedy}")


def _used(use: Callable[[Any], Any], piece: Extraction) -> Extraction:
    return replace(piece, features=use(piece.features) if len(piece.usable) else [])


def _pieces_of(data: FeatureSet, classifier: Any) -> Iterator[Extraction]:
    columns = list(getattr(classifier, "feature_names_in_", []))
    order = column_order(data, columns, classifier.n_features_in_)
    positions = np.arange(len(data.items))
    most = _IMAGES_AT_ONCE if data.features[0].ndim == 2 else None  # for bags
    for rows in chunks(len(positions), len(classifier.classes_), most):
        features = data.features[rows] if order is None else data.features[rows][:, order]
        yield Extraction(NamedRows(features, columns) if columns else features, positions[rows], {})
        release_pages()
