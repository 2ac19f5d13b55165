"""The items that a model's reviews have seen, so that later ones can be told from them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nearclass._checks import Mask
from nearclass.io.atomic import write_text
from nearclass.photos.answers import beside


@dataclass(frozen=True)
class Arrivals:
    """Fingerprints in the order in which they came.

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
        if not (path := _path(model)).exists():
            return cls([])
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise ValueError(f"{path} is damaged: delete it, which loses no answer") from None

    def write(self, model: Path) -> None:
        write_text(_path(model), json.dumps(vars(self)))

    def with_items(self, keys: Iterable[str]) -> "Arrivals":
        known = set(self.keys)
        new = [key for key in keys if key not in known]
        return replace(self, keys=self.keys + new, n_old=len(self.keys)) if new else self

    def with_draw(self, sample: list[str], keys: list[str]) -> "Arrivals":
        return replace(self, draws=[*(d for d in self.draws if d[0] != sample), [sample, keys]])

    def are_new(self, keys: list[str]) -> Mask:
        return self._after(self.n_old, keys) & (self.n_old > 0)

    def are_unaudited(self, keys: list[str]) -> Mask:
        return self._after(self.n_audited, keys)

    def _after(self, n: int, keys: list[str]) -> Mask:
        earlier = set(self.keys[:n])
        return np.array([key not in earlier for key in keys], dtype=bool)


def _path(model: Path) -> Path:
    return beside(model, "seen.json")
