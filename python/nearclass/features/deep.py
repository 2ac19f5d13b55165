"""Embeddings and patch tokens from Hugging Face vision models."""

from collections import deque
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import Floats, check_choice
from nearclass.core.attributes import ClassEmbeddings
from nearclass.core.estimator import Can, Input, declare, from_fit, is_fitted
from nearclass.core.statistics import unit_length
from nearclass.features.cache import Description
from nearclass.features.extractor import Extractor, Scaled
from nearclass.features.fastest import fastest
from nearclass.features.framing import Size
from nearclass.features.hub import revision_of
from nearclass.features.network import Inputs, Use, load_network
from nearclass.features.runtimes import Runtime, Torch, devices_for, giving_way, run
from nearclass.features.text import encode_sentences, sentences_of

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_TEXT_MODEL = "google/siglip2-base-patch16-224"


@dataclass(frozen=True)
class Weights(Scaled):
    """The network's version, and how its embedding is pooled.

    Attributes:
        pooling: "trained" uses a pooler only if it was trained, and then CLIP's projection. A saved
            model may hold "stored", which takes a random pooler too, or "unprojected", which also
            stops short of the projection.
    """

    revision: str
    pooling: str = "trained"


@declare("deep-features", takes="images", fitted=Weights, can=Can.USE_ALL_CORES)
@dataclass(eq=False, repr=False)
class DeepFeatures(Extractor):
    """One embedding per image, or a bag of unit-length patch tokens, from a pretrained network.

    It needs the extra `deep`.

    Args:
        model: A Hugging Face model's name, or a folder written by `save_pretrained`.
        output: "embedding" or "patches".
        crop: Whether to keep the central crop that the network's authors use. By default the
            network sees the whole picture, squashed to the shape of its input.
        scale: How images of more than 8 bits are read: see `Extractor`.
        device: A torch device. By default a GPU, if torch sees one. If a GPU is missing or fails,
            the processor takes over.
        precision: "auto" for the fastest way to run the network that agrees with float32, or
            "float32" for plain torch.
        cache: Whether to keep the features of files on disk.

    Attributes:
        revision_: Set by `fit`: the model's commit, or a digest of its folder. It ties a saved
            classifier to the weights that it was trained on.
    """

    model: str = DEFAULT_MODEL
    _: KW_ONLY
    output: str = "embedding"
    crop: bool = False
    scale: Any = "auto"
    device: str | None = None
    precision: str = "auto"
    cache: bool = True

    revision_ = from_fit("revision")

    def encode_names(self, names: Any, *, templates: Any = None) -> ClassEmbeddings:
        """Return each class's unit vector in the images' space. The model must be CLIP or SigLIP.

        Args:
            names: A list of names; a mapping from each class to one or several descriptions; or
                the path of a text file or table of them. `polar_bear` is read as two words.
            templates: Sentences with `{}` where the name goes. Their embeddings are averaged.
        """
        sentences, revision = sentences_of(names, templates), self._settings()["revision"]
        if self.output != "embedding" or self._use.pooling == "unprojected":
            raise ValueError("names need a new DeepFeatures whose output is 'embedding'")
        return encode_sentences(sentences, str(self.model), revision, self.device)

    @property
    def _gives(self) -> Input:
        return "rows" if self.output == "embedding" else "bags"

    @property
    def _name(self) -> str:
        kind = "embeddings" if self._gives == "rows" else "patch tokens"
        return f"{self.model} {kind}{' of a central crop' if self.crop else ''}"

    def _record(self) -> Weights:
        return Weights(self._holding(None)._settings()["revision"])

    def _settings(self) -> dict[str, Any]:
        check_choice(self.output, "output", ("embedding", "patches"))
        revision = revision_of(str(self.model), self.revision_ if is_fitted(self) else None)
        precision = check_choice(self.precision, "precision", ("auto", "float32"))
        return {"revision": revision, "precision": precision} | self._use._asdict()

    @property
    def _use(self) -> Use:
        is_pooled = self.output == "embedding" and is_fitted(self)
        return Use(self.output, self._fitted.pooling if is_pooled else "trained", bool(self.crop))

    def _describes_like(self, other: Extractor) -> bool:
        """Two uses of a network differ only in what it has: a crop, a projection or a bad pooler.

        The precision makes no difference that matters.
        """
        revision = self._settings()["revision"]
        if not isinstance(other, DeepFeatures) or other._settings()["revision"] != revision:
            return False
        if self._use == other._use:
            return True
        network = load_network(str(self.model), revision, "cpu")
        return network.effect_of(self._use) == network.effect_of(other._use)

    def _describe_each(self, images: Iterator["Image"]) -> Iterator[Description]:
        if not (first := list(islice(images, 2))):
            return
        images, name = chain(first, images), str(self.model)
        waiting = deque[tuple[Inputs, Size]]()  # for their output, with the image's size

        def prepared(runtime: Runtime) -> Iterator[Inputs]:
            yield from [inputs for inputs, _ in waiting]  # which a GPU left unfinished
            for image in images:
                waiting.append((runtime.prepare(image), image.size))
                yield waiting[-1][0]

        for device in devices_for(name, self.device):
            with giving_way(name, device):
                plain, runtime = self._runtimes(device, is_lone=len(first) == 1)
                for output in run(runtime, prepared(runtime)):
                    if runtime != plain and not np.isfinite(output).all():  # it has overflowed
                        output = plain.redo(waiting[0][0])
                    _, size = waiting.popleft()
                    if self.output == "patches":
                        yield _patches(output, runtime.crop.share(size) if runtime.crop else 1)
                    else:
                        yield Description(output[None], np.full((1, 2), 0.5))
                return

    def _runtimes(self, device: str, is_lone: bool) -> tuple[Torch, Runtime]:
        """Return torch in float32, and the runtime to use."""
        revision = self.revision_ if is_fitted(self) else self._settings()["revision"]
        plain = Torch(str(self.model), revision, self._use, device)
        return plain, plain if self.precision == "float32" else fastest(plain, is_lone)


@dataclass(frozen=True)
class JoinedWeights(Scaled):
    first_revision: str
    second_revision: str
    extra_columns: int


@declare("joined-features", takes="images", fitted=JoinedWeights, can=Can.USE_ALL_CORES)
@dataclass(eq=False, repr=False)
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

    first: str = DEFAULT_TEXT_MODEL
    second: str = DEFAULT_MODEL
    _: KW_ONLY
    crop: bool = False
    scale: Any = "auto"
    device: str | None = None
    precision: str = "auto"
    cache: bool = True

    extra_columns_ = from_fit("extra_columns")
    _gives = "rows"

    def encode_names(self, names: Any, *, templates: Any = None) -> ClassEmbeddings:
        """Return each class's unit vector in the first network's space, as `DeepFeatures` does."""
        return self._parts()[0].encode_names(names, templates=templates)

    @property
    def _name(self) -> str:
        return f"{self.first} and {self._parts()[1]._name}"

    def _record(self) -> JoinedWeights:
        first, second = (network.fit() for network in self._parts())
        # Models name their width in many ways, so measure it.
        row = second.transform([np.zeros((64, 64), np.uint8)])
        return JoinedWeights(first.revision_, second.revision_, row.shape[1])

    def _parts(self) -> list[DeepFeatures]:
        shared = {name: getattr(self, name) for name in ("crop", "device", "precision", "cache")}
        parts = [DeepFeatures(model, **shared) for model in (self.first, self.second)]
        if not is_fitted(self):
            return parts
        revisions = self._fitted.first_revision, self._fitted.second_revision
        return [part._holding(Weights(r)) for part, r in zip(parts, revisions, strict=True)]


def _patches(grid: Floats, share_seen: Floats | int) -> Description:
    """Return a grid's patches as unit vectors, where the grid covers that share of the image."""
    n_rows, n_columns, width = grid.shape
    y, x = np.mgrid[:n_rows, :n_columns]
    centres = np.column_stack([(x.ravel() + 0.5) / n_columns, (y.ravel() + 0.5) / n_rows])
    tokens = unit_length(grid.reshape(-1, width))
    return Description(tokens, 0.5 + (centres - 0.5) * share_seen)
