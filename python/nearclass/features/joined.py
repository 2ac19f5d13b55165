"""Two networks' embeddings, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass.core.embeddings import ClassEmbeddings
from nearclass.core.estimator import Can, Input, declare, from_fit, is_fitted
from nearclass.features.deep import DEFAULT_MODEL, DEFAULT_TEXT_MODEL, DeepFeatures, Weights
from nearclass.features.extractor import Extractor, Scaled
from nearclass.features.outcomes import Outcome, outcomes


@dataclass(frozen=True)
class JoinedWeights(Scaled):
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
        crop, scale, device, precision, cache: As in `DeepFeatures`, for both.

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
        crop: bool = False,
        scale: Any = "auto",
        device: str | None = None,
        precision: str = "auto",
        cache: bool = True,
    ) -> None:
        self.first = first
        self.second = second
        self.crop = crop
        self.scale = scale
        self.device = device
        self.precision = precision
        self.cache = cache

    def encode_names(self, names: Any, *, templates: Any = None) -> ClassEmbeddings:
        """Return each class's unit vector in the first network's space, as `DeepFeatures` does."""
        return self._networks()[0].encode_names(names, templates=templates)

    @property
    def _gives(self) -> Input:
        return "rows"

    @property
    def _name(self) -> str:
        return (
            f"{self.first} and {self.second} embeddings{' of a central crop' if self.crop else ''}"
        )

    def _record(self) -> JoinedWeights:
        first, second = (network.fit() for network in self._networks())
        # Models name their width in many ways, so measure it.
        row = second.transform([np.zeros((64, 64), np.uint8)])
        return JoinedWeights(first.revision_, second.revision_, row.shape[1])

    def _describes_like(self, other: Extractor) -> bool:
        return isinstance(other, JoinedFeatures) and all(
            map(DeepFeatures._describes_like, self._networks(), other._networks())
        )

    def _outcomes(self, images: Sequence[Any]) -> Iterator[tuple[int, Outcome]]:
        return outcomes(self._networks(), images, self.scale_)

    def _networks(self) -> tuple[DeepFeatures, DeepFeatures]:
        shared = {name: getattr(self, name) for name in ("crop", "device", "precision", "cache")}
        first, second = (DeepFeatures(model, **shared) for model in (self.first, self.second))
        if not is_fitted(self):
            return first, second
        return (
            first._holding(Weights(self._fitted.first_revision)),
            second._holding(Weights(self._fitted.second_revision)),
        )
