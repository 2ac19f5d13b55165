"""nearclass update"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files
from nearclass.cli.common import say


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "update",
        "teach a model more labelled items, of new classes too, without its source data",
        "model.npz more/ -o model.npz",
        "model.npz camera/ --labels corrections.csv -o model.npz",
    )
    common.add_model_argument(parser)
    parser.add_argument(
        "labelled",
        type=Path,
        metavar="LABELLED",
        help=f"{common.DATA_FORMS}; items without a label are left out",
    )
    common.add_output_option(parser, "MODEL", "model file")
    common.add_labels_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass._checks import some_of
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can, is_adapted
    from nearclass.io.joins import as_old_or_new_classes

    files.check_output(args.output, args.labelled, args.labels)
    model, options = Model.load(args.model), files.reading_options(args)
    model.require(Can.UPDATE, "update")
    classifier, known = model.classifier, model.classifier.classes_.tolist()
    data, labels = Input.open(args.labelled, options, model, args.labels).labelled_part()
    labels = as_old_or_new_classes(labels, known)
    batch = data.usable_batch(model)
    with common.naming_strays(data.names_of(batch)):
        classifier.partial_fit(batch.features, [labels[position] for position in batch.usable])
    new = [name for name in classifier.classes_.tolist() if name not in known]
    say(f"Updated with {len(batch.usable):,} items" + bool(new) * f"; new classes: {some_of(new)}")
    if is_adapted(classifier):
        say("  The model is still adapted to its last batch")
    common.say_accuracy(classifier)
    model.save(args.output)
