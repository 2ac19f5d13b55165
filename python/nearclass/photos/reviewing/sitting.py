"""A live review: a model's file and its answers, kept in step with each other and with the disk."""

import copy
import threading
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
from nearclass.core.statistics import chunks
from nearclass.engine.pool import Pool, sees_alike
from nearclass.evaluation.pages import picture_of
from nearclass.io.data import Data, Options
from nearclass.io.names import as_written, loose
from nearclass.io.outputs import check_output
from nearclass.photos.answers import NO_CLASS, Answers, Arrivals, beside, spelt
from nearclass.photos.auditing import why_void
from nearclass.photos.data import Input, select_rows
from nearclass.photos.model import Model
from nearclass.photos.replacing import locked
from nearclass.photos.reviewing.galleries import Collection, Galleries, PageAudit
from nearclass.photos.updating import edit_classes


class Sitting:
    """Every call but `picture` is made in a `turn`, which ends with all changes on disk."""

    def __init__(self, path: Path, data: Data, n_audit: int | None, progress: bool) -> None:
        self.path, self._files = path, (path, beside(path, "answers.csv"))
        self._source = Input(data, None, None, progress, Options())
        for file in self._files:
            check_output(file, [])
        self._stamps = [_stamp_of(path)]  # of those files that are on the disk as they are here
        self.model = self._load()
        self.model.classifier._check_teachable()
        batch = self.model.extract(data, progress)
        self._features, self._rows = batch.features, np.arange(len(batch.usable))
        self.collection = Collection(data, batch.problems, self._pools(progress))
        self._picture_stamps = list(map(_stamp_of, self.collection.paths))
        self._keys = [self._source.keys[position] for position in batch.usable]
        self._row_of = {key: row for row, key in enumerate(self._keys)}
        self._pooled = copy.copy(self.model.classifier)
        self.galleries = Galleries(self.collection, self._pooled)
        self.audit, self._lock = PageAudit(self._keys, n_audit), threading.Lock()
        with self.turn():
            self._answers.warn_of_slips()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Take turns with other tabs and commands, and first take in what they have written."""
        with self._lock, locked(self.path):
            try:
                if list(map(_stamp_of, self._files)) != self._stamps:
                    self._reload()
                yield
                self._stamps = list(map(_stamp_of, self._files))
            except BaseException:  # whatever did not reach the disk is forgotten
                self._stamps = self._stamps[:1] if self._is_model_saved() else []
                raise

    def picture(self, row: int, side: int | None) -> Any:
        """Return None for a file that has changed, since an answer would go to the old one."""
        paths, extractor = self.collection.paths, self.model.extractor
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

    def edit(self, rename: Mapping[str, str], drop: list[str], add: list[str], teach: bool) -> None:
        """Edit the classes. To `teach` the audit's answers starts it again with the next items."""
        rename = {self._class_named(old): new for old, new in rename.items()}
        edit_classes(self.model, rename, [*map(self._class_named, drop)], add)
        if teach:
            self.audit.flaw = None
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
                self._change(classifier.partial_fit, rows[wrong], [names[n] for n in wrong])
        rows, _, given = self._taught()
        for row, name in zip(rows, given, strict=True):
            self._answers.mark_learnt(self._keys[row], name)
        if not self._is_model_saved():
            Model(classifier, self.model.extractor).save(self.path)
        if self._answers.rows != self._saved_rows:
            self._answers.write()
        if self._has_audited and not self.audit.covers_all:
            draws = Arrivals.read(self.path).draws  # `suggest` may have added one meanwhile
            replace(self._seen, n_audited=len(self._seen.keys), draws=draws).write(self.path)
            self.audit.covers_all = True
        self._mark_saved()

    def _load(self) -> Model:
        model = Model.of(self.path)
        model.require(Can.UPDATE, "a live review (without -o)")
        model.set_scale(self._source)
        return model

    def _reload(self) -> None:
        """Where the model was taught elsewhere, the table follows it."""
        new = old = self.model
        if [_stamp_of(self.path)] != self._stamps[:1]:
            new = self._load()
            is_like = not old.extractor or (new.extractor and new.extractor._is_like(old.extractor))
            if not is_like or new.classifier.n_features_in_ != old.classifier.n_features_in_:
                raise ValueError(f"{self.path} now takes other features: start the review again")
        self._answers = Answers(self.path, new.classes)
        self.model = replace(new, answers=self._answers)
        self._seen = (earlier := Arrivals.read(self.path)).with_items(self._keys)
        if self._seen is not earlier:
            self._seen.write(self.path)
        self._new_rows = np.flatnonzero(self._seen.are_new(self._keys))
        self.audit.covers_all = not self._seen.are_unaudited(self._keys).any()
        self._mark_saved()
        codes = self._pool().given(self.model.classifier, self._rows, exactly=True)
        for row in np.flatnonzero(codes != UNLABELLED):
            key, name = self._keys[row], self._answers.classes[codes[row]]
            answer = self._answers.rows.get(key)
            if answer is None or "" != answer.label == answer.learnt != spelt(name):
                self._answers.give(key, self.collection.items[row], name)
        self.commit()
        self.audit.flaw = why_void(self.model, self._source)

    def _is_model_saved(self) -> bool:
        return self.model.classifier._records is self.galleries.model._records

    def _mark_saved(self) -> None:
        """The galleries show what is on the disk."""
        if not self._is_model_saved():
            self.audit.predictions = None
        self._saved_rows, self._has_audited = dict(self._answers.rows), False
        taught, audit = (self._answers.located(self._row_of, kind) for kind in (False, True))
        both, latest_first = taught | audit, map(self._row_of.get, reversed(self._answers.rows))
        answers = {row: both[row] for row in latest_first if row in both}
        self._pool()
        model = copy.copy(self.model.classifier)
        self.galleries = Galleries(self.collection, model, taught, audit, answers, self._new_rows)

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
            self._change(self.model.classifier._forget, np.array(learnt))

    def _change(self, change: Any, rows: Ints, *labels: Any) -> None:
        """Keep a class that loses its last label, or the digits of the others would shift."""
        change(select_rows(self._features, rows), *labels)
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
            self.collection.pool = Pool.joined(self._pools())
            self._pooled = copy.copy(self.model.classifier)
        return self.collection.pool

    def _pools(self, progress: bool = False) -> Iterator[Pool]:
        parts = chunks(len(self._rows))
        for part in tqdm(parts, "guesses", disable=not progress or len(parts) < 2):
            yield Pool.of(self.model.classifier, select_rows(self._features, self._rows[part]))


def _stamp_of(path: Path) -> tuple[int, ...]:
    state = path.stat() if path.exists() else None
    return (state.st_ino, state.st_size, state.st_mtime_ns) if state else ()
