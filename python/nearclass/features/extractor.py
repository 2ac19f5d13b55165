"""What every extractor shares: reading, caching, workers, and unusable images."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.base import TransformerMixin
from tqdm.auto import tqdm

from nearclass._checks import Floats, Ints
from nearclass.core.estimator import Estimator, Input
from nearclass.core.parallel import has_workers, parallel_map
from nearclass.features.cache import Cache, Description, digest
from nearclass.io.images import UnusableImageError, content_of, read_image

if TYPE_CHECKING:
    from PIL.Image import Image

Self = TypeVar("Self", bound="Extractor")
Outcome = Description | str  # or why the image is unusable
Result = tuple[str | None, Outcome]  # with the key of a file in the cache

_BATCH = 16
_DECODED_SIDE = 1024  # large photos are decoded no smaller than this


@dataclass(frozen=True, eq=False)
class Extraction:
    """The features of the images that could be used, and why the others could not.

    Attributes:
        features: One entry per usable image: a list of bags, or an (n, d) array of embeddings.
        usable: The positions of those images in the input.
        problems: For each other position, the reason.
    """

    features: Any
    usable: Ints
    problems: dict[int, str]


class Extractor(TransformerMixin, Estimator[Any, None], auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns images (paths, files, arrays or Pillow images) into descriptors. It needs no fitting.

    A subclass writes `_describe`, or `_describe_each` if it gains from reading ahead.
    """

    cache: bool

    def fit(self: Self, X: Any = None, y: Any = None) -> Self:
        """Return the extractor: it learns nothing from images."""
        self._settings()
        return self

    def transform(self, X: Any) -> Any:
        """Return every image's features, or raise `UnusableImageError` naming one that has none."""
        images = as_images(X)
        extraction = self.extract(images)
        for position, reason in extraction.problems.items():
            raise UnusableImageError(
                f"{image_name(images, position)}: {reason}. "
                f"`extract` skips unusable images ({len(extraction.problems)} here)"
            )
        return extraction.features

    def extract(self, X: Any, *, progress: bool = False) -> Extraction:
        """Like `transform`, but skip unusable images and say which they are."""
        images = as_images(X)
        with progress_bar(len(images), progress) as bar:
            return self._extract(images, bar)

    def locate(self, image: Any) -> tuple[Floats, Floats]:
        """Return one image's descriptors, and the (x, y) of each as fractions of its size."""
        ((_, outcome),) = self._outcomes([image])
        if isinstance(outcome, str):
            raise UnusableImageError(outcome)
        return outcome

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    @property
    def _gives(self) -> Input:
        """What a classifier must take to follow this extractor."""
        return "bags"

    @property
    def _summary(self) -> str:
        return f"{type(self).__name__} descriptors"

    def _is_like(self, other: "Extractor") -> bool:
        """Say whether the two give the same features."""
        return type(self) is type(other) and self._settings() == other._settings()

    def _extract(self, images: Sequence[Any], bar: Any) -> Extraction:
        bags, problems = {}, {}
        for position, outcome in self._outcomes(images):
            if isinstance(outcome, str):
                problems[position] = outcome
            else:
                bags[position] = outcome.descriptors
            bar.update()
        usable = np.array(sorted(bags), dtype=np.int64)
        features = self._collect([bags[position] for position in usable])
        return Extraction(features, usable, dict(sorted(problems.items())))

    def _outcomes(self, images: Sequence[Any]) -> Iterator[tuple[int, Outcome]]:
        """Yield what the cache holds, and then the rest as the workers finish it."""
        settings = self._settings()
        cache = Cache(type(self).__name__, settings) if self.cache else None
        missing = []
        for position, image in enumerate(images):
            content = _content(image) if cache and _is_path(image) else None
            if cache and isinstance(content, bytes) and (known := cache.get(digest(content))):
                yield position, known
            else:
                missing.append(position)
        if not missing:
            return
        # Workers are sent the files' bytes, so they need not share a disk with this process.
        sources = (_content(images[position]) for position in missing)
        if has_workers():
            batches = iter(lambda: list(islice(sources, _BATCH)), [])
            results: Iterator[Result] = chain.from_iterable(parallel_map(_work, self, batches))
        else:
            results = _results(self, sources)
        for position, (key, outcome) in zip(missing, results, strict=True):
            if cache and key and not isinstance(outcome, str):
                cache.put(key, outcome)
            yield position, outcome

    def _settings(self) -> dict[str, Any]:
        """Check the parameters, and return all that the descriptors depend on."""
        return {name: value for name, value in self.get_params().items() if name != "cache"}

    def _collect(self, bags: list[Floats]) -> Any:
        return bags

    def _describe_each(self, images: Iterable["Image"]) -> Iterator[Description]:
        return map(self._describe, images)

    def _describe(self, image: "Image") -> Description:
        raise NotImplementedError


def grey_pixels(image: "Image", width: int) -> Any:
    """Return 8-bit grey pixels, `width` wide, or narrower if that would be over 4 times as high."""
    from PIL.Image import Resampling

    scale = min(width / image.width, 4 * width / image.height)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return np.asarray(image.convert("L").resize(size, Resampling.BICUBIC))


def progress_bar(n_images: int, is_shown: bool) -> Any:
    return tqdm(total=n_images, desc="features", unit="image", disable=not is_shown)


def _work(extractor: Extractor, sources: list[Any]) -> list[Result]:
    return list(_results(extractor, sources))


def _results(extractor: Extractor, sources: Iterable[Any]) -> Iterator[Result]:
    """Yield each source's result, in order. Images are decoded as the extractor asks for them."""
    read: deque[tuple[str | None, str | None]] = deque()  # each key, and why it is unusable

    def images() -> Iterator["Image"]:
        for source in sources:
            key = digest(source) if isinstance(source, bytes) else None
            try:
                if isinstance(source, UnusableImageError):
                    raise source
                image = _read_small(source)
            except UnusableImageError as error:
                read.append((key, str(error)))
            else:
                read.append((key, None))
                yield image

    for descriptors, places in extractor._describe_each(images()):
        key, problem = read.popleft()
        while problem is not None:
            yield key, problem
            key, problem = read.popleft()
        description = Description(np.array(descriptors, np.float32), np.array(places, np.float32))
        yield key, description if len(descriptors) else "no keypoints found"
    yield from ((key, str(problem)) for key, problem in read)


def _read_small(source: Any) -> "Image":
    """Read an image, shrinking a large one at once so that a batch of them fits in memory."""
    image = read_image(source, min_side=_DECODED_SIDE)
    factor = min(image.size) // _DECODED_SIDE
    return image.reduce(factor) if factor > 1 else image


def _content(image: Any) -> Any:
    try:
        return content_of(image)
    except UnusableImageError as error:
        return error


def _is_path(image: Any) -> bool:
    return isinstance(image, (str, os.PathLike))


def image_name(images: Sequence[Any], position: int) -> str:
    return os.fspath(images[position]) if _is_path(images[position]) else f"X[{position}]"


def as_images(X: Any) -> list[Any]:
    if _is_path(X) or isinstance(X, bytes) or hasattr(X, "read") or not hasattr(X, "__iter__"):
        raise ValueError(
            "X must be a list of images or paths: for a folder, nc.io.list_images(folder).paths"
        )
    if getattr(X, "ndim", 1) == 2 and X.shape[1] == 1:  # a table's column of paths
        X = np.asarray(X)[:, 0]
    return list(X)
