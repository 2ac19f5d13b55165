"""What `fit` learns from: names, several labelled sets as one, and the network for them."""

import os
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from nearclass._checks import some_of
from nearclass.core.estimator import Can, Kind
from nearclass.core.layout import NamedRows
from nearclass.features import DeepFeatures, Extractor, JoinedFeatures
from nearclass.features.deep import DEFAULT_MODEL, DEFAULT_TEXT_MODEL
from nearclass.io import FeatureSet
from nearclass.io.cells import MISSING
from nearclass.io.data import Options
from nearclass.io.joins import in_order
from nearclass.io.names import as_classes, as_old_or_new_classes, loose
from nearclass.io.readers import attributes_in, check_leaks, read_names, split_names
from nearclass.photos import routes
from nearclass.photos.data import recorded_extractor
from nearclass.photos.inputs import Input, Model, say
from nearclass.photos.updating import checked_labels, meant_classes


def names_file(names: Any) -> Path | None:
    is_file = isinstance(names, str) and os.path.exists(names)  # noqa: PTH110 (a long list is no error)
    return Path(names) if is_file or isinstance(names, os.PathLike) else None


def class_names(names: Any, encoding: str | None) -> Any:
    """Return a list of the names, a mapping to their descriptions, or None."""
    if file := names_file(names):
        return read_names(file, encoding=encoding)
    listed = split_names(names) if isinstance(names, str) else names
    if listed is not None and len(listed) < 2:
        raise ValueError(f"--names {names!r} is neither a file nor two or more names with commas")
    return listed


def labelled(paths: list[Path], labels: Any, progress: bool, options: Options) -> list[Input]:
    inputs: list[Input] = []
    for path in paths:
        reading = options.where_present() if inputs else options
        source = Input.open(path, None, labels, progress, reading)
        # Some images may lie in a folder such as `no_label`.
        source = source.labelled_part(must_be_all=not (source.file or source.content.paths))
        if isinstance(source.content, FeatureSet):
            check_leaks(source.content, source.y, options)
        source.say_reading()
        inputs.append(source)
    return inputs


def in_classes(
    inputs: list[Input], names: Any, new_classes: list[Any], table: Any, options: Options
) -> tuple[list[Input], Any]:
    """Spell the labels as the names do, or a `table` of attributes, or else the first set.

    Return the attributes too, or None.
    """
    y: list[Any] = []
    for source in inputs:
        y += as_old_or_new_classes(source.y, list(dict.fromkeys(y))) if y else source.y
    y = list(map(str, y)) if len(set(map(type, y))) > 1 else y
    where, attributes = ", ".join(str(source.path) for source in inputs), None
    if table:
        are_numbers = isinstance(y[0], int)
        attributes = attributes_in(Path(table), options.without_positions(), are_numbers, y)
        y = as_classes(y, attributes, where, table)
    if names is None:
        _check_classes(sorted(set(y)), where)
    else:  # examples are labels, and so make a class only as `update` would
        meant = [name for source in inputs for name in meant_classes(source, list(names))]
        y = checked_labels(y, list(names), [*meant, *new_classes])
    rest = iter(y)
    return [replace(one, y=list(islice(rest, len(one.y)))) for one in inputs], attributes


def _check_classes(classes: list[Any], where: str) -> None:
    if len(classes) < 2:
        raise ValueError(f"{where} has only the class {classes[0]!r}: at least 2 are needed")
    if marks := [name for name in classes if str(name).lower() in MISSING]:
        warn(f"These are taken as classes, not as missing labels: {some_of(marks)}", stacklevel=4)
    spellings = Counter(map(loose, classes))
    if alike := [name for name in classes if spellings[loose(name)] > 1]:
        message = "These are taken as different classes, though spelt alike"
        warn(f"{message}: {some_of(alike)}", stacklevel=4)


def choose_route(
    inputs: list[Input], features: list[str], kind: Kind | None, precision: str | None
) -> tuple[Extractor | None, Kind]:
    """Return the extractor, if images can be described as these inputs are, and the method."""
    files = [(one.path, one.content) for one in inputs if isinstance(one.content, FeatureSet)]
    maker = next(filter(None, (recorded_extractor(content) for _, content in files)), None)
    has_names = kind is not None and Can.NAMES in kind.can
    # A width tells nothing: SigLIP's rows would fit SigLIP 2's names, and get random labels.
    if has_names and not features and (bare := [path for path, one in files if not one.extractor]):
        raise ValueError(
            f"{bare[0]} does not say which network made it, and the same one must read the names: "
            "name it with --features, such as google/siglip-base-patch16-224 for SigLIP or "
            "google/siglip2-base-patch16-224 for SigLIP 2"
        )
    if not files or (has_names and not maker):
        default = [DEFAULT_TEXT_MODEL, DEFAULT_MODEL] if has_names else []
        extractor = routes.extractor_for(features or default, kind, precision)
        if files:
            say(f"Taking {files[0][0]} to hold {extractor._summary}")
        return extractor, kind or routes.recommended(extractor._gives)
    path, content = files[0]
    if features and not (maker and maker._is_like(routes.extractor_for(features, kind, precision))):
        held = maker._summary if maker else "features"
        raise ValueError(f"--features is for images, and {path} holds {held} already")
    if len(files) < len(inputs) and not maker:
        raise ValueError(
            f"{path} does not say how its features were made, so images cannot join it: "
            "write it with nearclass embed"
        )
    has_bags = content.features[0].ndim == 2
    if has_bags and kind and kind.takes == "rows":
        raise ValueError(f"{kind.method} needs one row per item, and {path} holds bags of rows")
    if precision and isinstance(maker, (DeepFeatures, JoinedFeatures)):
        maker.set_params(precision=precision)
    return maker, kind or routes.recommended("bags" if has_bags else "rows")


def name_classifier(kind: Kind, extractor: Extractor | None, names: Any, templates: Any) -> Any:
    """Build the method's estimator, with the names as the extractor's first network reads them."""
    if not isinstance(extractor, (DeepFeatures, JoinedFeatures)):
        raise ValueError(f"--names needs a CLIP or SigLIP model, such as {DEFAULT_TEXT_MODEL}")
    classifier = kind.estimator(extractor.encode_names(names, templates=templates))
    if isinstance(extractor, JoinedFeatures):
        classifier.set_params(extra_columns=extractor.extra_columns_)
    return classifier


def joined(inputs: list[Input], model: Model) -> tuple[Any, Any, list[str]]:
    """Return the features, labels and names of the usable items. Columns go by the first set's."""
    parts, y, items = [], [], []
    for source in inputs:
        batch = source.batch(model)
        parts.append(batch.features)
        y += [source.y[position] for position in batch.usable]
        items += [source.items[position] for position in batch.usable]
    if lost := sorted({label for source in inputs for label in source.y} - set(y)):
        message = "These classes have no usable image, and are left out"
        warn(f"{message}: {', '.join(map(str, lost))}", stacklevel=4)
    if len(parts) < 2:
        return (parts[0], y, items) if parts else (None, None, [])

    first, example = parts[0], next(iter(parts[0]))
    columns = first.columns if isinstance(first, NamedRows) else []
    for position, source in enumerate(inputs):
        if isinstance(source.content, FeatureSet):
            if source.content.features[0].ndim != example.ndim:
                raise ValueError(f"{source.path} and {inputs[0].path} must both hold rows, or bags")
            parts[position] = in_order(source.content, columns, example.shape[-1])
    if example.ndim == 2:
        return [bag for part in parts for bag in part], y, items
    rows = np.concatenate(parts)
    return replace(first, values=rows) if isinstance(first, NamedRows) else rows, y, items
