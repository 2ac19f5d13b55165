"""A live review: a model's file and its answers, kept in step with each other and with the disk."""

import copy
import threading
from collections.abc import Collection as Many
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from nearclass._checks import Ints
from nearclass.core.estimator import Can
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import NamedRows
from nearclass.core.statistics import chunks
from nearclass.engine.pool import Pool, sees_alike
from nearclass.evaluation.pages import picture_of
from nearclass.io.csv_output import as_written
from nearclass.io.item_names import Data
from nearclass.io.names import loose
from nearclass.io.outputs import check_output
from nearclass.photos.answers import NO_CLASS, Answers, beside, fingerprints, spelt
from nearclass.photos.arrivals import Arrivals
from nearclass.photos.data import batch_of, set_scale
from nearclass.photos.editing import edit_classes
from nearclass.photos.inputs import Model
from nearclass.photos.replacing import locked
from nearclass.photos.reviewing.audit import PageAudit
from nearclass.photos.reviewing.galleries import Collection, Galleries
from nearclass.photos.reviewing.page import check_pictures


class Sitting:
    """Every call but `picture` is made in a `turn`, which ends with all changes on disk."""

    def __init__(self, path: Path, data: Data, n_audit: int | None, progress: bool) -> None:
        for file in (path, beside(path, "answers.csv")):
            check_output(file, [])
        self.path, self._stamp = path, [_stamp_of(path)]
        self.model = Model.load(path)
        self.model.require(Can.UPDATE, "a live review (without -o)")
        self.model.classifier._check_teachable()
        check_pictures(data)
        set_scale(self.model.extractor, [data])
        batch = batch_of(data, self.model.classifier, self.model.extractor, progress)
        self._features, self._n_items = batch.features, len(batch.usable)
        every_key = fingerprints(data)
        self._keys = [every_key[position] for position in batch.usable]
        self._row_of = {key: row for row, key in enumerate(self._keys)}
        self.collection = Collection.of(data, batch.problems, self._pools(progress))
        self._picture_stamps = [_stamp_of(path) for path in self.collection.paths or []]
        self.audit = PageAudit(self._keys, n_audit)
        self._pooled = copy.copy(self.model.classifier)
        self._lock, self._data, self._arrivals = threading.Lock(), data, Arrivals([])
        self._saved_records = self.model.classifier._records
        with self.turn():
            self._answers.warn_of_slips()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Take turns with other tabs and commands, and first take in what they have written."""
        with self._lock, locked(self.path, lambda: None):
            try:
                if self._stamps() != self._stamp:
                    self._reload()
                yield
                self._stamp = self._stamps()
            except BaseException:  # whatever did not reach the disk is forgotten
                is_saved = self.model.classifier._records is self._saved_records
                self._stamp = self._stamp[:is_saved]
                raise

    def picture(self, row: int, side: int | None) -> Any:
        """Return None for a file that has changed, since an answer would go to the old one."""
        paths, extractor = self.collection.paths or [], self.model.extractor
        if row >= len(paths) or _stamp_of(paths[row])[1:] != self._picture_stamps[row][1:]:
            return None
        return picture_of(paths[row], extractor.scale_ if extractor else None, side)

    def answer(self, rows: Ints, label: str | None, is_audit: bool, is_new: bool) -> None:
        """Note an answer, for `commit`. None withdraws it, and a blank is no class."""
        if is_new:
            edit_classes(self.model, add=[label], by_name=False)
        name = self._class_named(label) if label else NO_CLASS if label == "" else ""
        for row in rows.tolist():
            key = self._keys[row]
            if name != "" or key in self._answers.rows:
                self._answers.give(key, self.collection.items[row], name, is_audit)
        self._has_audited |= is_audit and label is not None

    def edit(self, rename: Mapping[str, str], drop: Many[str], add: Many[str]) -> None:
        rename = {self._class_named(old): new for old, new in rename.items()}
        edit_classes(self.model, rename, [*map(self._class_named, drop)], add)

    def teach_audit(self) -> None:
        """Make lessons of the audit's answers, so that it starts again with the next items."""
        for key in (self._keys[row] for row in self.galleries.audit):
            self._answers.rows[key] = replace(self._answers.rows[key], is_audit=False)

    def commit(self) -> None:
        """Teach the model what the table says, and write both.

        The model goes first: if the table never follows, the next sitting reads it off the model.
        """
        classifier = self.model.classifier
        self._withdraw()
        for only_firsts in (True, False):  # most of a burst gets the label of its first item
            rows, names, given = self._taught()
            wrong = [n for n, name in enumerate(names) if name != given[n]]
            if only_firsts:
                bursts = self.collection.bursts[rows]
                wrong = sorted({(bursts[n], names[n]): n for n in wrong[::-1]}.values())
            if wrong:
                self._keeping_classes(
                    classifier.partial_fit, rows[wrong], [names[n] for n in wrong]
                )
        rows, _, given = self._taught()
        for row, name in zip(rows, given, strict=True):
            self._answers.mark_learnt(self._keys[row], name)
        if is_changed := classifier._records is not self._saved_records:
            Model(classifier, self.model.extractor).save(self.path)
        if self._answers.rows != self._saved_rows:
            self._answers.write()
        if self._has_audited and not self.audit.covers_all:
            self._arrivals = replace(self._arrivals, n_audited=len(self._arrivals.keys))
            self._arrivals.write(self.path)
            self.audit.covers_all = True
        self._mark_saved(is_changed)

    @property
    def _answers(self) -> Answers:
        assert self.model.answers
        return self.model.answers

    def _reload(self) -> None:
        """Where the model was taught elsewhere, the table follows it."""
        old = self.model
        if [_stamp_of(self.path)] == self._stamp[:1]:
            answers = Answers(self.path, old.classifier.classes_.tolist())
            self.model = replace(old, answers=answers)
        else:
            self.model = self._loaded_again(old)
        self._arrivals = (seen := Arrivals.read(self.path)).with_items(self._keys)
        if self._arrivals is not seen:
            self._arrivals.write(self.path)
        self._new_rows = np.flatnonzero(self._arrivals.are_new(self._keys))
        self.audit.covers_all = not self._arrivals.are_unaudited(self._keys).any()
        self._mark_saved(True)
        codes = self._pool().given(self.model.classifier, np.arange(self._n_items), exactly=True)
        for row in np.flatnonzero(codes != UNLABELLED):
            key, name = self._keys[row], self._answers.classes[codes[row]]
            answer = self._answers.rows.get(key)
            if answer is None or "" != answer.label == answer.learnt != spelt(name):
                self._answers.give(key, self.collection.items[row], name)
        self.commit()

    def _loaded_again(self, old: Model) -> Model:
        new = Model.load(self.path)
        new.require(Can.UPDATE, "a live review")
        set_scale(new.extractor, [self._data])
        same_width = new.classifier.n_features_in_ == old.classifier.n_features_in_
        if not same_width or (
            old.extractor and not (new.extractor and new.extractor._is_like(old.extractor))
        ):
            raise ValueError(f"{self.path} now takes other features: start the review again")
        return new

    def _mark_saved(self, is_model_new: bool) -> None:
        self._saved_records = self.model.classifier._records
        self._saved_rows, self._has_audited = dict(self._answers.rows), False
        taught, audit = (self._answers.located(self._row_of, kind) for kind in (False, True))
        self._pool()
        model = copy.copy(self.model.classifier)
        rows = map(self._row_of.get, reversed(self._answers.rows))
        latest = np.array([row for row in rows if row in taught or row in audit], dtype=np.int64)
        self.galleries = Galleries(self.collection, model, taught, audit, latest, self._new_rows)
        if is_model_new:
            self.audit.predictions = None

    def _withdraw(self) -> None:
        """The model forgets a label that is now blank or no class. A blank loses its row too.

        The audit keeps its blank rows, so that those items are not taught instead.
        """
        answers, learnt = self._answers, []
        for key, answer in list(answers.rows.items()):
            if key in self._row_of and (not answer.label or answers.class_of(answer) is NO_CLASS):
                learnt += [self._row_of[key]] * bool(answer.learnt)
                answers.mark_learnt(key, "")
                if not (answer.label or answer.is_audit):
                    del answers.rows[key]
        if learnt:
            self._keeping_classes(self.model.classifier._forget, np.array(learnt))

    def _keeping_classes(self, change: Any, rows: Ints, *labels: Any) -> None:
        """A class would go with its last label, and the digits of the others would shift."""
        change(self._features_at(rows), *labels)
        self.model.classifier._keep_classes(self._answers.classes)

    def _taught(self) -> tuple[Ints, list[Any], list[Any]]:
        """Return the rows whose answers teach, those, and what the model has for them."""
        answers = self._answers.located(self._row_of, is_audit=False)
        taught = {row: name for row, name in answers.items() if name is not NO_CLASS}
        rows, classes = np.fromiter(taught, np.int64), [*self._answers.classes, ""]
        codes = self._pool().given(self.model.classifier, rows)
        return rows, list(taught.values()), [classes[code] for code in codes]

    def _class_named(self, text: str) -> Any:
        classes = self._answers.classes
        exact = (name for name in classes if as_written(name) == text)
        alike = (name for name in classes if loose(name) == loose(text))
        if (name := next(exact, next(alike, None))) is None:
            raise ValueError(f"{text!r} is no longer a class")
        return name

    def _pool(self) -> Pool:
        if not sees_alike(self.model.classifier, self._pooled):
            self.collection = replace(self.collection, pool=Pool.joined(self._pools()))
            self._pooled = copy.copy(self.model.classifier)
        return self.collection.pool

    def _pools(self, progress: bool = False) -> Iterator[Pool]:
        rows, parts = np.arange(self._n_items), chunks(self._n_items)
        for part in tqdm(parts, "guesses", disable=not progress or len(parts) < 2):
            yield Pool.of(self.model.classifier, self._features_at(rows[part]))

    def _features_at(self, rows: Ints) -> Any:
        features = self._features
        if isinstance(features, NamedRows):
            return replace(features, values=features.values[rows])
        return [features[row] for row in rows] if isinstance(features, list) else features[rows]

    def _stamps(self) -> list[tuple[int, ...]]:
        return [_stamp_of(self.path), _stamp_of(self._answers.path)]


def _stamp_of(path: Path) -> tuple[int, ...]:
    state = path.stat() if path.exists() else None
    return (state.st_ino, state.st_size, state.st_mtime_ns) if state else ()
