"""nearclass adapt"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files, overwriting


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
    overwriting.add_model_output(parser)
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
    from nearclass.cli.inputs import Model, terminal
    from nearclass.core.estimator import Can, is_adapted
    from nearclass.photos.adapting import adapt_model, open_target

    files.check_output(args.output, args.unlabelled, args.target_labels)
    with overwriting.taking_turns(args.output):
        model, options = Model.load(args.model), files.reading_options(args)
        if args.target_labels:
            model.require(Can.HOLD_LABELS, "--target-labels")
        parts = list(open_target(args.unlabelled, args.target_labels, options, model, terminal()))
        overwriting.check_labels_last(args, parts, model.classifier)
        adapt_model(model, parts, terminal())
        if is_adapted(model.classifier):
            common.say_accuracy(model.classifier)
        model.save(args.output)
