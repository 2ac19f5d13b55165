"""What lies beside a model: a person's answers, and the items seen, under their fingerprints."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Mask, some_of
from nearclass.io.names import as_read_back, loose
from nearclass.io.outputs import any_private, csv_text, unescaped, write_text
from nearclass.io.rows import open_rows

NO_CLASS: Any = object()  # the answer for an item that is of none of the classes

_HEADER = ("item", "label", "audit", "time", "learnt", "fingerprint")
_NONE_OF = re.compile(r"none of (\d+) classes")


@dataclass(frozen=True)
class Answer:
    """A row of the table. A blank `label` withdraws it.

    Attributes:
        learnt: The label that the model had for it when the table was written. So a `label` that
            differs was changed in the table, and a model that differs was taught elsewhere.
        notes: The cells of any columns that a person has added.
    """

    item: str
    label: str
    is_audit: bool = False
    time: str = ""
    learnt: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)


class Answers:
    """The answers for the model at a path, by fingerprint, which has these `classes`."""

    def __init__(self, model: Path, classes: Iterable[Any]) -> None:
        self.model, self.path = model, beside(model, "answers.csv")
        self.rows = dict(_read(self.path)) if self.path.exists() else {}
        self._set_classes(classes)

    def _set_classes(self, classes: Iterable[Any]) -> None:
        self.classes = list(classes)
        self._exact = {spelt(name): name for name in self.classes}
        self._similar = {loose(text): name for text, name in self._exact.items()}

    def class_of(self, answer: Answer) -> Any:
        """Return None if it names no class. In the audit, "none" lapses when a class is added."""
        if answer.label not in self._exact and (none := _NONE_OF.fullmatch(answer.label)):
            return None if answer.is_audit and int(none[1]) < len(self.classes) else NO_CLASS
        other = NO_CLASS if loose(answer.label) == "unknown" else None
        return self._exact.get(answer.label, self._similar.get(loose(answer.label), other))

    def warn_of_slips(self) -> None:
        slips = [
            f"{answer.item}: {answer.label}"
            for key, answer in self.rows.items()
            if answer.label and not _NONE_OF.fullmatch(answer.label)
            if self.class_of(answer) is None or key.startswith(" ")
        ]
        if slips:
            message = f"these rows of {self.path} lack a class or a fingerprint, and do not count"
            remedy = "Correct them, or add their classes with `nearclass update --new-class`"
            warnings.warn(f"{message}: {some_of(slips)}. {remedy}", stacklevel=3)

    def copy_for(self, model: Path) -> "Answers":
        other = Answers(model, self.classes)
        other.rows = {key: row for key, row in other.rows.items() if row.is_audit} | self.rows
        return other

    def located(self, row_of: Mapping[str, int], is_audit: bool) -> dict[int, Any]:
        """Return the class of each item that has an answer of this kind, by its row."""
        own = ((key, answer) for key, answer in self.rows.items() if answer.is_audit == is_audit)
        found = ((row_of[key], self.class_of(answer)) for key, answer in own if key in row_of)
        return {row: name for row, name in found if name is not None}

    def give(self, key: str, item: str, name: Any, is_audit: bool = False) -> None:
        """Record an item's class. The audit's items stay so, or its mistakes could be taught."""
        old = self.rows.pop(key, Answer("", ""))  # so that the latest is last
        is_audit = old.is_audit or (is_audit and self.class_of(old) is None)
        time = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        label = f"none of {len(self.classes)} classes" if name is NO_CLASS else spelt(name)
        self.rows[key] = replace(old, item=spelt(item), label=label, is_audit=is_audit, time=time)

    def mark_learnt(self, key: str, name: Any) -> None:
        self.rows[key] = replace(self.rows[key], learnt=spelt(name))

    def follow(self, names: Mapping[Any, Any], classes: Iterable[Any]) -> None:
        """Rename the answers' classes. A dropped class's items are now of no class."""
        found = {key: self.class_of(answer) for key, answer in self.rows.items()}
        n_kept = len(set(names.values()) - {None})
        self._set_classes(classes)
        for key, old in found.items():
            answer, new = self.rows[key], names.get(old)
            if new is not None:
                learnt = spelt(new) if answer.learnt == answer.label else answer.learnt
                self.rows[key] = replace(answer, label=spelt(new), learnt=learnt)
            elif old is not None:
                self.rows[key] = replace(answer, label=f"none of {n_kept} classes", learnt="")
            elif _NONE_OF.fullmatch(answer.label):  # which has lapsed, and must not revive
                self.rows[key] = replace(answer, label="")

    def write(self) -> None:
        if not (self.rows or self.path.exists()):
            return
        notes = list(dict.fromkeys(name for answer in self.rows.values() for name in answer.notes))
        lines = []
        for key, row in self.rows.items():
            audit, fingerprint = "yes" if row.is_audit else "no", key.partition(" ")[0]
            more = [row.notes.get(name, "") for name in notes]
            lines.append([row.item, row.label, audit, row.time, row.learnt, fingerprint, *more])
        text = csv_text([*_HEADER, *notes], lines)
        write_text(self.path, text, private=self.model.exists() and any_private([self.model]))


@dataclass(frozen=True)
class Arrivals:
    """The fingerprints that a model's reviews have seen, in the order in which they came.

    Attributes:
        n_old: How many came before the latest did, or 0 if all came together.
        n_audited: How many had come when the audit last got an answer.
        draws: For each table from `suggest --random`, its items and all that it was drawn from.
    """

    keys: list[str]
    n_old: int = 0
    n_audited: int = 0
    draws: list[list[list[str]]] = field(default_factory=list)

    @classmethod
    def read(cls, model: Path) -> "Arrivals":
        if not (path := beside(model, "seen.json")).exists():
            return cls([])
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise ValueError(f"{path} is damaged: delete it, which loses no answer") from None

    def write(self, model: Path) -> None:
        write_text(beside(model, "seen.json"), json.dumps(vars(self)))

    def with_items(self, keys: Iterable[str]) -> "Arrivals":
        known = set(self.keys)
        new = [key for key in keys if key not in known]
        return replace(self, keys=self.keys + new, n_old=len(self.keys)) if new else self

    def with_draw(self, sample: list[str], keys: list[str]) -> "Arrivals":
        return replace(self, draws=[*(d for d in self.draws if d[0] != sample), [sample, keys]])

    def are_new(self, keys: list[str]) -> Mask:
        return np.isin(keys, np.array(self.keys[: self.n_old], str), invert=True) & (self.n_old > 0)

    def are_unaudited(self, keys: list[str]) -> Mask:
        return np.isin(keys, np.array(self.keys[: self.n_audited], str), invert=True)


def beside(model: Path, ending: str) -> Path:
    model = model.resolve()
    return model.with_name(f"{model.name.removesuffix('.npz')}.{ending}")


def spelt(name: Any) -> str:
    """Spell a name so that a table, and a browser, give it back as it is."""
    return as_read_back(str(name))


def _read(path: Path) -> Iterator[tuple[str, Answer]]:
    (_, header), *rows = open_rows(path, None).first(None).items() or [(1, list(_HEADER))]
    header += [""] * (max((len(cells) for _, cells in rows), default=0) - len(header))
    header = [loose(name) if loose(name) in _HEADER else name for name in header]
    header = [
        h if h and h not in header[:n] else f"{h or 'column'} {n + 1}" for n, h in enumerate(header)
    ]
    if missing := [name for name in _HEADER if name not in header]:
        raise ValueError(
            f"{path} is where the model's answers are kept, but its first row lacks the column "
            f"{missing[0]!r}: put that back, or move the file away"
        )
    for line, cells in rows:
        notes = dict(zip(header, map(unescaped, cells), strict=False))
        item, label, audit, time, learnt, key = (notes.pop(name, "") for name in _HEADER)
        is_audit = audit.lower() in ("yes", "true", "1")
        # A row without a fingerprint stands for no item, but is kept.
        yield key or f" {line}", Answer(item, label, is_audit, time, learnt, notes)
