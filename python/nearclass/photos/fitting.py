"""A new model, from class names or labelled items, adapted to a batch if there is one."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import Can, kind_of
from nearclass.features.scale import check_scale
from nearclass.io.atomic import AnyPath
from nearclass.io.attribute_files import attributes_in
from nearclass.io.joins import as_classes
from nearclass.io.options import Options
from nearclass.photos import routes, sources
from nearclass.photos.adapting import adapt_model, open_target
from nearclass.photos.data import set_scale
from nearclass.photos.inputs import Input, Model, as_list
from nearclass.photos.listener import Listener


def fit(
    labelled: AnyPath | Iterable[AnyPath] | None = None,
    *,
    names: Any = None,
    adapt: AnyPath | None = None,
    features: AnyPath | Iterable[AnyPath] | None = None,
    method: str | None = None,
    templates: str | Iterable[str] | None = None,
    labels: AnyPath | None = None,
    target_labels: AnyPath | None = None,
    attributes: AnyPath | None = None,
    new_classes: Iterable[Any] = (),
    precision: str | None = None,
    scale: Any = None,
    progress: bool = False,
    _listener: Listener | None = None,
    _settings: Iterable[str] = (),
    **params: Any,
) -> Any:
    """Return the model that `nearclass fit` would save. The keywords are its options.

    `labelled` and `adapt` are folders or files of features. `names` is a list, a dict of
    descriptions, a file, or a string with commas. `params` are the method's parameters, and options
    for reading files such as `label_column`. Unusable images are skipped with a warning.
    """
    # The cache warns once of a folder that is both the source and the batch.
    listener = _listener or Listener(warn=cache(warnings.warn), progress=progress)
    options = Options.among({f.name: params.pop(f.name, None) for f in fields(Options)})
    paths, new_classes = list(map(Path, as_list(labelled))), as_list(new_classes)
    given = [None if p is None else Path(p) for p in (adapt, attributes, labels, target_labels)]
    target, table, file, few = given
    scale = None if scale is None else check_scale(scale)
    kind = routes.asked_kind(method, names is not None, bool(table), bool(paths))
    if few and not target:
        raise ValueError("--target-labels needs --adapt")
    if templates is not None and names is None:
        raise ValueError("--template needs --names")
    if new_classes and names is None:
        raise ValueError("--new-class needs --names: without, every label is a class")
    if file and len(paths) != 1:
        raise ValueError("--labels needs exactly one LABELLED, whose items it names")
    for path in filter(None, [*paths, *given]):
        path.stat()

    names = sources.class_names(names, options.encoding)
    inputs, y = sources.labelled(paths, file, options, listener)
    if inputs:  # they had the columns that the options name, and the other files need not
        options = options.where_present()
    where, described = ", ".join(map(str, paths)), None
    if table:
        described = attributes_in(table, options.without_positions(), isinstance(y[0], int), y)
        y = as_classes(y, described, where, table)
    if names is not None:
        y = sources.as_named(inputs, y, list(names), new_classes)
    else:
        sources.check_classes(y, where, listener)
    more = open_target(target, few, options, None, listener) if target and few else ()
    listener.check_labels(chain(sources.by_set(inputs, y), more))

    # Names must be read by the network that made the batch, so its file has a say too.
    telling = target if names is not None and target and target.is_file() else None
    batch = [Input.open(telling, options, None, few, listener)] if telling else []
    networks = list(map(os.fspath, as_list(features)))
    extractor, kind = sources.choose_route(inputs + batch, networks, kind, precision, listener)
    routes.set_precision(extractor, precision)
    set_scale(extractor, [source.content for source in inputs], scale)
    if names is not None:
        classifier = sources.name_classifier(kind, extractor, names, templates)
    else:
        classifier = kind.estimator() if described is None else kind.estimator(described)
    settings = routes.apply_settings(classifier, params, _settings)
    model = Model(classifier, extractor)
    what = extractor._summary if extractor else f"the features in {where}"
    listener.say(f"Using {kind.estimator.__name__} on {what}")
    _fit(classifier, *sources.joined(inputs, y, model, listener), settings, listener)
    if target:
        adapt_model(model, list(open_target(target, few, options, model, listener)), listener)
    return model.as_estimator()


def _fit(classifier: Any, X: Any, y: Any, items: list[str], given: str, listener: Listener) -> None:
    try:
        with listener.following(classifier, items):
            classifier.fit(X, y)
    except TypeError as error:
        if not given:
            raise
        raise ValueError(f"--set {given}: {error}") from None
    classes = classifier.classes_
    if y is None:
        listener.say(f"Fitted on the names of {len(classes)} classes: {some_of(classes)}")
        return
    n_unseen = len(classes) - len(set(y))
    known_by = "names" if Can.NAMES in kind_of(classifier).can else "attributes"
    unseen = f"; {n_unseen} more are known by their {known_by} alone" if n_unseen else ""
    listener.say(f"Fitted on {len(y):,} items in {len(set(y))} classes{unseen}")
