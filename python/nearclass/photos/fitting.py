"""A new model from class names or labelled items, and adapting a model to a batch."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import some_of
from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import NamedRows
from nearclass.features.scale import check_scale
from nearclass.io import FeatureSet
from nearclass.io.cells import MISSING
from nearclass.io.data import Options
from nearclass.io.joins import in_order
from nearclass.io.names import as_classes, as_old_or_new_classes, loose
from nearclass.io.outputs import AnyPath
from nearclass.io.readers import attributes_in, check_leaks, read_names, split_names
from nearclass.photos import routes
from nearclass.photos.answers import Answers
from nearclass.photos.data import Input, as_list, options_of, path_of, say
from nearclass.photos.model import Model
from nearclass.photos.replacing import changing, check_labels_kept, writing_model
from nearclass.photos.updating import checked_labels, meant_classes
from nearclass.trust import StrayRowsWarning


def fit(
    labelled: AnyPath | Iterable[AnyPath] | None = None,
    *,
    names: Any = None,
    adapt: AnyPath | None = None,
    features: AnyPath | Iterable[AnyPath] | None = None,
    method: str | None = None,
    templates: str | Iterable[str] | None = None,
    labels: Any = None,
    target_labels: Any = None,
    attributes: AnyPath | None = None,
    new_classes: Iterable[Any] = (),
    precision: str | None = None,
    scale: Any = None,
    output: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = False,
    _settings: Iterable[str] = (),
    **params: Any,
) -> Any:
    """Return the model that `nearclass fit` saves. The keywords are its options.

    Args:
        labelled: A folder or a file of features, or a list of them. `adapt` is one too.
        names: A list, a dict of descriptions, a file, or a string with commas.
        output, overwrite: As for `update`.
        **params: The method's parameters, and options for reading such as `label_column`.
    """
    options = Options.among({f.name: params.pop(f.name, None) for f in fields(Options)})
    paths, new_classes = list(map(Path, as_list(labelled))), as_list(new_classes)
    networks, has_names = list(map(os.fspath, as_list(features))), names is not None
    scale = None if scale is None else check_scale(scale)
    kind = routes.asked_kind(method, has_names, bool(attributes), bool(paths))
    if target_labels is not None and not adapt:
        raise ValueError("--target-labels needs --adapt")
    if (templates := as_list(templates) or None) and not has_names:
        raise ValueError("--template needs --names")
    if new_classes and not has_names:
        raise ValueError("--new-class needs --names: without, every label is a class")
    if labels is not None and len(paths) != 1:
        raise ValueError("--labels needs exactly one LABELLED, whose items it names")
    files = [*paths, *filter(None, map(path_of, (adapt, attributes, labels, target_labels)))]
    for file in files:
        file.stat()  # a missing one must not wait for the long work
    path, target = path_of(output), path_of(adapt)

    with writing_model(path, *files, _names_file(names), *routes.network_files(networks)):
        names = _class_names(names, options.encoding)
        inputs = _labelled(paths, labels, progress, options)
        if inputs:  # they had the columns that the options name, and the other files need not
            options = options.where_present()
        described = _in_classes(inputs, names, new_classes, attributes, options)

        # A file is read by what the fitted model knows. Before that, only two things open it: the
        # names, which need the network that made it, and an output that holds labels.
        rest = _open_target(adapt, None, target_labels, progress, options)
        is_folder, is_file = target and target.is_dir(), target and target.is_file()
        parts = list(rest) if is_folder or (is_file and has_names) else []
        if not overwrite:
            check_labels_kept(path, chain(inputs, parts, () if target_labels is None else rest))
        telling = inputs + parts[:1] if is_file else inputs
        extractor, kind = routes.choose_route(telling, networks, kind, precision)
        if extractor and scale:
            extractor.set_params(scale=scale)

        if has_names:
            classifier = routes.name_classifier(kind, extractor, names, templates)
        else:
            classifier = kind.estimator() if described is None else kind.estimator(described)
        settings = routes.apply_settings(classifier, params, _settings)
        model = Model(classifier, extractor)
        _fit(model, inputs, settings, progress)
        if path and target_labels is not None:  # an audit outlasts its model
            model = replace(model, answers=Answers(path, model.classes))
        if adapt:
            if not is_folder:
                parts = list(_open_target(adapt, classifier, target_labels, progress, options))
            _adapt(model, parts, progress)
        else:
            model.say_accuracy()
        if path:
            model.save(path)
    return model.as_estimator()


def adapt(
    model: Any,
    images: Any,
    *,
    target_labels: Any = None,
    output: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Any:
    """Adapt `model` to `images` and return it. That replaces any earlier batch, but no label.

    Args:
        target_labels: Labels for some of `images`, or class folders of further images.
        output, overwrite: As for `update`.
    """
    options = options_of(reading)
    with changing(model, output, images, target_labels) as draft:
        if target_labels is not None:
            draft.require(Can.HOLD_LABELS, "--target-labels")
        parts = list(_open_target(images, draft.classifier, target_labels, progress, options))
        if not overwrite:
            check_labels_kept(output, parts, draft)
        _adapt(draft, parts, progress)
    return draft.as_estimator() if path_of(model) else model


def _names_file(names: Any) -> Path | None:
    is_file = isinstance(names, str) and os.path.exists(names)  # noqa: PTH110 (a long list is no error)
    return Path(names) if is_file or isinstance(names, os.PathLike) else None


def _class_names(names: Any, encoding: str | None) -> Any:
    """Return a list of the names, a mapping to their descriptions, or None."""
    if file := _names_file(names):
        return read_names(file, encoding=encoding)
    listed = split_names(names) if isinstance(names, str) else names
    if listed is not None and len(listed) < 2:
        raise ValueError(f"--names {names!r} is neither a file nor two or more names with commas")
    return listed


def _labelled(paths: list[Path], labels: Any, progress: bool, options: Options) -> list[Input]:
    inputs: list[Input] = []
    for path in paths:
        reading = options.where_present() if inputs else options
        source = Input(path, None, labels, progress, reading)
        # Some images may lie in a folder such as `no_label`.
        source.keep_labelled(must_be_all=not (source.file or source.data.paths))
        if isinstance(source.data, FeatureSet):
            check_leaks(source.data, source.y, options)
        source.say_reading()
        inputs.append(source)
    return inputs


def _in_classes(
    inputs: list[Input], names: Any, new_classes: list[Any], table: Any, options: Options
) -> Any:
    """Spell the labels as the names do, or a `table` of attributes, or else the first set.

    Return the attributes, or None.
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
    for source in inputs:
        source.y, y = y[: len(source.y)], y[len(source.y) :]
    return attributes


def _check_classes(classes: list[Any], where: str) -> None:
    if len(classes) < 2:
        raise ValueError(f"{where} has only the class {classes[0]!r}: at least 2 are needed")
    if marks := [name for name in classes if str(name).lower() in MISSING]:
        message = "These are taken as classes, not as missing labels"
        warnings.warn(f"{message}: {some_of(marks)}", stacklevel=4)
    spellings = Counter(map(loose, classes))
    if alike := [name for name in classes if spellings[loose(name)] > 1]:
        message = "These are taken as different classes, though spelt alike"
        warnings.warn(f"{message}: {some_of(alike)}", stacklevel=4)


def _joined(inputs: list[Input], model: Model) -> tuple[Any, Any, list[str]]:
    """Return the features, labels and names of the usable items. Columns go by the first set's."""
    parts, y, items = [], [], []
    for source in inputs:
        batch = model.batch(source)
        parts.append(batch.features)
        y += model.note_labels(source, batch.usable)
        items += [source.items[position] for position in batch.usable]
    if len(parts) < 2:
        return (parts[0], y, items) if parts else (None, None, [])

    first, example = parts[0], next(iter(parts[0]))
    columns = first.columns if isinstance(first, NamedRows) else []
    for position, source in enumerate(inputs):
        if isinstance(source.data, FeatureSet):
            if source.data.features[0].ndim != example.ndim:
                raise ValueError(f"{source.path} and {inputs[0].path} must both hold rows, or bags")
            parts[position] = in_order(source.data, columns, example.shape[-1])
    if example.ndim == 2:
        return [bag for part in parts for bag in part], y, items
    rows = np.concatenate(parts)
    return replace(first, values=rows) if isinstance(first, NamedRows) else rows, y, items


def _fit(model: Model, inputs: list[Input], settings: str, progress: bool) -> None:
    model.set_scale(*inputs)
    where = ", ".join(str(source.path) for source in inputs)
    what = model.extractor._summary if model.extractor else f"the features in {where}"
    say(f"Using {type(model.classifier).__name__} on {what}")
    X, y, items = _joined(inputs, model)
    if lost := sorted({label for source in inputs for label in source.y} - set(y or [])):
        message = "These classes have no usable image, and are left out"
        warnings.warn(f"{message}: {', '.join(map(str, lost))}", stacklevel=3)
    try:
        with _following(model, items, progress):
            model.classifier.fit(X, y)
    except TypeError as error:
        if not settings:
            raise
        raise ValueError(f"--set {settings}: {error}") from None
    if y is None:
        say(f"Fitted on the names of {len(model.classes)} classes: {some_of(model.classes)}")
        return
    n_unseen = len(model.classes) - len(set(y))
    known_by = "names" if model.can(Can.NAMES) else "attributes"
    unseen = f"; {n_unseen} more are known by their {known_by} alone" if n_unseen else ""
    say(f"Fitted on {len(y):,} items in {len(set(y))} classes{unseen}")


def _open_target(
    images: Any, classifier: Any, labels: Any, progress: bool, options: Options
) -> Iterator[Input]:
    """Yield the batch, whose own labels are not used, and any class folders of further images."""
    folder = path if (path := path_of(labels)) and path.is_dir() else None
    target = Input(images, classifier, None if folder else labels, progress, options)
    yield target.read_labels() if target.file else target
    if folder:
        yield Input(folder, classifier, None, progress, options).keep_labelled()


def _adapt(model: Model, parts: list[Input], progress: bool) -> None:
    classifier, kind = model.classifier, kind_of(model.classifier)
    model.set_scale(*parts)
    for part in parts:
        part.say_reading()
        part.y = as_classes(part.y, model.classes, (part.file or part).path, "the model")
    X, y, items = _joined(parts, model)
    X, y = _with_earlier_labels(classifier, X, y)
    with _following(model, items, progress):
        classifier.adapt(X, np.array(y, dtype=object))
    if not is_adapted(classifier):
        needs = "learns only from labelled target images" if kind.adapted else "does not adapt"
        rival = routes.recommended(kind.takes, model.can(Can.ZERO_SHOT)).method
        message = f"{kind.estimator.__name__} {needs}, so nothing changed: try {rival}"
        warnings.warn(message, stacklevel=3)
        return
    say(f"Adapted to {len(y):,} items, {len(y) - y.count(None) or 'none'} of them labelled")
    if kind.caveat:
        say(f"  {kind.caveat}")
    if model.can(Can.REPORT):
        say(f"  {classifier.adaptation_}")
    if model.can(Can.CHECK):
        say(f"  Check: {classifier.check_}")
    model.say_accuracy()


def _with_earlier_labels(classifier: Any, X: Any, y: list[Any]) -> tuple[Any, list[Any]]:
    """Give a batch the labels of the last one, for a method whose `adapt` starts without them."""
    items, earlier = classifier._taught_items()
    if classifier._records.taught or len(earlier) == 0:
        return X, y
    bags = classifier._check_items(X)
    found, names = classifier._recognise(bags), earlier.tolist()
    y = [
        names[place] if label is None and place != UNLABELLED else label
        for label, place in zip(y, found.tolist(), strict=True)
    ]
    absent = ~np.isin(classifier._recognise(items), found)
    joined: Any = [*bags, *items[absent]]
    X = replace(X, values=joined) if isinstance(X, NamedRows) else joined
    return X, y + earlier[absent].tolist()


@contextmanager
def _following(model: Model, items: Sequence[str], progress: bool) -> Iterator[None]:
    """Show a classifier's progress without saving that in it, and its stray rows by name."""
    show = warnings.showwarning

    def show_by_name(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, StrayRowsWarning):
            names = some_of([items[row] for row in message.rows])
            warnings.warn(f"Set aside as constant or far out of scale: {names}", stacklevel=1)
        else:
            show(message, *details, **more)

    own = {"progress": model.classifier.progress} if model.can(Can.SHOW_PROGRESS) else {}
    model.classifier.set_params(**dict.fromkeys(own, progress))
    with warnings.catch_warnings():
        warnings.simplefilter("always", StrayRowsWarning)
        warnings.showwarning = show_by_name
        yield
    model.classifier.set_params(**own)
