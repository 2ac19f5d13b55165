"""Two networks' embeddings, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass.core.embeddings import ClassEmbeddings
from nearclass.core.estimator import Can, Input, Records, declare, from_fit, is_fitted
from nearclass.features.deep import DEFAULT_MODEL, DEFAULT_TEXT_MODEL, DeepFeatures, Weights
from nearclass.features.extractor import Extractor
from nearclass.features.outcomes import Outcome, outcomes


@dataclass(frozen=True)
class JoinedWeights:
    first_revision: str
    second_revision: str
    extra_columns: int


@declare("joined-features", takes="images", fitted=JoinedWeights, can=Can.USE_ALL_CORES)
class JoinedFeatures(Extractor):
    """One row per image: the first network's embedding, and then the second's, neither scaled.

    Each image is decoded once, and each network shares its cache with its own `DeepFeatures`.

    Args:
        first: A Hugging Face model's name or folder. It is the one that reads class names.
        second: Another, which needs no text tower.
        device, precision, cache: As in `DeepFeatures`, for both.

    Attributes:
        extra_columns_: Set by `fit`: the width of the second network's embedding, which
            `NameClassifier` takes as `extra_columns`.
    """

    extra_columns_ = from_fit("extra_columns")

    def __init__(
        self,
        first: str = DEFAULT_TEXT_MODEL,
        second: str = DEFAULT_MODEL,
        *,
        device: str | None = None,
        precision: str = "auto",
        cache: bool = True,
    ) -> None:
        self.first = first
        self.second = second
        self.device = device
        self.precision = precision
        self.cache = cache

    def fit(self, X: Any = None, y: Any = None) -> "JoinedFeatures":
        """Record which weights the two stand for now, and the width of the second."""
        first, second = (network.fit() for network in self._networks())
        # Models name their width in many ways, so measure it. One image repays no conversion.
        row = second.set_params(precision="float32").transform([np.zeros((64, 64), np.uint8)])
        self._records = Records(JoinedWeights(first.revision_, second.revision_, row.shape[1]))
        return self

    def encode_names(self, names: Any, *, templates: Any = None) -> ClassEmbeddings:
        """Return each class's unit vector in the first network's space, as `DeepFeatures` does."""
        return self._networks()[0].encode_names(names, templates=templates)

    @property
    def _gives(self) -> Input:
        return "rows"

    @property
    def _summary(self) -> str:
        return f"{self.first} and {self.second} embeddings"

    def _is_like(self, other: Extractor) -> bool:
        return isinstance(other, JoinedFeatures) and all(
            map(DeepFeatures._is_like, self._networks(), other._networks())
        )

    def _outcomes(self, images: Sequence[Any]) -> Iterator[tuple[int, Outcome]]:
        return outcomes(self._networks(), images)

    def _networks(self) -> tuple[DeepFeatures, DeepFeatures]:
        first, second = (
            DeepFeatures(model, device=self.device, precision=self.precision, cache=self.cache)
            for model in (self.first, self.second)
        )
        if not is_fitted(self):
            return first, second
        return (
            first._holding(Weights(self._fitted.first_revision)),
            second._holding(Weights(self._fitted.second_revision)),
        )
