"""Embeddings and patch tokens from a Hugging Face vision model."""

import hashlib
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import check_choice
from nearclass.core.embeddings import ClassEmbeddings
from nearclass.core.estimator import (
    Can,
    Input,
    Records,
    declare,
    from_fit,
    is_fitted,
)
from nearclass.core.extras import require
from nearclass.features import runtimes
from nearclass.features.cache import Description
from nearclass.features.extractor import Extractor
from nearclass.features.network import Inputs, Use, load_network
from nearclass.features.sentences import sentences_of
from nearclass.features.text import encode_sentences

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_TEXT_MODEL = "google/siglip2-base-patch16-224"

_IMAGES_CHECKED = 2

_choosing = threading.Lock()


@dataclass(frozen=True)
class Weights:
    """The network's version, and how an older file used it.

    Attributes:
        projected: False before format 4, whose embeddings stop short of CLIP's projection.
        any_pooler: True before format 5, which used a stored pooler even if it was random.
    """

    revision: str
    projected: bool = True
    any_pooler: bool = False


@declare("deep-features", takes="images", fitted=Weights, can=Can.USE_ALL_CORES)
class DeepFeatures(Extractor):
    """One embedding per image, or a bag of unit-length patch tokens, from a pretrained network.

    Args:
        model: A Hugging Face model's name, or a folder written by `save_pretrained`.
        output: "embedding" or "patches".
        device: A torch device. By default a GPU, if torch sees one.
        precision: "auto" for the fastest way to run the network that agrees with float32, or
            "float32" for plain torch.
        cache: Whether to keep the features of files on disk.

    Attributes:
        revision_: Set by `fit`: the model's commit, or a digest of its folder. It ties a saved
            classifier to the weights that it was trained on.
    """

    revision_ = from_fit("revision")
    precision = "float32"  # for pickles that have none

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        output: str = "embedding",
        device: str | None = None,
        precision: str = "auto",
        cache: bool = True,
    ) -> None:
        self.model = model
        self.output = output
        self.device = device
        self.precision = precision
        self.cache = cache

    def fit(self, X: Any = None, y: Any = None) -> "DeepFeatures":
        """Record which weights `model` stands for now."""
        self._records = Records(Weights(self._holding(None)._settings()["revision"]))
        return self

    def encode_names(self, names: Any, *, templates: Any = None) -> ClassEmbeddings:
        """Return each class's unit vector in the images' space. The model must be CLIP or SigLIP.

        Args:
            names: A list of names; a mapping from each class to one or several descriptions; or
                the path of a text file or table of them. `polar_bear` is read as two words.
            templates: Sentences with `{}` where the name goes. Their embeddings are averaged.
        """
        sentences = sentences_of(names, templates)
        if not (settings := self._settings()).get("projected"):
            raise ValueError("names need a new DeepFeatures whose output is 'embedding'")
        return encode_sentences(sentences, str(self.model), settings["revision"], self.device)

    @property
    def _gives(self) -> Input:
        return "rows" if self.output == "embedding" else "bags"

    @property
    def _summary(self) -> str:
        return f"{self.model} {'embeddings' if self._gives == 'rows' else 'patch tokens'}"

    def _settings(self) -> dict[str, Any]:
        output = check_choice(self.output, "output", ("embedding", "patches"))
        fitted = self.revision_ if is_fitted(self) else None
        if not Path(self.model).is_dir():
            revision = fitted or _hub_commit(str(self.model))
        elif (revision := _folder_digest(Path(self.model))) != fitted and fitted:
            raise ValueError(f"the network in {self.model} has changed since fitting: fit again")
        is_plain = check_choice(self.precision, "precision", ("auto", "float32")) == "float32"
        use = self._use if output == "embedding" else {}
        return {"output": output, "revision": revision} | use | ({} if is_plain else {"fast": True})

    @property
    def _use(self) -> dict[str, bool]:
        weights = self._fitted if is_fitted(self) else Weights("")
        return {"projected": weights.projected, "any_pooler": weights.any_pooler}

    def _is_like(self, other: Extractor) -> bool:
        """Older and newer uses of a network differ only if it has a projection or a bad pooler.

        The precision makes no difference that matters.
        """
        mine, theirs = (one._settings() | {"fast": None} for one in (self, other))
        if mine == theirs or any(mine[key] != theirs.get(key) for key in ("output", "revision")):
            return mine == theirs
        network = load_network(str(self.model), mine["revision"], self.device)
        matters = {
            "projected": network.projection is not None,
            "any_pooler": network.untrained.random_pooler,
        }
        return not any(matters[key] and mine[key] != theirs[key] for key in matters)

    def _describe_each(self, images: Iterable["Image"]) -> Iterator[Description]:
        images, sizes = iter(images), deque[tuple[int, int]]()
        if not (first := list(islice(images, _IMAGES_CHECKED))):
            return
        plain, runtime = self._runtimes(first)

        def prepared(image: "Image") -> Inputs:
            sizes.append(image.size)
            return plain.network.inputs(image)

        for output in runtimes.run(runtime, plain, map(prepared, chain(first, images))):
            size = sizes.popleft()
            if self.output == "patches":
                yield plain.network.describe_grid(output, size)
            else:
                yield Description(output[None], np.full((1, 2), 0.5))

    def _runtimes(self, samples: list["Image"]) -> tuple[runtimes.Torch, runtimes.Runtime]:
        """Return torch in float32, and the runtime to use. Each process checks that once."""
        revision = self.revision_ if is_fitted(self) else self._settings()["revision"]
        network = load_network(str(self.model), revision, self.device)
        plain = runtimes.Torch(network, Use(self.output, **self._use))
        if self.precision == "float32":
            return plain, plain
        key = plain.use, os.getpid()  # a runtime's threads miss a fork
        with _choosing:
            if key not in network.runtimes:
                network.runtimes[key] = runtimes.fastest(plain, list(map(network.inputs, samples)))
        return plain, network.runtimes[key]


def _hub_commit(name: str) -> str:
    """Prefer the commit already on this machine, so that a second run needs no network."""
    hub = require("huggingface_hub", "deep")
    try:
        config = hub.try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            config = hub.hf_hub_download(name, "config.json")
    except Exception as error:  # the client raises many kinds: bad name, offline, no access
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"{name!r} is not a folder, and could not be fetched from Hugging Face: {reason}"
        ) from None
    return Path(config).parent.name


_digests: dict[tuple[tuple[Path, int, int], ...], str] = {}


def _folder_digest(folder: Path) -> str:
    files = [path for path in folder.iterdir() if path.suffix in (".json", ".safetensors", ".bin")]
    if not files:
        raise ValueError(f"{folder} holds no Hugging Face model: it has no config.json")
    state = tuple((f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(files))
    if state not in _digests:
        total = hashlib.sha256()
        for path, _, _ in state:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    total.update(block)
        _digests[state] = total.hexdigest()[:40]
    return _digests[state]
