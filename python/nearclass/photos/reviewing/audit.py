"""The audit as the page runs it: which items it asks about, and what their answers show."""

from itertools import islice
from typing import Any

import numpy as np

from nearclass._checks import Ints
from nearclass.core.labels import UNLABELLED
from nearclass.photos.auditing import LEVEL, USUAL_SIZE, answered_run, audit_order
from nearclass.photos.reviewing.galleries import Card, Galleries
from nearclass.trust import Audit, Certificate
from nearclass.trust.audits import Predictions, RandomSample

_ACCURACY = 0.95  # of the certificate that the page shows
_USUAL_STEP = 20


class PageAudit:
    """`covers_all` is false while some items have come since the audit's last answer."""

    def __init__(self, keys: list[str], least: int | None) -> None:
        self._order, self._least = audit_order(keys).tolist(), least or USUAL_SIZE
        self._size: int | None = None
        self.is_first, self.covers_all = least is not None, False
        self.predictions: Predictions | None = None  # for every item, while the model stays

    def cards(self, galleries: Galleries, n_more: int = 0) -> list[Card]:
        if n_more:
            self._size = len(self._asked(galleries)) + n_more
        return [[row] for row in self._asked(galleries)]

    def summary(self, galleries: Galleries, with_certificate: bool) -> dict[str, Any]:
        """An audit that is not done shows no score, lest one stop while that looks good."""
        run = self._run(galleries)
        is_done = 0 < len(run) == len(self._asked(galleries)) and self.covers_all
        found = {"nAnswers": len(galleries.audit), "size": len(run), "isDone": is_done}
        if galleries.audit and not self.covers_all:
            return found | {"text": "Items have come since the audit. Answer these to extend it."}
        if not is_done:
            return found
        codes = galleries.collection.pool.probabilities(galleries.model, run).argmax(axis=1)
        pairs = zip(galleries.model.classes_[codes].tolist(), run.tolist(), strict=True)
        audit = Audit.of(sum(name == galleries.audit[row] for name, row in pairs), len(run))
        certificate = self._certificate(galleries, run) if with_certificate else {}
        return found | {"accuracy": [audit.accuracy, *audit.interval]} | certificate

    def _certificate(self, galleries: Galleries, run: Ints) -> dict[str, Any]:
        """Say what `sort --accuracy` would, and how many more answers to offer."""
        y = np.full(len(self._order), None)
        y[run] = [galleries.audit[row] for row in run.tolist()]
        model, pool = galleries.model, galleries.collection.pool
        if self.predictions is None:
            given = (pool.given(model, np.arange(len(y)), exactly) for exactly in (True, False))
            self.predictions = Predictions(*galleries.guesses, *(c != UNLABELLED for c in given))
        try:
            predictions = self.predictions.with_answers(galleries.taught, model.classes_)
            sample = RandomSample.checked(model.classes_, predictions, y)
        except ValueError as refusal:
            return {"text": f"This audit is not valid: {refusal}.", "isVoid": True}
        certificate = Certificate.of(sample, _ACCURACY, LEVEL)
        n_left = len(y) - len(galleries.taught) - len(run)
        more = min(certificate.more_answers or _USUAL_STEP, n_left)
        return {"text": str(certificate), "more": more}

    def _asked(self, galleries: Galleries) -> list[int]:
        """New items fall into the same order, and take at least one more answer."""

        def first(n: int) -> list[int]:
            return list(islice((row for row in self._order if row not in galleries.taught), n))

        if self._size is None:  # enough to close an earlier audit's gaps, unless they dwarf it
            near = first(3 * len(galleries.audit))
            ends = (n + 1 for n, row in enumerate(near) if row in galleries.audit)
            self._size = max([self._least, *ends])
        return first(max(self._size, len(self._run(galleries)) + (not self.covers_all)))

    def _run(self, galleries: Galleries) -> Ints:
        return answered_run(self._order, galleries.audit, galleries.taught)
