"""A new model from class names or labelled items, and adapting a model to a batch."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import some_of
from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import NamedRows
from nearclass.features.scale import check_scale
from nearclass.io.data import Options
from nearclass.io.names import as_classes
from nearclass.io.outputs import AnyPath
from nearclass.photos import routes, sources
from nearclass.photos.answers import Answers
from nearclass.photos.data import path_of, set_scale
from nearclass.photos.inputs import Input, Model, as_list, options_of, say
from nearclass.photos.replacing import changing, check_labels_kept, writing_model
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
    if templates is not None and not has_names:
        raise ValueError("--template needs --names")
    if new_classes and not has_names:
        raise ValueError("--new-class needs --names: without, every label is a class")
    if labels is not None and len(paths) != 1:
        raise ValueError("--labels needs exactly one LABELLED, whose items it names")
    files = [*paths, *filter(None, map(path_of, (adapt, attributes, labels, target_labels)))]
    for file in files:
        file.stat()  # a missing one must not wait for the long work
    warn = cache(warnings.warn)  # once, of a folder that is both the source and the batch
    path, target = path_of(output), path_of(adapt)

    with writing_model(path, *files, sources.names_file(names), *routes.network_files(networks)):
        names = sources.class_names(names, options.encoding)
        inputs = sources.labelled(paths, labels, progress, options)
        if inputs:  # they had the columns that the options name, and the other files need not
            options = options.where_present()
        inputs, described = sources.in_classes(inputs, names, new_classes, attributes, options)

        # A file is read by what the fitted model knows. Before that, only two things open it: the
        # names, which need the network that made it, and an output that holds labels.
        rest = _open_target(adapt, None, target_labels, progress, options)
        is_folder, is_file = target and target.is_dir(), target and target.is_file()
        parts = list(rest) if is_folder or (is_file and has_names) else []
        if not overwrite:
            check_labels_kept(path, chain(inputs, parts, () if target_labels is None else rest))
        telling = inputs + parts[:1] if is_file else inputs
        extractor, kind = sources.choose_route(telling, networks, kind, precision)
        if extractor and scale:
            extractor.set_params(scale=scale)
        set_scale(extractor, [source.content for source in inputs])

        if has_names:
            classifier = sources.name_classifier(kind, extractor, names, templates)
        else:
            classifier = kind.estimator() if described is None else kind.estimator(described)
        settings = routes.apply_settings(classifier, params, _settings)
        model = Model(classifier, extractor)
        _fit(model, [replace(source, warn=warn) for source in inputs], settings, progress)
        if path and target_labels is not None:  # an audit outlasts its model
            model = replace(model, answers=Answers(path, model.classes))
        if adapt:
            if not is_folder:
                parts = list(_open_target(adapt, model, target_labels, progress, options))
            _adapt(model, [replace(part, warn=warn) for part in parts], progress)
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
    with changing(model, output, images, target_labels) as draft:
        if target_labels is not None:
            draft.require(Can.HOLD_LABELS, "--target-labels")
        parts = list(_open_target(images, draft, target_labels, progress, options_of(reading)))
        if not overwrite:
            check_labels_kept(output, parts, draft)
        _adapt(draft, parts, progress)
    return draft.as_estimator() if path_of(model) else model


def _fit(model: Model, inputs: list[Input], settings: str, progress: bool) -> None:
    where = ", ".join(str(source.path) for source in inputs)
    what = model.extractor._summary if model.extractor else f"the features in {where}"
    say(f"Using {type(model.classifier).__name__} on {what}")
    X, y, items = sources.joined(inputs, model)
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
    images: Any, model: Model | None, labels: Any, progress: bool, options: Options
) -> Iterator[Input]:
    """Yield the batch, whose own labels are not used, and any class folders of further images."""
    folder = path if (path := path_of(labels)) and path.is_dir() else None
    target = Input.open(images, model, None if folder else labels, progress, options)
    yield target.with_labels() if target.file else target
    if folder:
        yield Input.open(folder, model, None, progress, options).labelled_part()


def _adapt(model: Model, parts: list[Input], progress: bool) -> None:
    set_scale(model.extractor, [part.content for part in parts])
    classifier, kind, rows, y, items = model.classifier, kind_of(model.classifier), [], [], []
    for part in parts:
        part.say_reading()
        given = as_classes(part.y, model.classes, (part.file or part).path, "the model")
        batch = part.batch(model)
        rows.append(batch.features)
        y += model.note_labels(replace(part, y=given), batch.usable)
        items += [part.items[position] for position in batch.usable]
    X = rows[0] if len(rows) == 1 else list(chain.from_iterable(rows))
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
