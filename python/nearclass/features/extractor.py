"""What every extractor shares: an image's features come from the cache, or from one decoding."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.base import TransformerMixin
from tqdm.auto import tqdm

from nearclass._checks import Floats, Ints
from nearclass.core.estimator import Estimator, Input, is_fitted
from nearclass.core.parallel import has_workers, parallel_map
from nearclass.features.cache import Cache, Description, digest
from nearclass.features.scale import Scale, check_scale, find_scale, may_be_deep, on_scale
from nearclass.io.images import UnusableImageError, content_of, read_image

if TYPE_CHECKING:
    from PIL.Image import Image

Self = TypeVar("Self", bound="Extractor")
Job = tuple[list["Extractor"], Scale | None]
Result = tuple[int, str | None, list[Description] | str]  # a position, its key, features or why not

_BATCH = 16  # of images, for a worker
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


@dataclass(frozen=True, kw_only=True)
class Scaled:
    """The scale that was found in a collection, if it had images of more than 8 bits."""

    scale: Scale | None = None


class Extractor(TransformerMixin, Estimator[Any, None], auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns images (paths, files, arrays or Pillow images) into descriptors.

    Its parameter `scale` gives the values of black and white in images of more than 8 bits. With
    "auto", `fit` finds one scale for all its images. With "each", or until there is a scale,
    each image is read alone. An extractor needs no other fitting.

    A subclass writes `_describe`, or `_describe_each` if it gains from reading ahead.

    Attributes:
        scale_: The values of black and white that it uses, or None.
    """

    scale: Any = "each"
    cache: bool

    @property
    def scale_(self) -> Scale | None:
        if not isinstance(scale := check_scale(self.scale), str):
            return scale
        return self._fitted.scale if scale == "auto" and is_fitted(self) else None

    def fit(self: Self, X: Any = None, y: Any = None) -> Self:
        """Record the scale of any images, and which weights a network's name stands for now."""
        images = [] if X is None else as_images(X)
        self._records = self._holding(self._record())._scaled_to(images)._records
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return every image's features."""
        images = as_images(X)  # which may come from a generator
        return self.fit(images).transform(images)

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
    def _name(self) -> str:
        return f"{type(self).__name__} descriptors"

    @property
    def _summary(self) -> str:
        scale = self.scale_
        return f"{self._name} at --scale={scale[0]:.15g},{scale[1]:.15g}" if scale else self._name

    def _record(self) -> Scaled:
        """Check the parameters, and return what `fit` records without images."""
        self._settings()
        return Scaled()

    def _scaled_to(self: Self, images: Sequence[Any], makers: Iterable["Extractor"] = ()) -> Self:
        """Return it with a scale if it awaits one: that of features' `makers`, or the images'."""
        if not self._awaits_scale:
            return self
        scale = next((maker.scale_ for maker in makers if maker.scale_), None) or find_scale(images)
        return self._holding(replace(self._records.fitted or self._record(), scale=scale))

    @property
    def _awaits_scale(self) -> bool:
        return check_scale(self.scale) == "auto" and not self.scale_

    def _is_like(self, other: "Extractor") -> bool:
        """Say whether the two give the same features. One that awaits a scale suits any."""
        ours, theirs = self._parts(), other._parts()
        suits = self._awaits_scale or other._awaits_scale or self.scale_ == other.scale_
        is_alike = (one._describes_like(twin) for one, twin in zip(ours, theirs, strict=True))
        return suits and len(ours) == len(theirs) and all(is_alike)

    def _describes_like(self, other: "Extractor") -> bool:
        return type(self) is type(other) and self._settings() == other._settings()

    def _settings(self) -> dict[str, Any]:
        """Check the parameters, and return all that an 8-bit image's descriptors depend on."""
        return {k: v for k, v in self.get_params().items() if k not in ("scale", "cache")}

    def _parts(self) -> Sequence["Extractor"]:
        """Return the extractors whose descriptors stand side by side. Each has its own cache."""
        return [self]

    def _extract(self, images: Sequence[Any], bar: Any) -> Extraction:
        bags, problems = {}, {}
        for position, outcome in self._outcomes(images):
            if isinstance(outcome, str):
                problems[position] = outcome
            else:
                bags[position] = outcome.descriptors
            bar.update()
        usable = np.array(sorted(bags), dtype=np.int64)
        features: Any = [bags[position] for position in usable]
        if self._gives == "rows":
            features = np.concatenate(features or [np.empty((0, 0), np.float32)])
        return Extraction(features, usable, dict(sorted(problems.items())))

    def _outcomes(self, images: Sequence[Any]) -> Iterator[tuple[int, Description | str]]:
        """Yield each image's position and its description, or why it has none, as they come."""
        parts, scale = self._parts(), self.scale_
        caches = [Cache(type(part).__name__, part._settings()) for part in parts]
        waiting = defaultdict[tuple[int, ...], dict[int, list[Any]]](dict)  # by the parts needed
        for position, image in enumerate(images):
            key = _key(_content(image), scale) if self.cache and _is_path(image) else None
            known = [cache.get(key) if key else None for cache in caches]
            if needed := tuple(n for n, found in enumerate(known) if not found):
                waiting[needed][position] = known
            else:
                yield position, _side_by_side(known)

        for needed, group in waiting.items():
            # Workers are sent the files' bytes, so they need not share a disk with this process.
            sources = ((position, _content(images[position])) for position in list(group))
            for position, key, found in _compute(([parts[n] for n in needed], scale), sources):
                known = group.pop(position)  # or all features would be held twice
                if isinstance(found, str):
                    yield position, found
                    continue
                for n, description in zip(needed, found, strict=True):
                    known[n] = description
                    if self.cache and key:
                        caches[n].put(key, description)
                yield position, _side_by_side(known)

    def _describe_each(self, images: Iterator["Image"]) -> Iterator[Description]:
        return map(self._describe, images)

    def _describe(self, image: "Image") -> Description:
        raise NotImplementedError


def progress_bar(n_images: int, is_shown: bool) -> Any:
    return tqdm(total=n_images, desc="features", unit="image", disable=not is_shown)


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


def _is_path(image: Any) -> bool:
    return isinstance(image, (str, os.PathLike))


def _content(image: Any) -> Any:
    try:
        return content_of(image)
    except UnusableImageError as error:
        return error


def _key(content: Any, scale: Scale | None) -> str | None:
    """Only files are cached. One of 8 bits has one entry, whatever the scale."""
    if not isinstance(content, bytes):
        return None
    key = digest(content)
    return digest(f"{key} {scale}".encode()) if scale and may_be_deep(content) else key


def _side_by_side(parts: list[Any]) -> Description:
    return Description(np.hstack([part.descriptors for part in parts]), parts[0].places)


def _compute(job: Job, sources: Iterator[tuple[int, Any]]) -> Iterator[Result]:
    if not has_workers():
        return _results(job, sources)
    batches = iter(lambda: list(islice(sources, _BATCH)), [])
    return chain.from_iterable(parallel_map(_work, job, batches))


def _work(job: Job, sources: list[tuple[int, Any]]) -> list[Result]:
    return list(_results(job, sources))


def _results(job: Job, sources: Iterable[tuple[int, Any]]) -> Iterator[Result]:
    """Decode each image once, when the first extractor asks for it."""
    extractors, scale = job
    under_way, unusable = deque[tuple[int, str | None]](), []

    def decoded() -> Iterator[list["Image"]]:
        for position, source in sources:
            try:
                image = _read_small(source, scale)
            except UnusableImageError as error:
                unusable.append((position, None, str(error)))
            else:
                under_way.append((position, _key(source, scale)))
                yield [image] * len(extractors)

    # Each extractor takes the image out of the list, since `tee` holds on to dozens of its items.
    streams = [map(list.pop, lists) for lists in tee(decoded(), len(extractors))]
    described = [one._describe_each(own) for one, own in zip(extractors, streams, strict=True)]
    for descriptions in zip(*described, strict=True):
        found = [Description(*(np.array(part, np.float32) for part in one)) for one in descriptions]
        is_usable = all(len(one.descriptors) for one in found)
        yield *under_way.popleft(), found if is_usable else "no keypoints found"
    yield from unusable


def _read_small(source: Any, scale: Scale | None) -> "Image":
    """Read an image, shrinking a large one at once so that a batch of them fits in memory."""
    if isinstance(source, UnusableImageError):
        raise source
    image = read_image(on_scale(source, scale), min_side=_DECODED_SIDE)
    factor = min(image.size) // _DECODED_SIDE
    return image.reduce(factor) if factor > 1 else image
