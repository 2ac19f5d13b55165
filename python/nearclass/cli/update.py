"""nearclass update"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearclass.cli import common, files, overwriting
from nearclass.cli.common import say

if TYPE_CHECKING:
    from nearclass.photos.inputs import Input, Model


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "update",
        "teach a model more labelled items, of new classes too, without its source data",
        "model.npz more/ -o model.npz",
        "model.npz camera/ --labels corrections.csv -o model.npz",
        "model.npz camera/ --labels few.csv --new-class stapler -o model.npz",
    )
    common.add_model_argument(parser)
    parser.add_argument(
        "labelled",
        type=Path,
        metavar="LABELLED",
        help=f"{common.DATA_FORMS}; items without a label are left out",
    )
    overwriting.add_model_output(parser)
    common.add_labels_option(parser)
    common.add_new_class_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can

    files.check_output(args.output, args.labelled, args.labels)
    with overwriting.taking_turns(args.output):
        model, options = Model.load(args.model), files.reading_options(args)
        model.require(Can.UPDATE, "update")
        data, labels = Input.open(args.labelled, options, model, args.labels).labelled_part()
        overwriting.check_labels_last(args, [(data, labels)], model.classifier)
        _update(model, data, labels, args.new_class)
        model.save(args.output)


def _update(model: "Model", data: "Input", labels: list[Any], named: list[str]) -> None:
    from nearclass._checks import some_of
    from nearclass.core.estimator import is_adapted
    from nearclass.photos.inputs import meant_classes
    from nearclass.photos.teaching import teach

    classifier, known = model.classifier, model.classifier.classes_.tolist()
    meant = [*meant_classes(data, labels, known), *named]
    with data.workers(model):
        problems = teach(
            classifier, model.extractor, data.content, labels, meant, common.show_progress()
        )
    data.check_usable(problems)
    new = [name for name in classifier.classes_.tolist() if name not in known]
    n_items = len(labels) - len(problems)
    say(f"Updated with {n_items:,} items" + bool(new) * f"; new classes: {some_of(new)}")
    if is_adapted(classifier):
        say("  The model is still adapted to its last batch")
    common.say_accuracy(classifier)
