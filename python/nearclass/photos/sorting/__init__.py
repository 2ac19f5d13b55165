"""Copying or linking each image into the folder of its class.

A run makes a `survey` of the originals, and of the sorted folder against its `record`. It draws up
a `plan`, and only then changes the `disk`.
"""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from nearclass._checks import some_of
from nearclass.features import Extractor
from nearclass.io import ImageFolder, list_images
from nearclass.io.data import Data, Options, origin, root_of, select_items
from nearclass.io.names import distinct_names, file_names
from nearclass.io.outputs import AnyPath
from nearclass.io.readers import labels_from
from nearclass.photos.auditing import settle
from nearclass.photos.data import open_data
from nearclass.photos.digests import found_images
from nearclass.photos.inputs import Model
from nearclass.photos.predicting import Judge
from nearclass.photos.sorting.disk import Writer, locked
from nearclass.photos.sorting.plan import Photograph, Plan
from nearclass.photos.sorting.survey import Survey, read_originals, spelling_on_disk

FLAGGED = "_flagged"


class SortResult(NamedTuple):
    """What a run did, or would do."""

    places: dict[str, Path]  # by item
    n_sidecars: int  # the further files that went with the items
    ignored: list[str]  # files beside the images that are neither images nor their sidecars
    unexplained: list[str]  # copies outside their class that stay, as they may not be ours
    changed: list[str]  # links that a person moved or gave a sidecar, and that show other content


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
    run = {"link": link, "dry_run": dry_run, "progress": progress}
    return sort_data(judge, parts.extractor, data, Path(folder), settled, **run).places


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
) -> SortResult:
    """Do what `sort` does, and also return what only the command line tells.

    The `settled` items go to that class, or for None are flagged, whatever the judge says.
    """
    data = found_images(data, "are not sorted")
    images = read_originals(data, folder, progress)
    originals = [one for image in images for one in (image, *image.sidecars)]
    listed = data if isinstance(data, ImageFolder) else list_images(root_of(data))
    items, judged = {image.item for image in images}, data
    if isinstance(data, ImageFolder):  # the RAW of a pair need not be decoded
        judged = select_items(data, [n for n, item in enumerate(data.items) if item in items])

    classes = judge.classifier.classes_.tolist()
    homes = distinct_names([FLAGGED, *map(str, classes)])
    home_of = dict(zip(classes, homes[1:], strict=True))
    by_position = {n: settled[item] for n, item in enumerate(judged.items) if item in settled}
    verdicts = judge.verdicts(judged, extractor, progress, by_position)
    due = [
        FLAGGED if verdict.is_unknown or not verdict.labels else home_of[verdict.labels[0]]
        for item, verdict in zip(judged.items, verdicts, strict=True)
        if item in items
    ]
    spelling = {home: spelling_on_disk(folder, home) for home in set(due)}
    named = zip(images, due, file_names([image.item for image in images]), strict=True)
    photographs = [Photograph(image, spelling[home], name) for image, home, name in named]

    with nullcontext() if dry_run else locked(folder):
        survey = Survey(folder, originals, homes)
        plan = Plan(photographs, survey)
        if not dry_run:
            (writer := Writer(survey, link)).carry_out(plan, homes, progress)

    places = {original.item: folder / plan.places[original] for original in originals}
    if not dry_run and writer.undated:
        _warn(f"{folder} refused the dates of {writer.undated:,} copies, so they bear today's")
    if plan.by_hand:
        _warn(f"these were moved by hand in {folder}, and stay there: {some_of(plan.by_hand)}")
    if unsorted := [item for item in listed.items if item not in places]:
        _warn(f"{origin(data)} lacks these images, so they are not sorted: {some_of(unsorted)}")
    ignored = [name for name in listed.ignored if name not in places]
    places = {item: places[item] for item in data.items}
    n_sidecars = len(originals) - len(places)
    return SortResult(places, n_sidecars, ignored, plan.unexplained, survey.changed)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
