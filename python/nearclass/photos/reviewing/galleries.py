"""What the page shows of a collection: its galleries, the words on each card, and the audit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import chunks
from nearclass.engine.gaussian_process import CANDIDATES
from nearclass.engine.graph import group_copies
from nearclass.engine.learner import count_labels
from nearclass.engine.pool import Pool
from nearclass.evaluation.pages import render
from nearclass.io.data import Data, origin
from nearclass.io.names import as_read_back, as_written
from nearclass.photos.answers import NO_CLASS
from nearclass.photos.auditing import LEVEL, USUAL_SIZE, answered_run, audit_order
from nearclass.photos.data import check_usable
from nearclass.photos.digests import check_images, found_images
from nearclass.photos.predicting import notes_on
from nearclass.search import knn
from nearclass.trust import Audit, Certificate
from nearclass.trust.audits import Predictions, RandomSample
from nearclass.trust.calibration import likely_range

Card = list[int]  # the rows of a burst or a set of copies

_GLANCE = 2000  # the items from which a larger collection's totals are estimated
_MOST_ALIKE, _MOST_CLUSTERED, _LEAST_GROUP = 300, 2000, 3
_FARTHEST = 0.7  # cosine distance within a group of alike items
_ANSWERS_PER_DRAW = 50  # with the same candidates, the queue changes only for a reason
_ACCURACY = 0.95  # of the certificate that the page shows
_USUAL_STEP = 20  # by which an audit grows


class Collection:
    """The usable items, which go by their rows, and the names and problems of the others."""

    def __init__(self, data: Data, problems: dict[int, str], pools: Iterable[Pool]) -> None:
        check_images(data)
        found_images(data, "have no picture on the page")
        check_usable(data, problems)
        usable = [position for position in range(len(data.items)) if position not in problems]
        self._title = as_written(Path(origin(data)).absolute().name)
        self.items = [data.items[n] for n in usable]
        self.paths = [data.paths[n] for n in usable] if data.paths else []
        self.unusable = [(as_read_back(data.items[n]), as_written(p)) for n, p in problems.items()]
        self.shuffled = np.random.default_rng(0).permutation(len(usable))
        self.pool = Pool.joined(pools)
        self.bursts = np.arange(len(usable))  # one number for a burst, or a set of copies
        points, n_classes = self.pool.inputs.points, self.pool.inputs.priors.shape[1]
        if points.shape[1]:
            for part in chunks(len(points)):  # a stretch at a time, as a burst's files lie together
                self.bursts[part] = part.start + group_copies(points[part], n_classes, True)

    def page(self, **data: Any) -> str:
        data["hasPictures"] = bool(self.paths)
        return render("review.html", __package__, title=self._title, data=data)


@dataclass(frozen=True, eq=False)
class Galleries:
    """A collection as one state of the model sees it, with a person's classes for some rows.

    Only `gallery` and `guesses` go through every item, so an answer does not wait for them.
    """

    collection: Collection
    model: Any
    taught: Mapping[int, Any] = field(default_factory=dict)
    audit: Mapping[int, Any] = field(default_factory=dict)
    answers: Mapping[int, Any] = field(default_factory=dict)  # of both kinds, the latest first
    new_rows: Ints = field(default_factory=lambda: np.arange(0))

    def overview(self) -> dict[str, Any]:
        """Return the classes, the galleries' sizes and the estimate of accuracy."""
        model, pool, n_items = self.model, self.collection.pool, len(self.collection.items)
        rows = np.sort(self.collection.shuffled[:_GLANCE])
        (codes, confidences), free = self._guesses_at(rows), rows[self._are_free(rows)]
        counts = np.bincount(self._codes(rows, codes), minlength=len(self._classes))
        sizes, can = {"unsure": len(free)}, kind_of(model).can
        if Can.FLAG_UNKNOWN in can:
            sizes["unknown"] = pool.unknown(model, free).sum()
        if is_adapted(model):
            sizes["changed"] = (pool.unadapted(model, free) != UNLABELLED).sum()
        sizes = {kind: round(size * n_items / len(rows)) for kind, size in sizes.items()}
        counts = (counts * n_items / len(rows)).round().astype(int).tolist()
        estimate, n_labels = float(confidences.mean()), count_labels(model)
        return {
            "nItems": n_items,
            "isEstimate": n_items > len(rows),
            "classes": list(zip(self._classes, counts, strict=False)),
            "sizes": sizes | ({"new": len(self.new_rows)} if len(self.new_rows) else {}),
            "accuracy": [estimate, *likely_range(estimate, n_labels)],
            "nAnswers": len(self.answers),
            "nLabels": n_labels,
            "nOfNoClass": len(self._of_no_class),
            "isAdapted": is_adapted(model),
            "probablyHurt": Can.CHECK in can and is_adapted(model) and model.check_.probably_hurt,
            "unusable": self.collection.unusable,
        }

    def gallery(self, kind: str, of: Any = None) -> list[list[Card]]:
        """Return the cards in groups, of which each starts a page."""
        model, pool = self.model, self.collection.pool
        if kind == "answers":
            return [self._cards(np.fromiter(self.answers, np.int64))]
        if kind == "like":
            rows = np.argsort(-(pool.inputs.points @ pool.inputs.points[of]), kind="stable")
            rows = rows[self._are_free(rows) & (rows != of)][:_MOST_ALIKE]
            return [self._cards(np.append(of, rows))]
        codes, confidences = self.guesses
        rows = np.argsort(confidences, kind="stable")
        is_free = self._are_free(rows)
        free, rows = rows[is_free], np.append(rows[is_free], rows[~is_free])
        if kind == "class" and of in self._classes:
            return [self._cards(rows[self._codes(rows, codes[rows]) == self._classes.index(of)])]
        if kind == "new":
            return [self._cards(rows[np.isin(rows, self.new_rows)])]
        if kind == "changed":
            return [self._cards(free[pool.unadapted(model, free) != UNLABELLED])]
        if kind == "unknown":
            return _in_groups(self._cards(free[pool.unknown(model, free)]), pool.inputs.points)
        if kind == "unsure":
            return [self._cards(free)]
        raise ValueError(f"there is no gallery {of or kind!r}")

    def queue(self, n: int, asked: Ints) -> list[Card]:
        """Return the `n` cards that teach most, after those rows that are being `asked` about."""
        model, pool, bursts = self.model, self.collection.pool, self.collection.bursts
        n_draws = len(self.taught) // _ANSWERS_PER_DRAW
        shuffled = np.roll(self.collection.shuffled, n_draws * CANDIDATES)
        rows = asked = asked[self._are_free(asked)]
        for part in chunks(len(shuffled), most=CANDIDATES):
            more = shuffled[part][self._are_free(shuffled[part])]
            more = more[(pool.given(model, more) == UNLABELLED) & ~pool.strays(model, more)]
            rows = np.append(rows, more[~np.isin(bursts[more], bursts[rows])])
            if len(rows) >= len(asked) + max(n, CANDIDATES // 2):
                break
        rest = rows[len(asked) :]
        rest = rest[np.unique(bursts[rest], return_index=True)[1]]
        is_idle = self._are_like_no_class(rest)
        rows = np.append(asked, rest if is_idle.all() else rest[~is_idle])
        if len(rows) == len(asked):
            return []
        chosen = rows[model._most_informative(pool.inputs_at(model, rows), n, len(asked))]
        cards = (np.flatnonzero(bursts == burst) for burst in bursts[chosen])
        return [card[self._are_free(card)].tolist() for card in cards]

    def describe(self, rows: Ints, is_blind: bool = False) -> list[dict[str, Any]]:
        """The model's guess for an audit's item never reaches the page."""
        model, pool, classes = self.model, self.collection.pool, [*self._classes, None]
        probabilities = pool.probabilities(model, rows)
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
        remarks = notes_on(pool.unknown(model, rows), pool.strays(model, rows))
        before, is_new = pool.unadapted(model, rows), np.isin(rows, self.new_rows)
        cards = []
        for n, row in enumerate(rows.tolist()):
            card = {"name": as_read_back(self.collection.items[row]), "isNew": bool(is_new[n])}
            if (answer := self.answers.get(row)) is not None:
                card["answer"] = "" if answer is NO_CLASS else as_written(answer)
                card["isAudit"] = row in self.audit
            elif not is_blind:
                card["label"], card["second"] = classes[ranks[n, 0]], classes[ranks[n, -1]]
                card["confidence"] = round(float(probabilities[n].max()), 5)
                card["before"], card["remark"] = classes[before[n]], str(remarks[n])
            cards.append(card)
        return cards

    @cached_property
    def guesses(self) -> tuple[Ints, Floats]:
        return self._guesses_at(np.arange(len(self.collection.items)))

    @cached_property
    def _classes(self) -> list[str]:
        """Spelt as in `predict`'s table, since a browser would garble a name that is not UTF-8."""
        return list(map(as_written, self.model.classes_.tolist()))

    @cached_property
    def _of_no_class(self) -> Ints:
        return np.array([row for row, name in self.taught.items() if name is NO_CLASS], np.int64)

    def _are_like_no_class(self, rows: Ints) -> Mask:
        """The model learns nothing from such an answer, and would ask the same again."""
        if not (len(self._of_no_class) and len(rows)):
            return np.zeros(len(rows), dtype=bool)
        points, answered = self.collection.pool.inputs.points, np.fromiter(self.taught, np.int64)
        squares, nearest = knn(points[rows], points[answered])
        return (np.isin(answered[nearest], self._of_no_class) & (squares < 2 * _FARTHEST))[:, 0]

    def _guesses_at(self, rows: Ints) -> tuple[Ints, Floats]:
        """Return each row's class and confidence."""
        pieces = (rows[part] for part in chunks(len(rows), len(self._classes)))
        parts = (self.collection.pool.probabilities(self.model, piece) for piece in pieces)
        codes, confidences = zip(*((p.argmax(axis=1), p.max(axis=1)) for p in parts), strict=True)
        return np.concatenate(codes), np.concatenate(confidences)

    def _are_free(self, rows: Ints) -> Mask:
        return ~np.isin(rows, list(self.answers))

    def _codes(self, rows: Ints, guessed: Ints) -> Ints:
        """Return the person's class for each row, or else the guess. No class comes last."""
        codes, is_answered = guessed.copy(), ~self._are_free(rows)
        code_of = {name: code for code, name in enumerate(self.model.classes_.tolist())}
        codes[is_answered] = [code_of.get(self.answers[r], len(code_of)) for r in rows[is_answered]]
        return codes

    def _cards(self, rows: Ints) -> list[Card]:
        """Join the items of a burst that have one answer, or none. An audit's stay single."""
        cards: dict[Any, Card] = {}
        for row, burst in zip(rows.tolist(), self.collection.bursts[rows].tolist(), strict=True):
            key = row if row in self.audit else (burst, self.taught.get(row))
            cards.setdefault(key, []).append(row)
        return list(cards.values())


class PageAudit:
    """Which items the audit asks about, and what their answers show.

    Attributes:
        covers_all: False while some items have come since the audit's last answer.
        flaw: Why it is void, if the model was taught its items elsewhere.
    """

    def __init__(self, keys: list[str], least: int | None) -> None:
        self._order, self._least = audit_order(keys).tolist(), least or USUAL_SIZE
        self._size: int | None = None
        self.is_first, self.covers_all = least is not None, False
        self.flaw: str | None = None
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
        if self.flaw:
            return found | _void(self.flaw)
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
            return _void(str(refusal))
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


def _void(flaw: str) -> dict[str, Any]:
    return {"text": f"This audit is not valid: {flaw}.", "isVoid": True}


def _in_groups(cards: list[Card], points: Floats) -> list[list[Card]]:
    """Return the groups of alike cards, the largest first, and then the cards that are in none."""
    if len(cards) < _LEAST_GROUP:
        return [cards]
    points = points[[card[0] for card in cards[:_MOST_CLUSTERED]]]
    numbers = fcluster(linkage(points, "complete", "cosine"), _FARTHEST, "distance")
    sizes = np.bincount(numbers)
    largest = np.argsort(-sizes, kind="stable")[: (sizes >= _LEAST_GROUP).sum()]
    groups = [[cards[n] for n in np.flatnonzero(numbers == number)] for number in largest]
    rest = [cards[n] for n in np.flatnonzero(sizes[numbers] < _LEAST_GROUP)]
    return [*groups, rest + cards[_MOST_CLUSTERED:]]
