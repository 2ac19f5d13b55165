"""Copying or linking each image into the folder of its class.

A run reads the `originals`, makes a `survey` of the sorted folder against its `record`, finds the
`matching` of the two, draws up a `plan`, and only then changes the `disk`.
"""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.features import Extractor
from nearclass.io import ImageFolder
from nearclass.io.atomic import AnyPath
from nearclass.io.file_names import distinct_names, file_names
from nearclass.io.item_names import Data, origin
from nearclass.io.joins import select_items
from nearclass.io.label_files import labels_from
from nearclass.io.options import Options
from nearclass.photos.auditing import settle
from nearclass.photos.data import open_data
from nearclass.photos.digests import found_images
from nearclass.photos.inputs import Model
from nearclass.photos.sorting.disk import Writer, locked
from nearclass.photos.sorting.matching import Photograph, Sidecar
from nearclass.photos.sorting.originals import Original, left_out, read_originals
from nearclass.photos.sorting.plan import Plan, plan
from nearclass.photos.sorting.sidecars import split
from nearclass.photos.sorting.survey import spelling_on_disk, survey
from nearclass.photos.verdicts import Judge

FLAGGED = "_flagged"


@dataclass(frozen=True)
class Outcome:
    """What a run did, or would do.

    Attributes:
        places: Each item's place.
        n_sidecars: How many further files went with them.
        ignored: The files beside the images that are neither images nor their sidecars.
        unexplained: Copies outside their class that stay, since `sort` may not have made them.
        changed: Links that a person had moved or given a sidecar, and that show other content.
    """

    places: dict[str, Path]
    n_sidecars: int
    ignored: list[str]
    unexplained: list[str]
    changed: list[str]


def sort(
    model: Any,
    images: Any,
    folder: AnyPath,
    *,
    link: bool = False,
    dry_run: bool = False,
    flag_unknown: bool = False,
    unknown_below: float = 0.0,
    accuracy: float | None = None,
    labels: Any = None,
    progress: bool = False,
) -> dict[str, Path]:
    """Put a copy of each image and its sidecars in `folder`/CLASS, and return each item's place.

    No input is moved or changed, and no file is overwritten. A copy that an earlier run put in
    another class is moved, unless a person has moved, renamed or edited it.

    Args:
        model: A fitted model, or its file, beside which `review` has kept the answers.
        images: A folder, or a file from `embed`.
        folder: Where the class folders go. Unusable images go to `_flagged`.
        link: Make symbolic links instead of copies.
        dry_run: Only return the places.
        flag_unknown: Send the images that seem to be of no class to `_flagged` too.
        unknown_below: The same for those whose confidence is below this.
        accuracy: The same for all but those of which this share is right, with 95% confidence.
        labels: A random sample to show that, instead of the audit: a file, a DataFrame or a dict.
        progress: Whether to show progress bars.
    """
    parts = Model.of(model)
    data = open_data(images, parts.classifier)
    judge = Judge(parts.classifier, flag_unknown=flag_unknown, unknown_below=unknown_below)
    file = None if labels is None else labels_from(labels)
    settled, certificate = settle(judge, parts, data, accuracy, file, Options(), progress)
    if certificate:
        certificate.warn_if_too_small()
    options = {"link": link, "dry_run": dry_run, "progress": progress}
    return sort_data(judge, parts.extractor, data, Path(folder), settled, **options).places


def sort_data(
    judge: Judge,
    extractor: Extractor | None,
    data: Data,
    folder: Path,
    settled: Mapping[str, Any],
    *,
    link: bool,
    dry_run: bool,
    progress: bool,
) -> Outcome:
    """Do what `sort` does, and also return what only the command line tells.

    The `settled` items go to that class, or for None are flagged, whatever the judge says.
    """
    data = found_images(data, "are not sorted")
    sidecars = read_originals(data, folder, progress)
    originals = [one for image, its in sidecars.items() for one in (image, *its)]
    unsorted, ignored = left_out(data, {original.item for original in originals})
    classes = distinct_names([FLAGGED, *map(str, judge.classifier.classes_.tolist())])
    items = {image.item for image in sidecars}
    homes = _homes(judge, extractor, data, items, settled, classes, progress)
    spelling = {home: spelling_on_disk(folder, home) for home in set(homes)}
    photographs = _photographs(sidecars, [spelling[home] for home in homes])
    with nullcontext() if dry_run else locked(folder):
        contents = survey(folder, originals, classes)
        planned = plan(photographs, contents)
        if not dry_run:
            writer = Writer(folder, contents, link)
            writer.carry_out(planned, progress)
            _remove_emptied(folder, planned, classes)
    if not dry_run and writer.undated:
        _warn(f"{folder} refused the dates of {writer.undated:,} copies, so they bear today's")
    if planned.by_hand:
        _warn(f"these were moved by hand in {folder}, and stay there: {some_of(planned.by_hand)}")
    if unsorted:
        _warn(f"{origin(data)} lacks these images, so they are not sorted: {some_of(unsorted)}")
    places = {item: folder / planned.places[item] for item in data.items}
    n_sidecars = len(originals) - len(places)
    return Outcome(places, n_sidecars, ignored, planned.unexplained, contents.changed)


def _homes(
    judge: Judge,
    extractor: Extractor | None,
    data: Data,
    items: set[str],
    settled: Mapping[str, Any],
    classes: list[str],
    progress: bool,
) -> list[str]:
    """Return the folder for each of `items`, in the data's order."""
    if isinstance(data, ImageFolder):  # the RAW of a pair need not be decoded
        data = select_items(data, [n for n, item in enumerate(data.items) if item in items])
    home_of = dict(zip(judge.classifier.classes_.tolist(), classes[1:], strict=True))
    by_position = {n: settled[item] for n, item in enumerate(data.items) if item in settled}
    verdicts = judge.verdicts(data, extractor, progress, by_position)
    return [
        FLAGGED if verdict.is_unknown or not verdict.labels else home_of[verdict.labels[0]]
        for item, verdict in zip(data.items, verdicts, strict=True)
        if item in items
    ]


def _photographs(sidecars: dict[Original, list[Original]], homes: list[str]) -> list[Photograph]:
    names = file_names([image.item for image in sidecars])
    return [
        Photograph(image, home, name, [Sidecar(split(one.item)[1], one) for one in its])
        for (image, its), home, name in zip(sidecars.items(), homes, names, strict=True)
    ]


def _remove_emptied(folder: Path, planned: Plan, classes: list[str]) -> None:
    """Remove the folder of a class that is no more, once its last file has left."""
    left = {copy.folder for copy in [*planned.surplus, *(s.was for s in planned.steps if s.was)]}
    for name in left - {"", *classes}:
        with suppress(OSError):
            (folder / name).rmdir()


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
