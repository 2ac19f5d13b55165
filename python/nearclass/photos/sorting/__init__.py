"""Copying or linking each image into the folder of its class.

A run makes a `survey` of the originals, and of the sorted folder against its `record`. It draws up
a `plan`, and only then changes the `disk`.
"""

import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.features import Extractor as Extractor
from nearclass.io import ImageFolder, list_images
from nearclass.io.data import Data, origin, root_of, select_items
from nearclass.io.data import Options as Options
from nearclass.io.names import distinct_names, file_names
from nearclass.io.outputs import AnyPath
from nearclass.io.readers import labels_from as labels_from
from nearclass.photos.auditing import settle
from nearclass.photos.data import METADATA_FILES as METADATA_FILES
from nearclass.photos.data import Input, open_data, options_of, say
from nearclass.photos.data import as_list as as_list
from nearclass.photos.data import check_usable as check_usable
from nearclass.photos.data import path_of as path_of
from nearclass.photos.data import select_rows as select_rows
from nearclass.photos.digests import found_images
from nearclass.photos.model import Model
from nearclass.photos.predicting import Judge, verdicts
from nearclass.photos.sorting.disk import Writer, locked
from nearclass.photos.sorting.plan import Photograph, Plan
from nearclass.photos.sorting.survey import Original as Original
from nearclass.photos.sorting.survey import Survey, read_originals, spelling_on_disk

FLAGGED = "_flagged"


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
    **reading: Any,
) -> dict[str, Path]:
    """Put a copy of each image and its sidecars in `folder`/CLASS, and return each item's place.

    No input is moved or changed, and no file is overwritten. A copy that an earlier run put in
    another class is moved, unless a person has moved, renamed or edited it.

    Args:
        images: A folder, or a file from `embed`.
        folder: Where the class folders go. Unusable images go to `_flagged`.
        link: Make symbolic links instead of copies.
        dry_run: Only return the places.
        flag_unknown: Send the images that seem to be of no class to `_flagged` too.
        unknown_below: The same for those whose confidence is below this.
        accuracy: The same for all but those of which this share is right, with 95% confidence.
        labels: A random sample to show that, instead of the audit that `review` keeps.
    """
    model, folder, options = Model.of(model), Path(folder), options_of(reading)
    judge = Judge(model, flag_unknown, unknown_below, top=1, among="all")
    data = open_data(images, model.classifier, options)  # here, so that no sidecar is "left out"
    source = Input(data, model.classifier, labels, progress, options)
    settled = settle(model, judge, source, accuracy)

    data = found_images(data, "are not sorted")
    originals = read_originals(data, folder, progress)
    files = [one for original in originals for one in (original, *original.sidecars)]
    listed = data if isinstance(data, ImageFolder) else list_images(root_of(data))
    homes = distinct_names([FLAGGED, *map(str, model.classes)])
    home_of = dict(zip([None, *model.classes], homes, strict=True))
    classes = _classes(model, judge, data, {one.item for one in originals}, settled, progress)
    spelling = {name: spelling_on_disk(folder, home_of[name]) for name in set(classes)}
    names = file_names([original.item for original in originals])
    photographs = list(map(Photograph, originals, [spelling[name] for name in classes], names))

    with nullcontext() if dry_run else locked(folder):
        survey = Survey(folder, files, homes)
        plan = Plan(photographs, survey)
        if not dry_run:
            Writer(survey, link).carry_out(plan, homes, progress)

    places = {file.item: plan.places[file] for file in files}
    if unsorted := [item for item in listed.items if item not in places]:
        message = f"{origin(data)} lacks these images, so they are not sorted"
        warnings.warn(f"{message}: {some_of(unsorted)}", stacklevel=2)
    if ignored := [name for name in listed.ignored if name not in places]:
        say(f"No images, so left out of {origin(data)}: {some_of(ignored)}")
    _report(plan, survey, [places[item] for item in data.items], len(files), dry_run)
    if accuracy is None:
        model.say_accuracy()
    return {item: folder / places[item] for item in data.items}


def _classes(
    model: Model, judge: Judge, data: Data, items: set[str], settled: dict[str, Any], progress: bool
) -> list[Any]:
    """Return the class of each of these items, in the data's order, or None to flag it."""
    if isinstance(data, ImageFolder):  # the RAW of a pair need not be decoded
        data = select_items(data, [n for n, item in enumerate(data.items) if item in items])
    by_position = {n: settled[item] for n, item in enumerate(data.items) if item in settled}
    found = verdicts(model, judge, data, progress, by_position)
    classes = (one.labels[0] if one.labels and not one.is_flagged else None for one in found)
    return [name for item, name in zip(data.items, classes, strict=True) if item in items]


def _report(plan: Plan, survey: Survey, places: list[str], n_files: int, dry_run: bool) -> None:
    folder = survey.folder
    if plan.by_hand:
        message = f"these were moved by hand in {folder}, and stay there"
        warnings.warn(f"{message}: {some_of(plan.by_hand)}", stacklevel=3)
    if plan.unexplained:
        say(
            f"These lie outside their class in {folder}, and stay, as sort has no record of "
            f"putting them there: {some_of(plan.unexplained)}"
        )
    if survey.changed:
        say(
            f"You had moved these links in {folder}, or given them sidecars, but their "
            "originals have changed. They go by the model's class, and your sidecars stay where "
            f"they are: {some_of(survey.changed)}"
        )
    sidecars = f" and {n_files - len(places):,} sidecars" if n_files > len(places) else ""
    say(f"{'Would sort' if dry_run else 'Sorted'} {len(places):,} images{sidecars} into {folder}:")
    for name, size in sorted(Counter(Path(place).parent for place in places).items()):
        say(f"{size:9,}  {name}")
