"""nearclass fit"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from nearclass.cli import adapt, common, routes
from nearclass.cli.common import say


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "fit",
        "learn from labelled images or features, and save a model",
        "catalogue/ --adapt camera/ -o model.npz",
        "embeddings.csv --attributes classes.xlsx -o model.npz",
    )
    parser.add_argument(
        "labelled",
        type=Path,
        metavar="LABELLED",
        help=f"{common.DATA_FORMS}; images go in one subfolder for each class",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write"
    )
    parser.add_argument(
        "--adapt", type=Path, metavar="UNLABELLED", help="then adapt to these images or features"
    )
    parser.add_argument(
        "--attributes",
        type=Path,
        metavar="TABLE",
        help="for zero-shot: a row of numbers for every class, with or without images",
    )
    parser.add_argument(
        "--features",
        metavar="NAME",
        help="sift, surf, or a Hugging Face model's name or folder "
        "(default: facebook/dinov2-small if the deep extra is installed, else sift)",
    )
    parser.add_argument(
        "--method",
        type=routes.method_name,
        choices=routes.METHODS,
        metavar="NAME",
        help=f"{', '.join(routes.METHODS)} (default: zero-shot with --attributes, "
        "prototypes on embeddings, danbnn on local descriptors)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the method, such as n_rounds=3; may be repeated",
    )
    common.add_label_options(parser)
    adapt.add_target_labels_option(parser)
    common.add_worker_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from nearclass.cli.inputs import Input, Model, as_classes
    from nearclass.io import read_attributes

    method = args.method or ("zero-shot" if args.attributes else None)
    _check_options(args, method)
    source = Input.open(args.labelled, label_column=args.label_column)
    labels = source.labels(args.labels, args.label_column)
    attributes = None
    if args.attributes:
        attributes = read_attributes(args.attributes, numbered=isinstance(labels[0], int))
        labels = as_classes(labels, attributes, args.labelled, args.attributes)
    _check_classes(labels, args.labelled)

    extractor, method = _choose_route(source, args.features, method)
    model = Model(routes.make_classifier(method, attributes, args.set), extractor)
    what = routes.describe(extractor) if extractor else f"the features in {args.labelled}"
    say(f"Using {type(model.classifier).__name__} on {what}")
    batch = source.usable_batch(model)
    kept = [labels[position] for position in batch.usable]
    if lost := sorted(set(labels) - set(kept)):
        say(f"These classes have no usable image, and are left out: {', '.join(map(str, lost))}")
    try:
        with common.progress_of(model.classifier):
            model.classifier.fit(batch.features, kept)
    except TypeError as error:
        if not args.set:
            raise
        raise ValueError(f"--set {' '.join(args.set)}: {error}") from None
    columns = getattr(source.content, "columns", None)
    if columns and len(set(columns)) == len(columns):
        model.classifier.feature_names_in_ = np.array(columns, dtype=object)
    n_unseen = len(model.classifier.classes_) - len(set(kept))
    unseen = f"; {n_unseen} more are known by their attributes alone" if n_unseen else ""
    say(f"Fitted on {len(kept):,} items in {len(set(kept))} classes{unseen}")

    if args.adapt:
        adapt.adapt_model(model, args.adapt, args.target_labels, args.label_column)
    model.save(args.output)


def _check_options(args: argparse.Namespace, method: str | None) -> None:
    if method in routes.ON_ATTRIBUTES and not args.attributes:
        raise ValueError(f"--method {method} needs --attributes")
    if args.attributes and method not in routes.ON_ATTRIBUTES:
        raise ValueError(f"--attributes needs --method zero-shot or relational, not {method}")
    if args.target_labels and not args.adapt:
        raise ValueError("--target-labels needs --adapt")
    inputs = args.labelled, args.adapt, args.attributes, args.labels, args.target_labels
    for path in filter(None, inputs):
        path.stat()
    common.check_output(args.output, *inputs)


def _check_classes(labels: list[Any], path: Path) -> None:
    from nearclass._checks import some_of
    from nearclass.io.names import loose

    classes = sorted(set(labels))
    if len(classes) < 2:
        raise ValueError(f"{path} has only the class {classes[0]!r}: at least 2 are needed")
    spellings = Counter(map(loose, classes))
    if alike := [name for name in classes if spellings[loose(name)] > 1]:
        say(f"These are taken as different classes, though spelt alike: {some_of(alike)}")


def _choose_route(source: Any, features: str | None, method: str | None) -> tuple[Any, str]:
    if source.images:
        extractor = routes.choose_extractor(features, method)
        return extractor, method or ("danbnn" if routes.gives_bags(extractor) else "prototypes")
    if features:
        raise ValueError(f"--features is for images, and {source.path} holds features already")
    has_bags = source.content.features[0].ndim == 2
    if has_bags and method not in (None, *routes.ON_BAGS):
        raise ValueError(f"{method} needs one row per item, and {source.path} holds bags of rows")
    return None, method or ("danbnn" if has_bags else "prototypes")
