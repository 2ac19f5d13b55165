"""The audit as the page runs it: which items it asks about, and what their answers show."""

from itertools import islice
from typing import Any

import numpy as np

from nearclass._checks import Ints
from nearclass.core.labels import UNLABELLED
from nearclass.photos.auditing import LEVEL, answered_run, audit_order
from nearclass.photos.reviewing.galleries import Card, Galleries
from nearclass.trust import Audit, Certificate
from nearclass.trust.random_sample import Predictions, RandomSample

USUAL_SIZE = 60  # without a mistake, 59 answers certify an accuracy of 95%

_ACCURACY = 0.95  # of the certificate that the page shows
_USUAL_STEP = 20


class PageAudit:
    """`covers_all` is false while some items have come since the audit's last answer."""

    def __init__(self, keys: list[str], size: int | None) -> None:
        self._order, self.size, self.is_first = audit_order(keys).tolist(), size, size is not None
        self.covers_all = False
        self.predictions: Predictions | None = None  # for every item, while the model stays

    def cards(self, galleries: Galleries, n_more: int = 0) -> list[Card]:
        n_run = len(self._run(galleries))
        size = max(self.size or USUAL_SIZE, len(galleries.audit), n_run + (not self.covers_all))
        self.size = size + n_more
        untaught = (row for row in self._order if row not in galleries.taught)
        return [[row] for row in islice(untaught, self.size)]

    def summary(self, galleries: Galleries) -> dict[str, Any]:
        """Score the model on the sample alone, which is quick."""
        run = self._run(galleries) if self.covers_all else np.arange(0)
        found: dict[str, Any] = {"nAnswers": len(galleries.audit), "size": len(run)}
        if len(run):
            model = galleries.model
            codes = galleries.collection.pool.probabilities(model, run).argmax(axis=1)
            pairs = zip(model.classes_[codes].tolist(), run.tolist(), strict=True)
            audit = Audit.of(sum(name == galleries.audit[row] for name, row in pairs), len(run))
            found["accuracy"] = [audit.accuracy, *audit.interval]
        return found

    def outlook(self, galleries: Galleries) -> dict[str, Any]:
        """Say what `sort --accuracy` would, and how many more answers to offer."""
        if galleries.audit and not self.covers_all:
            return {"text": "Items have come since the audit. Answer these to extend it to them."}
        if len(run := self._run(galleries)) == 0:
            return {"text": ""}
        y = np.full(len(self._order), None)
        y[run] = [galleries.audit[row] for row in run.tolist()]
        try:
            sample = RandomSample.checked(galleries.model.classes_, self._predictions(galleries), y)
        except ValueError as refusal:
            return {"text": f"This audit is not valid: {refusal}."}
        certificate = Certificate.of(sample, _ACCURACY, LEVEL)
        gap = " Answers after a skipped item do not count yet." * (len(run) < len(galleries.audit))
        return {"text": f"{certificate}{gap}", "more": certificate.more_answers or _USUAL_STEP}

    def _run(self, galleries: Galleries) -> Ints:
        return answered_run(self._order, galleries.audit, galleries.taught)

    def _predictions(self, galleries: Galleries) -> Predictions:
        if self.predictions is None:
            pool, rows = galleries.collection.pool, np.arange(len(self._order))
            given = (pool.given(galleries.model, rows, exactly) for exactly in (True, False))
            self.predictions = Predictions(*galleries.guesses, *(c != UNLABELLED for c in given))
        return self.predictions.with_answers(galleries.taught, galleries.model.classes_)
