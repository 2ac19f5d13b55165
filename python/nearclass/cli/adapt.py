"""nearclass adapt"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearclass.cli import common, files, routes
from nearclass.cli.common import say

if TYPE_CHECKING:
    from nearclass.cli.inputs import Model
    from nearclass.io.options import Options


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "adapt",
        "move a model's classes towards unlabelled data, replacing any earlier batch but no label",
        "model.npz camera/ -o adapted.npz",
        "model.npz camera/ --target-labels few.csv -o adapted.npz",
    )
    common.add_model_argument(parser)
    parser.add_argument(
        "unlabelled",
        type=Path,
        metavar="UNLABELLED",
        help=f"{common.DATA_FORMS}; its own class folders or labels are not used",
    )
    common.add_output_option(parser, "MODEL", "model file")
    add_target_labels_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def add_target_labels_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target-labels",
        type=Path,
        metavar="PATH",
        help="a few labels from the target: a table of item and label for some of UNLABELLED, "
        "or class folders of further images",
    )


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Model

    files.check_output(args.output, args.unlabelled, args.target_labels)
    model = Model.load(args.model)
    adapt_model(model, args.unlabelled, args.target_labels, files.reading_options(args))
    model.save(args.output)


def adapt_model(model: "Model", path: Path, labels_path: Path | None, options: "Options") -> None:
    import numpy as np

    from nearclass.cli.inputs import Input
    from nearclass.io.joins import as_classes

    table = None if labels_path and labels_path.is_dir() else labels_path
    target = Input.open(path, options, model, table)
    target.say_reading()
    parts = [(target, target.labels() if table else [None] * len(target.items))]
    if labels_path and not table:
        examples = Input.open(labels_path, options, model)
        parts.append((examples, examples.every_label()))

    rows, labels, names = [], [], []
    for part, given in parts:
        given = as_classes(
            given, model.classifier.classes_.tolist(), labels_path or path, "the model"
        )
        batch = part.usable_batch(model)
        rows.append(batch.features)
        names += part.names_of(batch)
        labels += [given[position] for position in batch.usable]
    features = rows[0] if len(rows) == 1 else [item for part in rows for item in part]
    with common.progress_of(model.classifier), common.naming_strays(names):
        model.classifier.adapt(features, np.array(labels, dtype=object))
    _report(model.classifier, len(labels), len(labels) - labels.count(None))


def _report(classifier: Any, n_items: int, n_labelled: int) -> None:
    from nearclass.core.estimator import Can, is_adapted, kind_of

    kind = kind_of(classifier)
    if not is_adapted(classifier):
        needs = "learns only from labelled target images" if kind.adapted else "does not adapt"
        rival = routes.recommended(kind.takes, Can.ZERO_SHOT in kind.can).method
        say(f"{kind.estimator.__name__} {needs}, so nothing changed: try {rival}")
        return
    say(f"Adapted to {n_items:,} items, {n_labelled or 'none'} of them labelled")
    if kind.caveat:
        say(f"  {kind.caveat}")
    if Can.REPORT in kind.can:
        say(f"  {classifier.adaptation_}")
    if Can.CHECK in kind.can:
        say(f"  Check: {classifier.check_}")
    common.say_accuracy(classifier)
